"""What shows on the outer link, with the tunnel up and through an outage."""

import signal
import socket

import pytest

from harness import SERVER_IP, Capture, ping, wait_until
from harness.world import CLIENT, FULL, LAPTOP_IP, ROUTER_IP, WEB_IP, in_clear, look_up, start_dns
from host.resolvers import BACK_ENDS, DNS, HOME_ANSWER, TUNNEL_ANSWER, use_back_end

NEW_SERVER_IP = "192.0.2.77"


def try_to_leak(host, patience=0.3):
    host.run(f"RES_OPTIONS='timeout:1 attempts:1' timeout {patience} getent hosts secret.corp.test; "
             f"ping -c1 -W0.05 {WEB_IP}", check=False)


SPLIT = f"route {WEB_IP}"


@pytest.mark.parametrize("back_end, pushes", [
    *((back_end, (push,)) for back_end in BACK_ENDS for push in (FULL, SPLIT)),
    ("resolved", (SPLIT, "dhcp-option DOMAIN-ROUTE corp.test"))], ids=str)
def test_nothing_leaks_through_an_outage_in_which_the_server_moves(world, back_end, pushes):
    laptop = world.laptop
    use_back_end(laptop, back_end)
    if back_end == "resolved":
        # With split domains, a name that failed would be tried again under the LAN's search domain, as the LAN's own.
        laptop.run(f"resolvectl domain eth0 '~.' {'test' if len(pushes) == 1 else '~test'}")
    server = world.serve(*pushes, DNS, flags="--proto tcp-server")
    start_dns(world.server, "10.8.0.1", TUNNEL_ANSWER)
    home = start_dns(world.router, ROUTER_IP, HOME_ANSWER, f"vpn.test/{SERVER_IP}")
    before = laptop.state()
    tunnel = laptop.start(f"vpn {CLIENT.replace(SERVER_IP, 'vpn.test')} --proto tcp --connect-retry 1 1").wait_ready()

    with Capture(laptop) as capture:
        assert look_up(laptop, "secret.corp.test") == TUNNEL_ANSWER and world.seen_as() == SERVER_IP
        server.kill()
        queries = home.count_in_log("query.A. vpn.test")
        try_to_leak(laptop, patience=1.5)  # long enough to turn to a second name server
        wait_until(lambda: try_to_leak(laptop) or home.count_in_log("query.A. vpn.test") > queries, "a new lookup")
        home.stop()
        start_dns(world.router, ROUTER_IP, HOME_ANSWER, f"vpn.test/{NEW_SERVER_IP}")
        world.server.run(f"ip address add {NEW_SERVER_IP}/24 dev eth0")
        world.serve(*pushes, DNS, flags=f"--proto tcp-server --local {NEW_SERVER_IP}")
        tunnel.wait_ready(2)
        assert world.seen_as() == SERVER_IP
    assert ":53 " not in laptop.run("ss -Hnt state syn-sent").stdout, "a query waits for the tunnel to stop"
    for packet in in_clear(capture):
        is_lookup = packet.destination == ROUTER_IP and (b"\3vpn\4test" in packet.raw or not packet.payload)
        assert is_lookup or (packet.destination, packet.destination_port) == (NEW_SERVER_IP, 1194)
    tunnel.stop()
    assert laptop.state() == before


@pytest.mark.parametrize("push", [FULL, SPLIT])
@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGHUP])
def test_nothing_leaks_while_the_device_is_gone(world, push, number):
    world.serve(push)
    tunnel = world.connect()
    world.server.drop_incoming("udp dport 1194")
    with Capture(world.laptop) as capture:
        tunnel.signal(number)
        wait_until(lambda: "tun0" not in world.laptop.run("ip link").stdout, "the device to go")
        world.laptop.run(f"ping -c1 -W0.1 {WEB_IP}", check=False)
        world.server.stop_dropping()
        tunnel.wait_ready(2)
        assert world.seen_as() == SERVER_IP
    assert not in_clear(capture)


def test_a_forged_refusal_from_the_proxy_opens_nothing(world):
    world.serve(FULL, flags="--proto tcp-server")
    world.lab.write("good", f"#!/bin/bash\nwhile read -r line && [ ${{#line}} -gt 1 ]; do :; done\n"
                    f"printf 'HTTP/1.0 200 OK\\r\\n\\r\\n'; exec socat - TCP:{SERVER_IP}:1194\n", 0o755)
    world.lab.write("forged", "#!/bin/bash\nprintf 'HTTP/1.0 407 No\\r\\nProxy-Authenticate: Basic\\r\\n\\r\\n'\n"
                    "cat >/dev/null\n", 0o755)
    world.router.run("ln -s good proxy")
    world.router.start("socat TCP-LISTEN:8080,reuseaddr,fork EXEC:./proxy")
    world.router.wait_for_port(8080, "tcp")
    tunnel = world.connect(f"--proto tcp --http-proxy {ROUTER_IP} 8080 --connect-retry 1 1")
    world.router.run("ln -sf forged proxy")
    tunnel.signal(signal.SIGUSR1)
    tunnel.wait_for_log("cannot use the proxy")
    assert not world.laptop.run(f"ip route get {WEB_IP}", check=False).stdout
    world.router.run("ln -sf good proxy")
    tunnel.wait_ready(2)
    assert world.seen_as() == SERVER_IP


def test_the_lookup_goes_around_a_route_that_covers_the_hosts_name_server(world):
    laptop = world.laptop
    laptop.sysctl("net.ipv4.conf.all.rp_filter", 1)
    laptop.path("/etc/resolv.conf").write_text(f"nameserver {WEB_IP}\n")
    server = world.serve(SPLIT, flags="--proto tcp-server")
    public = start_dns(world.web, WEB_IP, SERVER_IP)
    laptop.start(f"vpn {CLIENT.replace(SERVER_IP, 'vpn.test')} --proto tcp --connect-retry 1 1").wait_ready()
    server.kill()
    public.wait_for_log(f"query.A. vpn.test from {LAPTOP_IP}", 2)


def query_from(host, server):
    with host.open_socket() as sender:
        try:
            sender.sendto(b"query", (server, 53))
        except PermissionError:
            pass


@pytest.mark.parametrize("flags, leaks", [
    ("", False), ("--redirect-gateway bypass-dns", True), ("--dns-updown disable", True),
    (f"--route {ROUTER_IP} 255.255.255.255 net_gateway", True), ("--route 192.168.1.0/24 net_gateway", True)])
def test_on_a_full_tunnel_no_query_goes_to_the_lan_unless_the_user_says_so(world, flags, leaks):
    laptop = world.laptop
    use_back_end(laptop, "file")
    container = world.lab.behind(laptop, "container", 7)
    world.serve(f"{FULL} bypass-dns")
    tunnel = world.connect(flags)
    assert ("add --dhcp-option DNS ADDRESS" in tunnel.log) != leaks
    for host in (laptop, container):
        with Capture(laptop) as capture:
            query_from(host, ROUTER_IP)
            with host.open_socket(kind=socket.SOCK_STREAM) as over_tls:
                over_tls.setblocking(False)
                over_tls.connect_ex((ROUTER_IP, 853))
            assert ping(laptop, ROUTER_IP)
        assert {packet.destination_port for packet in in_clear(capture)} - {0} == ({53, 853} if leaks else set())


@pytest.mark.parametrize("back_end", ["file", "resolved"])
def test_the_hosts_public_name_server_is_asked_through_a_full_tunnel_that_has_none(world, back_end):
    laptop = world.laptop
    use_back_end(laptop, back_end)
    laptop.run(f"resolvectl dns eth0 {ROUTER_IP} {WEB_IP}" if back_end == "resolved" else
               f"echo nameserver {WEB_IP} >>/etc/resolv.conf")
    public = start_dns(world.web, WEB_IP, TUNNEL_ANSWER)
    world.serve(FULL)
    assert "may not resolve" not in world.connect().log
    with Capture(laptop) as capture:
        assert look_up(laptop, "site.test") == TUNNEL_ANSWER
    assert not in_clear(capture) and public.count_in_log(f"site.test from {SERVER_IP}")
