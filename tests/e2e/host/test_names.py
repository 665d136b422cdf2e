"""`name-server`, and the names that hosts claim on a shared key, with real lookups."""

import socket

import pytest

from harness import SERVER_IP, SERVER_TLS, ping, wait_until
from harness.peers import start_openvpn3
from harness.tunnel import INNER_IP, POOL
from harness.world import CLIENT, ROUTER_IP, WEB_IP, look_up, start_dns
from host.resolvers import HOME_ANSWER, TUNNEL_ANSWER, use_resolved
from interop.test_newer_peers import phone_profile

SERVER = f"vpn {POOL.server} {SERVER_TLS} --name-server"
ON_KEY = f"vpn --remote {SERVER_IP} --secret key"


def getent(host, *words):
    return host.run(f"getent {' '.join(words)}", check=False).stdout.split()


def test_a_split_tunnel_asks_the_server_only_for_its_own_names(world):
    home = start_dns(world.router, ROUTER_IP, HOME_ANSWER)
    upstream = start_dns(world.server, "127.0.0.1", TUNNEL_ANSWER)
    use_resolved(world.laptop)
    world.server.start(f"{SERVER} --server-ipv6 fd00:8::/64 --user daemon").wait_ready()
    world.connect()
    assert look_up(world.laptop, "Client.vpn.internal") == "10.8.0.2"
    assert getent(world.laptop, "ahostsv6", "server.vpn.internal")[0] == "fd00:8::1"
    assert getent(world.laptop, "hosts", INNER_IP)[1] == getent(world.laptop, "hosts", "fd00:8::1")[1]
    assert getent(world.laptop, "hosts", INNER_IP)[1] == "server.vpn.internal"
    assert not getent(world.laptop, "hosts", "nobody.vpn.internal.") and not getent(world.laptop, "hosts", "10.8.0.9")
    assert look_up(world.laptop, "site.example") == HOME_ANSWER
    assert "query[" not in upstream.log and "vpn.internal" not in home.log and "8.10.in-addr" not in home.log


@pytest.mark.parametrize("options", ["", "options use-vc\n"], ids=["udp", "tcp"])
def test_a_stock_client_that_sends_everything_gets_the_pushed_servers_answers_too(lab, world, options):
    office = start_dns(world.web, WEB_IP, TUNNEL_ANSWER)
    world.server.start(f"{SERVER} --push 'dns server 1 address {WEB_IP}'").wait_ready()
    lab.script("up", """printf 'nameserver %s\\nsearch %s\\n' "$dns_server_1_address_1" "$dns_search_domain_1" \\
        >>/etc/resolv.conf; echo "then $dns_server_1_address_2" """)
    world.laptop.path("/etc/resolv.conf").write_text(options)
    laptop = world.laptop.start(f"openvpn {CLIENT} --script-security 2 --up ./up").wait_ready()
    assert f"then {WEB_IP}" in laptop.log
    assert look_up(world.laptop, "client") == "10.8.0.2"
    assert look_up(world.laptop, "site.example") == TUNNEL_ANSWER
    assert not getent(world.laptop, "hosts", "nobody.vpn.internal.") and "vpn.internal" not in office.log


def test_27_takes_the_domain_for_split_dns(lab, server, client):
    server.start(SERVER).wait_ready()
    lab.script("dns", 'cat "${dns_vars_file:-/dev/null}"; env')
    laptop = client.start(f"openvpn-2.7 {CLIENT} --script-security 2 --dns-updown ./dns").wait_ready()
    for setting in (f"address_1=.?{INNER_IP}", "resolve_domain_1=.?vpn.internal", "search_domain_1=.?vpn.internal"):
        laptop.wait_for_log(setting)


def test_a_phone_uses_the_name_server(lab, server, client):
    server.start(f"{SERVER} --tls-crypt key").wait_ready()
    start_openvpn3(client, phone_profile(lab))
    settings = "cat /run/openvpn3/root/etc/resolv.conf"
    wait_until(lambda: f"nameserver {INNER_IP}" in client.run(settings, check=False).stdout, "its DNS settings", 90)
    assert "search vpn.internal" in client.run(settings).stdout


def test_a_taken_port_is_named_and_nothing_is_pushed_until_a_reload_gets_it(server, client):
    with server.open_socket(kind=socket.SOCK_DGRAM) as other:
        other.bind(("0.0.0.0", 53))
        gateway = server.start("vpn --secret key --name-server team.example --dns-updown disable").wait_ready()
        client.start(ON_KEY).wait_ready()
        gateway.wait_for_log("--name-server: no name in team.example will resolve: .*port 53 .* in use")
        assert INNER_IP not in client.state()["dns"]
    server.run("vpn reload")
    wait_until(lambda: INNER_IP in client.state()["dns"], "the update")
    assert look_up(client, "client.team.example") == "10.8.0.2"


def test_hosts_on_a_shared_key_have_names_and_keep_their_addresses(server, client):
    gateway = server.start("vpn --secret key --name-server").wait_ready()
    client.run("hostname Laptop.home.example")
    first = client.start(ON_KEY).wait_ready()
    assert look_up(client, "laptop") == "10.8.0.2"
    assert "10.8.0.3" in client.run(f"vpn exec --remote {SERVER_IP} --secret key -- getent hosts laptop-2").stdout
    first.kill()
    wait_until(lambda: INNER_IP not in client.state()["dns"], "the helper to tidy up")
    client.start(ON_KEY).wait_ready()
    gateway.wait_for_log(r"laptop \(.*\): connected as 10\.8\.0\.2", 2)
    assert ping(client, look_up(client, "server"))
    assert "laptop" in server.run("vpn status").stdout
    server.run("vpn kick laptop")
    gateway.wait_for_log(r"laptop \(.*\): connected as 10\.8\.0\.2", 3)
