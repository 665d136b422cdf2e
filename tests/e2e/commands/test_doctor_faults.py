"""Each test puts in one fault, which `vpn doctor` must name as the likely cause."""

from datetime import datetime, timedelta

import pytest

from commands.clinic import POOL, assert_cause, clock_ahead, connect, connect_with_dns, examine, serve, write_profile
from harness import SERVER_IP, ping
from harness.pki import identities, issue
from harness.relay import Relay, Weather
from harness.tunnel import STATIC, Tunnel
from harness.world import FULL, ROUTER_IP, kill_and_await_helper
from host.resolvers import use_back_end

LAN = "route 172.16.1.0 255.255.255.0"


@pytest.mark.parametrize("lines, remote, check, words", [
    (["cipher AES-265-GCM"], SERVER_IP, "configuration", "AES-265-GCM"),
    ([], "nowhere.test", "reachability", "cannot resolve 'nowhere.test'"),
    ([], "198.51.100.1", "reachability", "no route"),
    ([], SERVER_IP, "reachability", "UDP port is closed"),
    (["proto tcp"], SERVER_IP, "reachability", "TCP port is closed"),
])
def test_a_profile_that_leads_nowhere(lab, client, lines, remote, check, words):
    write_profile(lab, *lines, remote=remote)
    assert_cause(client, check, words, "work.ovpn")


def test_a_wrong_key(lab, server, client):
    serve(server, "openvpn", "--tls-crypt key")
    write_profile(lab, "tls-crypt other-key")
    assert "tls-crypt key" in assert_cause(client, "reachability", "no answer", "work.ovpn")


@pytest.mark.parametrize("program, name, check, words", [
    ("openvpn", "expired", "certificates", "expired on 2021-03-04"),
    ("vpn", "revoked", "reachability", "revoked"),
    ("openvpn", "revoked", "reachability", "refuses a certificate"),
])
def test_a_bad_certificate(lab, server, client, program, name, check, words):
    serve(server, program, "--crl-verify crl.pem")
    write_profile(lab, name=name)
    assert_cause(client, check, words, "work.ovpn")


def test_a_servers_certificate_that_soon_expires(lab, server):
    identity = issue("server", identities()["ca"], "server", datetime.now() + timedelta(9))
    for name, content in identity.files("server").items():
        lab.write(name, content, 0o600)
    serve(server)
    assert_cause(server, "certificates", "expires on")


def test_a_wrong_clock(lab, server, client):
    serve(server, "openvpn", "--tls-crypt key", clock_ahead(lab, 11 * 365 * 86400))
    write_profile(lab, "tls-crypt key")
    assert_cause(client, "clock", "behind the server's", "work.ovpn")
    client.start("vpn work.ovpn").wait_for_log("connecting to")
    assert_cause(client, "clock", "behind the server's", "work")


def test_a_server_that_has_gone_silent(lab, server, client):
    serve(server, "openvpn")
    connect(lab, client)
    server.drop_incoming("udp dport 1194")
    assert_cause(client, "reachability", f"from {SERVER_IP}:1194")


def test_a_static_peer_that_has_gone(server, client):
    Tunnel(server, client, STATIC, ("openvpn", "vpn")).up().server.kill()
    assert_cause(client, "reachability", "nothing comes back")


@pytest.mark.parametrize("program", ["vpn", "openvpn"])
def test_a_lossy_line(lab, server, client, program):
    serve(server, program)
    connect(lab, client)
    server.run("nft 'table inet loss { chain in { type filter hook input priority 0; "
               "udp dport 1194 numgen inc mod 5 0 drop; }; }'")
    assert_cause(client, "loss", "loses")
    if program == "vpn":
        assert_cause(server, "loss", "'client' at")


def test_a_lossy_line_is_not_hidden_by_a_later_remote_that_works(lab, server, client):
    serve(server, flags=f"--local {SERVER_IP} 1194 udp --local {SERVER_IP} 443 tcp")
    server.drop_incoming("udp dport 1194 numgen inc mod 10 9")
    write_profile(lab, f"remote {SERVER_IP} 443 tcp")
    assert_cause(client, "loss", f"{SERVER_IP}:1194 loses", "work.ovpn")
    server.drop_incoming("udp dport 1194")
    report = examine(client, "work.ovpn")
    assert report["cause"] is None and ":443 completes a handshake over TCP" in str(report)


def test_a_long_line(lab, server, client):
    serve(server, "openvpn")
    with Relay(server, client, Weather(delay=0.16)):
        write_profile(lab, remote=Relay.REMOTE)
        assert_cause(client, "delay", "round trip", "work.ovpn")


def test_a_path_that_drops_large_packets(world):
    world.serve()
    world.router.drop_incoming("meta length > 1400")
    for host in (world.laptop, world.server):
        host.disable_offloads("eth0")
    write_profile(world.lab)
    assert_cause(world.laptop, "mtu", "1360 bytes pass", "work.ovpn")
    tunnel = connect(world.lab, world.laptop)
    assert "tun-mtu 1280" in assert_cause(world.laptop, "mtu", "1280 bytes pass")
    tunnel.stop()
    connect(world.lab, world.laptop, "tun-mtu 1280", "pull-filter ignore tun-mtu")
    assert examine(world.laptop)["cause"] is None


def test_offloads_that_are_switched_off(lab, server, client):
    serve(server)
    connect(lab, client, "no-offload")
    text = client.run("vpn doctor", check=False).stdout
    assert text.endswith("Likely cause: offloads are switched off, which costs speed\nFix: remove `no-offload`\n")


def test_a_route_that_another_overrules(world):
    world.serve(LAN)
    connect(world.lab, world.laptop)
    world.laptop.run("ip rule add to 172.16.1.0/24 table 7 pref 7 && "
                     f"ip route add default via {ROUTER_IP} table 7")
    assert_cause(world.laptop, "routes", "172.16.1.0/24 goes by eth0")


def test_a_far_network_that_equals_the_lan(world):
    world.serve("route 192.168.1.0 255.255.255.0")
    connect(world.lab, world.laptop)
    assert_cause(world.laptop, "routes", "overlaps the local network 192.168.1.0/24")
    assert "remove the route" not in world.laptop.run("vpn doctor", check=False).stdout


def test_a_dead_dns_server(world):
    world.serve("dhcp-option DNS 10.8.0.1")
    connect(world.lab, world.laptop)
    assert_cause(world.laptop, "dns", "10.8.0.1 resolves no name")


def test_a_dns_server_that_refuses_outside_names_fails_only_a_full_tunnel(world):
    world.serve("dhcp-option DNS 10.8.0.1")
    world.server.start("dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --bind-interfaces "
                       "--listen-address=10.8.0.1").wait_for_log("started")
    split = connect(world.lab, world.laptop)
    assert examine(world.laptop)["cause"] is None
    split.stop()
    connect(world.lab, world.laptop, FULL)
    assert_cause(world.laptop, "dns", "10.8.0.1 resolves no name")


def test_a_full_tunnel_without_dns(world):
    use_back_end(world.laptop, "file")
    world.serve(FULL)
    connect(world.lab, world.laptop)
    assert "dhcp-option DNS" in assert_cause(world.laptop, "dns", "lets no query out")


def test_a_dns_leak(world):
    use_back_end(world.laptop, "file")
    connect_with_dns(world, [FULL], "dns-updown disable")
    assert_cause(world.laptop, "leaks", f"DNS queries go to {ROUTER_IP} by eth0")


def test_an_ipv6_leak(world):
    connect_with_dns(world, [FULL])
    world.laptop.run("ip -6 rule add table main pref 7")
    assert_cause(world.laptop, "leaks", "IPv6 leaves by eth0")


def test_a_server_that_does_not_forward(server):
    serve(server, flags=f"--push '{LAN}'")
    server.run(assert_cause(server, "forwarding", "does not forward").split("`")[-2])
    assert examine(server)["cause"] is None


@pytest.mark.parametrize("firewall, words", [
    ("iptables -P FORWARD DROP", "drops forwarded traffic"),
    ("iptables -A INPUT -m conntrack --ctstate ESTABLISHED -j ACCEPT; iptables -A INPUT -i lo -j ACCEPT; "
     "iptables -A INPUT -i tun0 -j ACCEPT; iptables -A INPUT -p tcp --dport 1194 -j ACCEPT; iptables -P INPUT DROP",
     "UDP port 1194"),
    ("nft 'table inet host { chain in { type filter hook input priority 0; udp dport 1194 drop; }; }'",
     "UDP port 1194"),
])
def test_a_servers_firewall_and_the_fix_for_it(lab, server, firewall, words):
    lab.write("server.conf", f"{POOL} --nat".replace("--", "\n"))
    server.run(firewall)
    assert_cause(server, "firewall", words, "server.conf")
    server.start("vpn server.conf").wait_ready()
    server.run(assert_cause(server, "firewall", words).partition("with: ")[2])
    assert examine(server)["cause"] is None


@pytest.mark.parametrize("rule, words", [("OUTPUT -o", "refuses to send into tun0"), ("INPUT -i", "out of the tunnel")])
def test_a_clients_firewall(lab, server, client, rule, words):
    serve(server)
    connect(lab, client)
    client.run(f"iptables -A {rule} tun0 -j DROP")
    assert_cause(client, "firewall", words)


def test_a_kill_switch_that_a_crash_has_left(lab, server, client):
    serve(server)
    kill_and_await_helper(client, connect(lab, client, "kill-switch"))
    assert "vpn down work" in assert_cause(client, "firewall", "kill switch")
    assert not ping(client, SERVER_IP, timeout=0.2), "it must still be on"


@pytest.mark.slow
def test_a_file_that_never_ends_does_not_hold_it_up(client):
    result = client.run("mkfifo work.ovpn && vpn doctor work.ovpn", check=False, timeout=15)
    assert result.status == 1 and "waited too long" in result.stderr
