"""A server says what on its host will stop its clients' traffic, and no more once that is mended."""

import re

import pytest

from harness import SERVER_IP, ping
from harness.world import WEB_IP

GATEWAY = "vpn --secret key --nat --server-ipv6 fd00:8::/64"
FORWARD = "type filter hook forward priority 0"
REPLIES = "iptables -A FORWARD -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT"
REJECT = "iptables -A FORWARD -j REJECT"


def native(chain, others="", table="host"):
    return f"nft 'table inet {table} {{ {others} chain pass {{ {chain}; }}; }}'"


def log_of(host, command=GATEWAY):
    server = host.start(command).wait_ready()
    assert server.stop() == 0
    return server.log


def advice_in(log):
    return re.findall(r"another firewall .* with: (.*)", log)


@pytest.mark.parametrize("firewall", [
    "iptables -P FORWARD DROP",
    "iptables -A FORWARD -m comment --comment last -j DROP",
    "ip6tables -A FORWARD -j REJECT",
    "iptables -N last && iptables -A last -j LOG && iptables -A last -j REJECT && iptables -A FORWARD -j last",
    f"iptables -A FORWARD -i tun0 -j ACCEPT && {REJECT}",
    f"{REPLIES} && iptables -A FORWARD -i tun1 -j ACCEPT && iptables -A FORWARD -s 10.9.0.0/24 -j ACCEPT && {REJECT}",
    f"{REJECT} && iptables -A FORWARD -i tun0 -j ACCEPT && iptables -A FORWARD -o tun0 -j ACCEPT",
    "iptables -A INPUT -i tun0 -p tcp --dport 22 -j ACCEPT && iptables -A INPUT -j REJECT",
    native(f"{FORWARD}; policy drop"),
    native(f"{FORWARD}; ct state established accept; counter reject with icmpx admin-prohibited"),
    native("type filter hook input priority 0; policy drop"),
])
def test_the_advice_about_a_firewall_ends_the_warning(lab, firewall):
    host = lab.host("server")
    host.run(firewall)
    (advice,) = advice_in(log_of(host))
    host.run(f"set -e; {advice}")
    assert "another firewall" not in log_of(host)


def test_the_advice_lets_traffic_through(world):
    world.server.run(REJECT)
    server = world.server.start(GATEWAY).wait_ready()
    world.laptop.start(f"vpn --remote {SERVER_IP} --secret key --redirect-gateway").wait_ready()
    assert not ping(world.laptop, WEB_IP, timeout=0.5)
    world.server.run(advice_in(server.log)[0])
    assert ping(world.laptop, WEB_IP)


@pytest.mark.parametrize("firewall", [
    "iptables -A FORWARD -p tcp --dport 25 -j REJECT && iptables -A FORWARD -i eth7 -j DROP",
    "iptables -A FORWARD -i tun0 -o tun0 -j DROP",
    f"{REPLIES} && iptables -A FORWARD -s 10.8.0.0/23 -j ACCEPT && {REJECT}",
    f"{REPLIES} && iptables -A FORWARD -i tun+ -o eth0 -j ACCEPT && {REJECT}",
    f"iptables -A FORWARD -j RETURN && {REJECT}",
    native(f"{FORWARD}; policy drop; ct state vmap {{ established : accept, invalid : drop }}; iifname tun0 accept"),
    native("type filter hook input priority 0; policy drop; udp dport 53 accept"),
])
def test_a_firewall_that_lets_the_clients_through_is_not_named(lab, firewall):
    host = lab.host("server")
    host.run(firewall)
    assert "another firewall" not in log_of(host)


def test_a_ruleset_shaped_like_that_of_firewalld_gets_advice_about_zones(lab):
    host = lab.host("server")
    host.run(native(f"{FORWARD}; ct state established,related accept; jump zones; reject",
                    "chain trusted { accept; }; chain public { reject; }; chain zones { goto public; };", "firewalld"))
    assert advice_in(log_of(host)) == ["firewall-cmd --zone=trusted --add-interface=tun0"]
    host.run("nft insert rule inet firewalld zones iifname tun0 goto trusted")
    assert "another firewall" not in log_of(host)


@pytest.mark.parametrize("push, network", [
    ("route 172.16.0.0 255.255.0.0", "172.16.0.0/16"), ("redirect-gateway def1", "0.0.0.0/0"),
    ("route-ipv6 fd00:16::/32", "fd00:16::/32")])
def test_a_route_beyond_a_host_that_does_not_forward_is_named_with_the_fixes(lab, push, network):
    host = lab.host("server")
    command = f"vpn --secret key --server-ipv6 fd00:8::/64 --push '{push}'"
    (sysctl,) = re.findall(f"route to {network}, but this host does not forward; add --nat, or run '(.*)'",
                           log_of(host, command))
    assert "does not forward" not in log_of(host, f"{command} --nat")
    host.run(sysctl)
    assert "does not forward" not in log_of(host, command)


def test_routes_to_the_server_itself_need_no_forwarding(server):
    assert "does not forward" not in log_of(server, f"vpn --secret key --push 'route {SERVER_IP}'")


def test_forwarding_for_the_device_counts_but_not_that_of_another_gateway(server):
    command = "vpn --secret key --port 1195 --server 10.9.0.0 255.255.255.0 --push redirect-gateway"
    gateway = server.start("vpn --name other --secret key --nat").wait_ready()
    assert "does not forward" in log_of(server, command)
    gateway.stop()
    server.sysctl("net.ipv4.conf.default.forwarding", 1)
    assert "does not forward" not in log_of(server, command)
