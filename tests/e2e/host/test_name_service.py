"""A server with --nat answers its clients' DNS queries by asking its own resolver."""

import socket

import pytest

from harness import SERVER_IP, SERVER_TLS, wait_until
from harness.tunnel import INNER_IP, POOL
from harness.world import CLIENT, FULL, ROUTER_IP, WEB_IP, look_up, start_dns

ANSWER = "203.0.113.2"
QUERY = bytes.fromhex("0001 0100 0001 0000 0000 0000") + b"\x04site\x07example\x00\x00\x01\x00\x01"
RECIPE = f"vpn --remote {SERVER_IP} --secret key --redirect-gateway"
IN_CHROOT = {"ASAN_OPTIONS": "detect_leaks=0"}  # that checker needs /proc


def ask(host, kind=socket.SOCK_DGRAM, address=INNER_IP):
    """The address in the answer."""
    with host.open_socket(kind=kind) as line:
        line.connect((address, 53))
        line.send(QUERY if kind == socket.SOCK_DGRAM else len(QUERY).to_bytes(2, "big") + QUERY)
        return socket.inet_ntoa(line.recv(512)[-4:])


def uses_gateway(host):
    return f"nameserver {INNER_IP}\n" in host.state()["dns"]


def listens(host):
    return INNER_IP in host.run("ss --no-header --listening --numeric --udp --tcp sport 53").stdout


def test_names_resolve_through_a_confined_gateway_and_for_nobody_outside_the_tunnel(lab, world):
    (lab.dir / "jail").mkdir()
    home = start_dns(world.router, ROUTER_IP, "192.168.1.66")
    start_dns(world.web, WEB_IP, ANSWER)
    world.laptop.run(f"echo nameserver {ROUTER_IP} >/etc/resolv.conf")
    world.server.forward()  # so that its tunnel address is open to other networks
    world.server.start("vpn --secret key --nat --user daemon --chroot jail", env=IN_CHROOT).wait_ready()
    world.server.run(f"echo nameserver {WEB_IP} >/etc/resolv.conf")
    world.laptop.start(RECIPE).wait_ready()
    assert look_up(world.laptop, "site.example") == ask(world.laptop, socket.SOCK_STREAM) == ANSWER
    assert "site.example" not in home.log

    world.router.run(f"ip route add {INNER_IP} via {SERVER_IP}")
    for kind in (socket.SOCK_DGRAM, socket.SOCK_STREAM):
        for address in (INNER_IP, SERVER_IP):
            with pytest.raises(ConnectionRefusedError):
                ask(world.router, kind, address)


def test_a_split_tunnel_keeps_its_dns_and_exec_gets_the_gateway(server, client):
    start_dns(server, "127.0.0.1", ANSWER)
    server.start("vpn --secret key --nat").wait_ready()
    client.start(f"vpn --remote {SERVER_IP} --secret key").wait_ready()
    assert not uses_gateway(client)
    assert ANSWER in client.run(f"vpn exec --remote {SERVER_IP} --secret key -- getent ahostsv4 site.example").stdout


def test_a_gateway_with_ipv6_alone_answers_there(server, client):
    start_dns(server, "127.0.0.1", ANSWER)
    server.start(f"vpn --dev tun --server-ipv6 fd00:8::/64 {SERVER_TLS} --nat --push '{FULL} ipv6'").wait_ready()
    client.start(f"vpn {CLIENT}").wait_ready()
    assert "nameserver fd00:8::1\n" in client.state()["dns"]
    assert look_up(client, "site.example") == ANSWER


def test_a_reload_starts_and_stops_it_and_a_new_device_gets_it_too(lab, server, client):
    def reload(lines):
        lab.write("gateway.conf", f"secret key\n{lines}\n")
        server.run("vpn reload")

    start_dns(server, "127.0.0.1", ANSWER)
    lab.write("gateway.conf", "secret key\n")
    gateway = server.start("vpn gateway.conf").wait_ready()
    client.start(RECIPE).wait_ready()
    assert not listens(server) and not uses_gateway(client)
    reload("nat")
    wait_until(lambda: uses_gateway(client), "the update")
    assert ask(client) == ANSWER
    server.run("ip link delete tun0")
    gateway.wait_for_log("answering the clients' DNS queries", 2)
    assert ask(client) == ANSWER
    reload("")
    wait_until(lambda: not uses_gateway(client), "the update")
    assert not listens(server)


def test_a_stock_client_keeps_its_answers_when_a_reload_pushes_another_server(lab, server, client):
    start_dns(server, "127.0.0.1", ANSWER)
    lab.write("gateway.conf", f'push "{FULL}"\n')
    server.start(f"vpn --config gateway.conf {POOL.server} {SERVER_TLS} --nat").wait_ready()
    assert f"dhcp-option DNS {INNER_IP}" in client.start(f"openvpn {CLIENT} --verb 3").wait_ready().log
    lab.write("gateway.conf", 'push "dhcp-option DNS 10.8.0.53"\n')
    server.run("vpn reload")
    assert ask(client) == ANSWER
    lab.write("gateway.conf", f'push "dhcp-option DNS {INNER_IP}"\n')
    server.run("vpn reload")
    assert not listens(server), "the port is meant for another program"


@pytest.mark.parametrize("flags", ["--dns-updown disable", "--push 'dhcp-option DNS 10.8.0.53'"])
def test_the_port_is_left_alone_when_it_is_not_wanted(server, client, flags):
    server.start(f"vpn --secret key --nat {flags}").wait_ready()
    client.start(RECIPE).wait_ready()
    assert not listens(server) and not uses_gateway(client)


@pytest.mark.parametrize("kind", [socket.SOCK_DGRAM, socket.SOCK_STREAM])
def test_a_port_that_is_taken_is_named_once_and_tried_again_by_a_reload(server, client, kind):
    with server.open_socket(kind=kind) as other:
        other.bind(("0.0.0.0", 53))
        if kind == socket.SOCK_STREAM:
            other.listen()
        gateway = server.start("vpn --secret key --nat").wait_ready()
        client.start(RECIPE).wait_ready()
        assert gateway.count_in_log(r'port 53 on 10\.8\.0\.1: .* in use; .*--push "dhcp-option DNS') == 1
        assert not listens(server) and not uses_gateway(client)
    server.run("vpn reload")
    wait_until(lambda: uses_gateway(client), "the update")


def test_a_gateway_without_the_capability_for_the_port_names_it(server):
    gateway = server.start("setpriv --bounding-set -net_bind_service vpn --secret key --nat").wait_ready()
    assert "grant CAP_NET_BIND_SERVICE" in gateway.log and not listens(server)
