"""What the simulated tests of the life cycle take on trust: the driver, the helper, and how stock OpenVPN behaves."""

import ipaddress
import signal

import pytest

from harness import READY, SERVER_IP, ping, wait_for_ping, wait_until
from harness.operating import SERVER, client_flags, connect, tunnels, write_config
from harness.tunnel import ADDRESSES, INNER_IP, SECRET, Tunnel, both

GATE = "echo $script_type >>waiting; read -r _ <gate"  # a script that the test lets go on


@pytest.fixture
def waiting(lab, server):
    """Makes the script `hold`, and gives a function that returns once it has started."""
    lab.script("hold", GATE)
    server.run("mkfifo -m 666 gate")
    started = lab.write("waiting", "", 0o666)
    return lambda: wait_until(started.read_text, "the script to start")


@pytest.mark.parametrize("program, flags", [("openvpn", ""), ("openvpn", "--proto tcp"), ("openvpn-2.7", "")])
def test_a_stock_server_that_is_slow_over_a_password_is_waited_for(lab, server, client, waiting, program, flags):
    lab.write("login", "al\nsesame\n", 0o600)
    server.start(f"{program} {SERVER} {flags} --script-security 2 --auth-user-pass-verify ./hold via-file").wait_ready()
    dialer = client.start(f"vpn {client_flags()} {flags} --auth-user-pass login")
    dialer.wait_for_log("(?s)has our login and says nothing.*connecting to")
    server.run("echo >gate")
    dialer.wait_ready()
    assert ping(client, INNER_IP) and waiting().split() == ["user-pass-verify"]


def test_a_slow_script_stalls_neither_status_nor_traffic_and_a_second_signal_ends_it(server, client, waiting):
    server.start(f"vpn {SERVER}").wait_ready()
    before = client.state()
    dialer = client.start(f"vpn {client_flags()} --script-security 2 --script-timeout 600 --route-up hold")
    waiting()
    assert tunnels(client)[0]["device"] == "tun0" and ping(client, INNER_IP) and READY not in dialer.log
    wait_until(lambda: dialer.signal(signal.SIGTERM) or "without waiting" in dialer.log, "a second signal to count")
    assert dialer.wait() == 0 and client.state() == before and not client.pids()


def test_both_ends_follow_a_new_gateway(server, client):
    for host in (server, client):
        host.run("ip route add default via 192.0.2.100")
    Tunnel(server, client, SECRET + ADDRESSES + both("--route 203.0.113.0 255.255.255.0 net_gateway")).up()
    for host in (server, client):
        host.run("ip route replace default via 192.0.2.200")
        wait_until(lambda: "192.0.2.200" in host.run("ip route get 203.0.113.9").stdout, "the route to move")


def test_a_stock_server_that_answers_from_its_other_address_is_named(server, client):
    server.run("ip address add 192.0.2.9/24 dev eth0")
    server.start(f"openvpn {SERVER}").wait_ready()
    dialer = client.start(f"vpn {client_flags().replace(SERVER_IP, '192.0.2.9')}")
    dialer.wait_for_log(f"no answer from 192.0.2.9:1194, but one from {SERVER_IP}:1194")
    assert "tls-auth" not in dialer.log


def test_wait_shows_warnings_on_the_terminal(lab, server):
    (lab.dir / "key").chmod(0o644)
    assert "warning: other users can read" in server.run("vpn --secret key --wait --log log").stderr


def test_a_profile_runs_once_for_each_name(lab, server, client):
    server.start("vpn --secret key").wait_ready()
    write_config(lab, "work.ovpn", f"--secret key --remote {SERVER_IP}")
    first = client.start("vpn work.ovpn").wait_ready()
    for again in ("work.ovpn", f"--config {lab.dir}/./work.ovpn --wait"):
        result = client.run(f"vpn {again}", check=False)
        assert result.status == 1 and "running already" in result.stderr and "--name" in result.stderr
    assert ping(client, INNER_IP)
    client.run("vpn work.ovpn --name other --dev null --wait && vpn down other")
    first.kill()
    assert client.start("vpn work.ovpn").wait_ready().stop() == 0
    wait_until(lambda: not list(client.runtime_dir.glob("*/*")), "the locks to be removed")


@pytest.mark.parametrize("count", [3800, 12000])
def test_scripts_run_however_many_routes_there_are(lab, server, client, count):
    def routes(first):
        return [f"route {ipaddress.ip_address(first) + 256 * number} 255.255.255.0 vpn_gateway 100"
                for number in range(count)]

    lab.script("note", "env | grep -c ^route_network_ >$script_type.count; true")
    write_config(lab, "office.conf", SERVER, "script-security 2", "client-connect note", *routes("100.64.0.0"))
    write_config(lab, "routes.conf", "", *routes("100.128.0.0"))
    server.start("vpn office.conf").wait_ready()
    dialer = connect(client, flags="--config routes.conf --script-security 2 --up note --down note"
                     " --route-pre-down note")
    wait_for_ping(client, INNER_IP)
    assert dialer.stop() == 0
    told = {hook: int((lab.dir / f"{hook}.count").read_text()) for hook in ("up", "down", "client-connect")}
    assert told == {"up": min(count, 10000), "down": min(count, 10000), "client-connect": 0}
