"""The client comes back by itself, against a stock server whose keepalive would take a minute to notice."""

import signal
import statistics
import time

import pytest

from harness import READY, SERVER_IP, SERVER_IP6, Pinger, ping, transfer, wait_for_ping, wait_until
from harness.stock import CLIENT, INNER, Roaming, connect, start_dns, start_stock
from harness.tunnel import SECRET, Tunnel

PROTO = {"udp": "", "tcp": "--proto tcp"}
FULL_TUNNEL = '--push "redirect-gateway def1"'
BEFORE_KEEPALIVE = 30  # seconds; what recovers only by ping-restart takes 60


def roam(lab, proto):
    world = Roaming(lab)
    start_stock(world.server, f"{PROTO[proto]} {FULL_TUNNEL}")
    tunnel = connect(world.laptop, PROTO[proto], world.SERVER)
    world.leave()
    world.arrive()
    return world, tunnel


@pytest.mark.parametrize("proto", PROTO)
def test_a_new_address_and_gateway_are_followed_though_only_the_server_sends(lab, proto):
    world, tunnel = roam(lab, proto)
    tunnel.wait_ready(1 if proto == "udp" else 2)
    wait_for_ping(world.server, world.laptop.addresses("tun0")[0], timeout=8)  # before the client's next ping
    transfer(world.laptop, world.server, INNER, 64 << 10)
    assert tunnel.count_in_log("device tun0 is up") == 1


@pytest.mark.parametrize("proto", PROTO)
def test_a_cable_that_goes_down_gives_way_to_the_other_gateway(lab, proto):
    world = Roaming(lab)
    world.laptop.sysctl("net.ipv6.conf.all.disable_ipv6", 1)  # its addresses and routes would tell of the change
    world.laptop.run("ip address add 172.16.1.2/24 dev eth1 && ip route add default via 172.16.1.1 metric 600")
    start_stock(world.server, PROTO[proto])
    tunnel = connect(world.laptop, f"{PROTO[proto]} --verb 4", world.SERVER)
    world.laptop.run("ip link set eth0 down")
    tunnel.wait_for_log("the network has changed")
    wait_for_ping(world.laptop, INNER)


def test_a_client_started_offline_connects_when_the_network_comes(lab):
    world = Roaming(lab)
    start_stock(world.server)
    world.leave()
    tunnel = world.laptop.start(f"{CLIENT} --remote {world.SERVER} --connect-retry 300")
    tunnel.wait_for_log("no route to it")
    world.arrive()
    tunnel.wait_ready()


@pytest.mark.parametrize("proto", PROTO)
def test_a_restarted_server_is_found_again_with_its_changed_options(server, client, proto):
    stock = start_stock(server, f'{PROTO[proto]} --push "route 10.1.0.0 255.255.0.0"')
    tunnel = connect(client, PROTO[proto])
    stock.kill()
    start_stock(server, f'{PROTO[proto]} --push "route 10.2.0.0 255.255.0.0" --tun-mtu 1400', network="10.9.0.0")
    client.start(f"ping -i 0.1 {INNER}")
    tunnel.wait_for_log(READY, 2, BEFORE_KEEPALIVE)
    wait_for_ping(client, "10.9.0.1")
    routes = client.run("ip route show table all").stdout
    assert "10.2.0.0/16" in routes and "10.1.0.0/16" not in routes
    assert client.addresses("tun0") == ["10.9.0.2"]
    assert "mtu 1400" in client.run("ip link show tun0").stdout


def test_a_client_that_slept_until_the_server_forgot_it_comes_back(lab, server, client):
    # Only the first session is forgotten. OpenVPN counts whole seconds, so 1 could end it before it is up.
    lab.write("DEFAULT", "inactive 2")
    stock = start_stock(server, "--client-config-dir .")
    tunnel = connect(client)
    tunnel.signal(signal.SIGSTOP)
    stock.wait_for_log("Inactivity timeout")
    lab.write("DEFAULT", "")
    tunnel.signal(signal.SIGCONT)
    wait_for_ping(client, INNER, timeout=BEFORE_KEEPALIVE)


def test_a_short_outage_is_ridden_out_on_the_same_device(server, client):
    start_stock(server)
    tunnel = connect(client)
    server.drop_incoming("udp dport 1194")
    client.start(f"ping -i 0.1 {INNER}")
    tunnel.wait_for_log("stopped answering")
    server.stop_dropping()
    tunnel.wait_ready(2)
    wait_for_ping(client, INNER)
    assert tunnel.count_in_log("device tun0 is up") == 1


def test_a_local_address_that_goes_away_is_waited_for(server, client):
    start_stock(server, "--proto tcp")
    client.run("ip address add 192.0.2.9/24 dev eth0")
    tunnel = connect(client, "--proto tcp --local 192.0.2.9 --lport 0 --persist-tun")
    client.run("ip address delete 192.0.2.9/24 dev eth0")
    tunnel.signal(signal.SIGUSR1)
    tunnel.wait_for_log("cannot reach.*192.0.2.9")
    client.run("ip address add 192.0.2.9/24 dev eth0")
    tunnel.wait_ready(2)


def test_a_one_way_stream_causes_no_reconnect(server, client):
    start_stock(server)
    tunnel = connect(client)
    with server.open_socket() as sink, client.open_socket() as source:
        sink.bind((INNER, 0))
        end = time.monotonic() + 5  # longer than a dead server takes to be noticed
        while time.monotonic() < end:
            source.sendto(b"stream", sink.getsockname())
            assert sink.recv(100) == b"stream"
            time.sleep(0.02)
    assert tunnel.count_in_log("connecting to") == 1


def test_failover_passes_a_closed_port_a_silent_server_and_a_bad_name(server, client):
    start_stock(server)
    server.drop_incoming("udp dport 1196")
    tunnel = client.start(f"{CLIENT} --remote {SERVER_IP} 1195 --remote {SERVER_IP} 1195 tcp --remote nowhere.test "
                          f"--remote {SERVER_IP} 1196 --remote {SERVER_IP}").wait_ready()
    for complaint in ("UDP port is closed", "TCP port is closed", "cannot resolve 'nowhere.test'", ":1196; check"):
        assert tunnel.count_in_log(complaint) == 1


def test_each_connection_block_is_dialled_with_its_own_transport_and_key(lab, server, client):
    start_stock(server, "--proto tcp --tls-crypt key")
    lab.write("work.ovpn", f"""
        tls-auth other-key 1
        <connection>
        remote {SERVER_IP} 1194 udp
        </connection>
        <connection>
        remote {SERVER_IP} 1194 tcp
        tls-crypt key
        </connection>
        """)
    assert "UDP port is closed" in client.start(f"{CLIENT} --config work.ovpn").wait_ready().log
    wait_for_ping(client, INNER)


@pytest.mark.parametrize("proto, address", [("udp4", SERVER_IP), ("udp6 --bind ipv6only", f"[{SERVER_IP6}]")])
def test_failover_finds_the_family_that_works(server, client, proto, address):
    start_stock(server, f"--proto {proto}")
    client.path("/etc/hosts").write_text(f"{SERVER_IP} vpn.test\n{SERVER_IP6} vpn.test\n")
    assert f" at {address}:1194" in connect(client, remote="vpn.test").log


def test_addresses_are_remembered_while_dns_lies_behind_the_dead_tunnel(server, client):
    server.run("ip address add 192.0.2.3/24 dev eth0")
    start_dns(server, SERVER_IP, {"one.test": SERVER_IP, "two.test": "192.0.2.3"})
    client.path("/etc/resolv.conf").write_text(f"nameserver {SERVER_IP}\n")
    pushes = f'{FULL_TUNNEL} --push "dhcp-option DNS {INNER}" --explicit-exit-notify 2'
    stock = start_stock(server, f"--local {SERVER_IP} {pushes}")
    tunnel = connect(client, "--remote two.test --persist-tun", "one.test")
    assert INNER in client.path("/etc/resolv.conf").read_text()
    stock.signal(15)
    stock.wait_for_log("RESTART")
    stock.kill()
    start_stock(server, f"--local 192.0.2.3 {pushes}")
    tunnel.wait_for_log("connected to .* at 192.0.2.3")
    wait_for_ping(client, INNER)


def test_after_a_crash_the_kill_switch_still_knows_the_servers_address(server, client):
    start_dns(server, SERVER_IP, {"vpn.test": SERVER_IP})
    client.path("/etc/resolv.conf").write_text(f"nameserver {SERVER_IP}\n")
    start_stock(server)
    before = client.state()
    connect(client, "--kill-switch", "vpn.test").kill()
    wait_until(lambda: not client.pids(), "the helper to end")
    assert client.run("getent hosts vpn.test", check=False).status != 0
    assert connect(client, "--kill-switch", "vpn.test").stop() == 0
    assert client.state() == before


@pytest.mark.parametrize("icmp", [True, False], ids=["icmp", "black-hole"])
def test_large_transfers_cross_a_path_with_a_small_mtu(lab, icmp):
    server, far, near = lab.host("server"), lab.host("far"), lab.host("near")
    lab.link(server, "198.51.100.1/24", far, "198.51.100.254/24")
    lab.link(far, "203.0.113.1/24", near, "203.0.113.2/24", mtu=1300)
    laptop = lab.behind(near, "laptop", 0)
    far.forward()
    for host, gateway in ((server, "198.51.100.254"), (far, "203.0.113.2"), (near, "203.0.113.1")):
        host.run(f"ip route add default via {gateway}")
    for host in (server, laptop):
        host.disable_offloads("eth0")
        host.drop_incoming("ip frag-off & 0x3fff != 0")
        if not icmp:
            host.drop_incoming("icmp type destination-unreachable")
    start_stock(server)
    tunnel = connect(laptop, "--verb 4", "198.51.100.1")
    tunnel.wait_for_log("TCP is clamped")
    transfer(laptop, server, INNER)
    assert not ping(laptop, INNER, 1400, timeout=0.2), "the path must really lose what is too large"


def test_a_deleted_device_is_made_again_but_not_for_ever(server, client):
    start_stock(server, '--push "route 10.1.0.0 255.255.0.0"')
    before = client.state()
    tunnel = connect(client)
    for count in (2, 3, 4):
        client.run("ip link delete tun0")
        tunnel.wait_for_log("device tun0 is up", count)
        wait_for_ping(client, INNER)
        wait_until(lambda: "10.1.0.0/16" in client.run("ip route show table all").stdout, "the route to be back")
    client.run("ip link delete tun0")
    assert tunnel.wait() == 1 and "keeps being deleted" in tunnel.log
    assert client.state() == before


def test_a_secret_tunnel_survives_its_servers_restart(server, client):
    tunnel = Tunnel(server, client, SECRET).up()
    tunnel.server.kill()
    tunnel.start_server()
    wait_for_ping(client, INNER, timeout=BEFORE_KEEPALIVE)
    assert ping(client, INNER, 1400)


@pytest.mark.slow
@pytest.mark.parametrize("proto", PROTO)
def test_measure_recovery_times(lab, proto):
    """Prints the figures of docs/performance.md; run it with -s."""
    world = Roaming(lab)
    flags = f"{PROTO[proto]} {FULL_TUNNEL}"
    stock = start_stock(world.server, flags)
    connect(world.laptop, PROTO[proto], world.SERVER)
    moves, restarts = [], []
    for step in range(1, 6):
        old, new = (step - 1) % 2, step % 2
        world.laptop.run(f"ip address flush dev eth{old}; ip address add 172.16.{new}.{step + 2}/24 dev eth{new};"
                         f"ip route add default via 172.16.{new}.1")
        moves.append(wait_for_ping(world.laptop, INNER))
        time.sleep(4)
    for _ in range(5):
        stock.kill()
        stock = start_stock(world.server, flags)
        restarts.append(wait_for_ping(world.laptop, INNER))
        time.sleep(4)
    stock.kill()
    with Pinger(world.laptop, INNER):
        time.sleep(25)
    start_stock(world.server, flags)
    returns = [wait_for_ping(world.laptop, INNER)]
    for name, times in (("new gateway", moves), ("server restart", restarts), ("server back after 30 s", returns)):
        print(f"\n{proto} {name}: median {statistics.median(times):.2f} s, worst {max(times):.2f} s")
    assert max(moves) < 1 and max(restarts + returns) < 5


def test_a_session_that_carries_nothing_is_not_up_merely_because_it_answers_again(lab):
    world = Roaming(lab)
    start_stock(world.server, "--data-ciphers AES-256-CBC --auth SHA256")
    tunnel = world.laptop.start(f"{CLIENT} --remote {world.SERVER} --data-ciphers AES-256-CBC")
    tunnel.wait_for_log("the peer's digest is")
    world.server.drop_incoming("udp dport 1194")
    world.laptop.run("ip route add 203.0.113.0/24 via 172.16.0.1")
    tunnel.wait_for_log("stopped answering")
    world.server.stop_dropping()
    tunnel.wait_for_log("answers again|(digest is(.|\n)*){2}")
    assert "connected" not in world.laptop.run("vpn status").stdout and READY not in tunnel.log
