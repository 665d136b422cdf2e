"""Starting, running idle and stopping."""

import shutil
import signal
import socket
import time

import pytest

from harness import SERVER_IP, VPN, Capture, ping, transfer, wait_until
from harness.tunnel import INNER_IP, SECRET, STATIC, TRANSPORTS, Flags, Tunnel, both


def only_line(result):
    assert result.status != 0
    assert len(result.stderr.splitlines()) == 1, result.stderr
    return result.stderr


@pytest.mark.parametrize("proto", TRANSPORTS)
def test_a_port_in_use_gets_one_line_and_the_first_server_is_unharmed(server, client, proto):
    tunnel = Tunnel(server, client, SECRET + TRANSPORTS[proto]).up()
    before = server.state()
    line = only_line(server.run(f"vpn --secret key --proto {proto}", check=False))
    assert "1194" in line and "in use" in line and "port" in line.partition("in use")[2]
    assert server.state() == before
    tunnel.check()


def test_a_lack_of_privilege_gets_one_line(lab, server):
    shutil.copy(VPN, lab.dir / "reachable-vpn")
    shutil.chown(lab.dir / "key", "nobody")
    result = server.run("setpriv --reuid nobody --regid nogroup --clear-groups ./reachable-vpn --secret key", False)
    assert "sudo" in only_line(result)
    assert result.status == 5


@pytest.mark.parametrize("name", ["missing", "damaged"])
def test_a_bad_key_gets_one_line_and_changes_nothing(lab, server, name):
    lines = (lab.dir / "key").read_text().splitlines(keepends=True)
    lab.write("damaged", "".join(lines[:5] + lines[6:]), 0o600)
    before = server.state()
    line = only_line(server.run(f"vpn --secret {name}", check=False))
    assert name in line and lines[1].strip() not in line
    assert server.state() == before


@pytest.mark.parametrize("mode", [SECRET, STATIC], ids=["secret", "static"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_both_hosts_as_they_were(lab, server, client, number, mode):
    before = server.state(), client.state()
    far = "--route 172.16.1.0 255.255.255.0"
    tunnel = Tunnel(server, client, mode + Flags(client=far)).up()
    assert "172.16.1.0/24" in client.state()["routes"]
    assert (tunnel.client.stop(number), tunnel.server.stop(number)) == (0, 0)
    assert (server.state(), client.state()) == before
    assert server.pids() + client.pids() == []


def test_no_other_program_is_needed_to_set_addresses_and_routes(lab, server, client):
    far = lab.behind(server, "far", 1)
    client.run('for ip in /sbin/ip /bin/ip; do mount --bind /bin/false "$(realpath $ip)" || true; done')
    Tunnel(server, client, SECRET + Flags(client="--route 172.16.1.0 255.255.255.0")).up("172.16.1.2")
    assert transfer(client, far, "172.16.1.2") == "10.8.0.2"


@pytest.mark.parametrize("mode", [SECRET, STATIC], ids=["secret", "static"])
def test_keepalive_pings_an_idle_tunnel(server, client, mode):
    for host in (server, client):
        host.sysctl("net.ipv6.conf.default.disable_ipv6", 1)  # or the kernel's own packets keep the tunnel busy
    Tunnel(server, client, mode + both("--keepalive 1 20")).up()
    with Capture(client) as outside:
        wait_until(lambda: all(sum(p.outgoing == way for p in outside.packets) >= 2 for way in (True, False)),
                   "two pings each way", 9)


def busy_share(process):
    """The part of one second that a process spends on the CPU."""
    before = process.cpu_seconds()
    time.sleep(1)
    return process.cpu_seconds() - before


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_an_idle_tunnel_does_not_spin(server, client, transport):
    tunnel = Tunnel(server, client, SECRET + TRANSPORTS[transport]).check()
    assert busy_share(tunnel.client) < 0.05 and busy_share(tunnel.server) < 0.05


@pytest.mark.parametrize("end", ["server", "client"])
def test_a_deleted_device_is_reported_and_then_recreated_or_fatal(request, server, client, end):
    tunnel = Tunnel(server, client, SECRET).up()
    process = getattr(tunnel, end)
    request.getfixturevalue(end).run("ip link delete tun0")
    process.wait_for_log(r"(?i)(tun0|device).*(deleted|removed|gone|lost)")
    wait_until(lambda: not process.running or ping(client, INNER_IP, timeout=0.2), "an exit or a new device")
    assert process.status == 1 or busy_share(process) < 0.05


def test_a_tcp_peer_that_stops_reading_costs_bounded_memory_and_stalls_nobody_else(lab, server, client):
    tunnel = Tunnel(server, client, SECRET + TRANSPORTS["tcp"]).check(size=4 << 20)
    other = lab.behind(server, "other", 1)
    tunnel.start_client(other).wait_ready()
    tunnel.client.signal(signal.SIGSTOP)
    before = tunnel.server.memory_kib()
    with server.open_socket(socket.AF_INET) as sender:
        for _ in range(100):
            for _ in range(300):
                sender.sendto(bytes(1300), ("10.8.0.2", 9))
            assert ping(other, INNER_IP)
    assert tunnel.server.memory_kib() - before < 4096, "of 39 MB sent"
    tunnel.client.signal(signal.SIGCONT)
    tunnel.check()


def test_verb_sets_how_much_is_logged(server, client):
    server.start("vpn --secret key").wait_ready()
    lines = {}
    for level in (0, 1, 6):
        process = client.start(f"vpn --remote {SERVER_IP} --secret key --verb {level}")
        wait_until(lambda: ping(client, "10.8.0.1", timeout=0.1), "a ping")
        process.stop()
        lines[level] = len(process.log.splitlines())
    assert lines[0] < lines[1] < lines[6]
