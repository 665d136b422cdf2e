"""Hosts that have routing and firewalls of their own."""

import pytest

from harness import CLIENT_TLS, SERVER_IP, SERVER_TLS, Capture, ping, transfer, wait_for_ping, wait_until
from harness.world import AS_USER, CLIENT, FULL, LAPTOP_IP, ROUTER_IP, SERVER_IP6, WEB_IP, WEB_IP6, in_clear

CLIENT6 = CLIENT.replace(SERVER_IP, SERVER_IP6)


def way(host, address):
    return host.run(f"ip route get {address}", check=False).stdout


def await_way(host, address, device):
    wait_until(lambda: f"dev {device} " in way(host, address), f"{address} to be reached by {device}")


def test_the_hosts_rules_come_first_and_are_followed_as_they_change(world):
    laptop = world.laptop
    laptop.run(f"ip route add default via {ROUTER_IP} table 128 && ip rule add from {LAPTOP_IP} table 128")
    world.serve(FULL)
    before = laptop.state()
    tunnel = world.connect()
    assert transfer(world.web, laptop, LAPTOP_IP, 4096) == WEB_IP
    assert world.seen_as() == SERVER_IP

    laptop.run(f"ip rule add to {WEB_IP} table 128 pref 20001 && ip rule add to {WEB_IP} prohibit pref 20002")
    await_way(laptop, WEB_IP, "eth0")
    laptop.run("ip rule del pref 20001")
    wait_until(lambda: not way(laptop, WEB_IP), "the prohibition")
    laptop.run(f"ip rule del to {WEB_IP} prohibit")
    tunnel.wait_for_log("to delete the rule itself, give its 'pref'")
    laptop.run("ip rule del pref 20002")
    await_way(laptop, WEB_IP, "tun0")
    tunnel.stop()
    assert laptop.state() == before


def test_route_table_leaves_it_to_the_hosts_rules_and_spares_the_other_routes_there(world):
    laptop = world.laptop

    def table():
        return sorted(laptop.run("ip route show table 51820; ip -6 route show table 51820").stdout.splitlines())

    laptop.run(f"ip route add default via {ROUTER_IP} table 51820 && ip route add 10.1.0.0/16 dev eth0 table 51820")
    world.serve(FULL, "route 10.1.0.0 255.255.0.0", "route-ipv6 fd01::/64", flags="--server-ipv6 fd00:8::/64")
    before = laptop.state()
    tunnel = world.connect("--route-table 51820")
    assert world.seen_as() == LAPTOP_IP
    assert "dev eth0" in way(laptop, "10.1.0.1") and "dev eth0" in way(laptop, "fd01::1")

    laptop.run("ip rule add table 51820 pref 100 && ip -6 rule add table 51820 pref 20000")
    assert world.seen_as() == SERVER_IP
    assert "dev tun0" in way(laptop, "fd01::1")
    whole = table()
    laptop.run("ip route flush table 51820 proto 119 && ip -6 route flush table 51820")
    wait_until(lambda: table() == whole, "the routes to be repaired")
    laptop.run("ip rule del pref 100 && ip -6 rule del pref 20000")
    tunnel.stop()
    assert laptop.state() == before


def test_route_table_leaves_out_no_address_that_was_only_tried(world):
    world.laptop.run("ip rule add table 7 pref 100")
    world.serve(FULL)
    world.laptop.start(f"vpn --remote {WEB_IP} {CLIENT} --route-table 7").wait_ready()
    assert world.seen_as() == SERVER_IP


def test_a_rule_that_defeats_the_full_tunnel_is_pointed_out(world):
    world.laptop.run("ip rule add lookup main pref 100")
    world.serve(FULL)
    assert "sends all traffic to the main table" in world.connect().log


def test_a_full_tunnel_runs_inside_one_that_spares_its_packets_by_a_mark(world):
    laptop = world.laptop
    laptop.run(f"ip route add default via {ROUTER_IP} table 51820 && ip rule add not fwmark 51820 table 51820 && "
               f"ip rule add from {LAPTOP_IP} table 51820 && ip rule add table main suppress_prefixlength 0")
    world.serve(FULL)
    world.connect()
    assert world.seen_as() == SERVER_IP
    assert "dev eth0" in way(laptop, f"{WEB_IP} mark 51820")
    assert "dev eth0" in way(laptop, f"{WEB_IP} from {LAPTOP_IP}")


@pytest.mark.parametrize("push", [FULL, "route 203.0.113.0 255.255.255.0"])
def test_static_routes_and_those_of_scripts_win_and_others_are_named_once(world, push):
    laptop = world.laptop
    laptop.run(f"ip route add 203.0.113.1 via {ROUTER_IP} proto static && ip route add 203.0.113.2 via {ROUTER_IP}")
    script = world.lab.script("add", f"/sbin/ip route add 203.0.113.$1 via {ROUTER_IP} proto $2")
    world.serve(push)
    tunnel = world.connect(f"--script-security 2 --up '{script} 3 boot' --route-up '{script} 4 dhcp'")
    laptop.run(f"ip route add 203.0.113.5 via {ROUTER_IP} && ip route add 203.0.113.6 via {ROUTER_IP} proto static")
    await_way(laptop, "203.0.113.6", "eth0")
    assert [number for number in range(1, 7) if "dev tun0" in way(laptop, f"203.0.113.{number}")] == [2, 4, 5]
    tunnel.wait_for_log("203.0.113.5")
    for number in (2, 4, 5):
        assert tunnel.count_in_log(f"add 'route 203.0.113.{number} 255.255.255.255 net_gateway'") == 1


def test_a_script_may_refine_a_route_into_the_tunnel(world):
    script = world.lab.script("refine", f"/sbin/ip route replace 10.1.0.0/16 dev tun0 src {LAPTOP_IP}")
    world.serve("route 10.1.0.0 255.255.0.0")
    world.connect(f"--script-security 2 --route-up {script}")
    assert f"dev tun0 src {LAPTOP_IP}" in way(world.laptop, "10.1.0.1")
    world.laptop.run(f"ip route add 10.1.2.0/24 via {ROUTER_IP} proto dhcp")
    await_way(world.laptop, "10.1.2.1", "tun0")


def test_the_line_that_the_log_gives_keeps_a_lan(world):
    world.serve(FULL)
    tunnel = world.connect()
    line = tunnel.wait_for_log("local network 2001:db8:1::/64; to keep it, add '(.*)'")[1]
    assert not way(world.laptop, "2001:db8:1::1")
    tunnel.stop()
    assert "overrules" not in world.connect(f"--{line}").log
    assert ping(world.laptop, "2001:db8:1::1")


def test_a_split_tunnels_address_and_subnet_are_guarded(world):
    world.serve()
    world.connect()
    world.router.run(f"ip route add 10.8.0.0/24 via {LAPTOP_IP}")
    world.laptop.run(f"ip route add 10.8.0.1 via {ROUTER_IP} proto dhcp")
    assert ping(world.laptop, "10.8.0.1")
    assert not ping(world.router, "10.8.0.2", timeout=0.3)


def test_a_device_with_a_master_has_no_guard_and_keeps_its_subnet_to_itself(world):
    """A bridge stands in for a VRF, which not every kernel has."""
    laptop = world.laptop
    laptop.run("ip link add br0 up type bridge")
    laptop.start("vpn --dev tap --secret key --cipher AES-256-CBC --ifconfig 10.8.0.1 255.255.255.0")
    wait_until(lambda: "10.8.0.1 drop" in laptop.state()["firewall"], "the guard")
    laptop.run("ip link set tap0 master br0")
    wait_until(lambda: "vpn-guard" not in laptop.state()["firewall"], "the guard to go")
    assert "table 11940" not in laptop.state()["routes"]


def test_a_lease_of_the_tunnels_own_address_draws_nothing_out(world):
    laptop = world.laptop
    world.serve(FULL)
    world.connect()
    laptop.run("ip address add 10.8.0.2 dev eth0 && ip address add 192.168.1.3 dev eth0")
    await_way(laptop, f"{SERVER_IP} from 192.168.1.3", "eth0")
    assert "dev tun0" in way(laptop, f"{SERVER_IP} from 10.8.0.2")


def test_nor_does_a_lease_of_a_later_tunnels_address(world):
    laptop = world.laptop
    world.serve(FULL)
    world.connect()
    world.web.start(f"vpn --secret key --server 100.96.0.0 255.255.255.0 --push '{FULL}'")
    laptop.start(f"vpn --name later --secret key --remote {WEB_IP}").wait_ready()
    laptop.run("ip address add 100.96.0.2 dev eth0 && ip address add 192.168.1.3 dev eth0")
    await_way(laptop, f"{SERVER_IP} from 192.168.1.3", "eth0")
    assert "dev tun1" in way(laptop, f"{SERVER_IP} from 100.96.0.2")


@pytest.mark.parametrize("order", [1, -1])
def test_a_split_tunnel_beside_a_full_one_gets_its_traffic(world, order):
    world.laptop.sysctl("net.ipv4.conf.all.rp_filter", 1)
    world.serve(FULL)
    world.web.run("ip address add 203.0.113.9 dev lo")
    world.web.start("vpn --secret key --server 100.96.0.0 255.255.255.0 --push 'route 203.0.113.0 255.255.255.0' "
                    f"--push 'route {WEB_IP}'")
    for flags in [f"--name full {CLIENT}", f"--name work --secret key --remote {WEB_IP}"][::order]:
        world.laptop.start(f"vpn {flags}").wait_ready()
    assert transfer(world.laptop, world.web, "203.0.113.9", 4096) == "100.96.0.2"
    assert ping(world.laptop, "100.96.0.1") and world.seen_as() == "100.96.0.2"
    assert transfer(world.laptop, world.router, "198.51.100.1", 4096) == SERVER_IP


def test_under_a_strict_reverse_path_filter_the_router_and_callers_are_answered(world):
    laptop = world.laptop
    laptop.sysctl("net.ipv4.conf.all.rp_filter", 1)
    world.serve(f"{FULL} block-local")
    laptop.start("vpn --name own --secret key --server 10.9.0.0 255.255.255.0").wait_ready()
    world.connect()
    world.router.run("ip neighbour flush all")
    world.web.start(f"vpn --secret key --remote {LAPTOP_IP}").wait_ready()
    assert ping(world.web, "10.9.0.1") and world.seen_as() == SERVER_IP


FIREWALLS = {
    "reverse path": "chain p { type filter hook prerouting priority mangle + 10; icmpv6 type { 135, 136 } accept; "
                    "fib saddr . mark . iif oif missing drop; }",
    "new marks": "chain o { type route hook output priority mangle; meta mark set 0x3f00; }"}


@pytest.mark.parametrize("firewall", FIREWALLS)
@pytest.mark.parametrize("client", [CLIENT, f"{CLIENT6} --kill-switch"], ids=["ipv4", "ipv6"])
def test_own_packets_pass_the_hosts_firewall_and_no_others_do(world, firewall, client):
    laptop = world.laptop
    laptop.run(f"nft 'table inet host {{ {FIREWALLS[firewall]}; }}'")
    world.serve(FULL, flags="--proto udp6")
    laptop.start(f"vpn {client}").wait_ready()
    with Capture(laptop) as capture:
        assert world.seen_as() == SERVER_IP
        for address in (SERVER_IP, SERVER_IP6):
            laptop.run(f"echo | socat -u - UDP:[{address}]:9; ping -c1 -W0.1 {address}", check=False)
    assert {packet.destination_port for packet in capture.packets if packet.outgoing} == {1194}


def test_the_kill_switch_stops_what_a_mark_sends_around_the_tunnel(world):
    laptop = world.laptop
    laptop.run(f"ip route add default via {ROUTER_IP} table 9 && ip rule add fwmark 9 table 9 && nft 'table inet host "
               f"{{ chain o {{ type route hook output priority mangle; ip daddr {WEB_IP} meta mark set 9; }}; }}'")
    world.serve(FULL)
    world.connect("--kill-switch")
    with Capture(laptop) as capture:
        laptop.run(f"ping -c1 -W0.1 {WEB_IP}", check=False)
        assert ping(laptop, "10.8.0.1")
    assert not in_clear(capture)


def test_wait_fails_if_the_routes_cut_the_way_to_the_peer(world):
    laptop = world.laptop
    world.serve(FULL, flags="--proto tcp-server")
    laptop.start(f"socat TCP4-LISTEN:1194,bind=127.0.0.1,reuseaddr,fork TCP4:{SERVER_IP}:1194")
    laptop.wait_for_port(proto="tcp")
    relayed = f"vpn {CLIENT.replace(SERVER_IP, '127.0.0.1')} --proto tcp --daemon --log log"
    assert "no tunnel within 2 s" in laptop.run(f"{relayed} --wait 2", check=False).stderr
    assert "Initialization Sequence Completed" in (world.lab.dir / "log").read_text()
    laptop.run(f"{relayed} --wait 20 --route {SERVER_IP} 255.255.255.255 net_gateway")
    assert world.seen_as() == SERVER_IP


def test_a_tap_device_uses_the_gateway_that_dhcp_gives(world):
    laptop = world.laptop
    world.server.start("vpn --dev tap --secret key --cipher AES-256-CBC --ifconfig 10.8.0.1 255.255.255.0 --nat")
    laptop.start(f"vpn --dev tap --secret key --cipher AES-256-CBC --remote {SERVER_IP} --route-gateway dhcp "
                 "--redirect-gateway").wait_ready()
    laptop.run("ip address add 10.8.0.7/24 dev tap0 && ip route prepend default via 10.8.0.1 proto dhcp")
    wait_until(lambda: "via 10.8.0.1 dev tap0 table" in way(laptop, WEB_IP), "the gateway")
    wait_for_ping(laptop, "10.8.0.1")
    assert world.seen_as() == SERVER_IP


@pytest.mark.parametrize("flags", ["", "--kill-switch"])
def test_a_translator_for_the_uplink_keeps_its_ipv6(world, flags):
    """As under 464XLAT, IPv4 leaves by a tun device, and what its program writes back is forwarded as IPv6."""
    laptop = world.laptop
    laptop.forward()
    world.serve(FULL)
    clat = world.lab.host("clat")
    for host, number in ((laptop, 1), (clat, 2)):
        host.start(f"socat TUN,tun-name=clat,iff-no-pi UNIX-SENDTO:peer{3 - number},bind=peer{number}")
        wait_until((world.lab.dir / f"peer{number}").exists)
    for host, number in ((laptop, 1), (clat, 2)):
        host.run(f"ip link set clat up && ip address add 2001:db8:46::{number}/64 dev clat nodad")
    laptop.run("ip -4 address flush dev eth0 && ip address add 192.0.0.1 dev clat && ip route add default dev clat")
    world.router.run("ip route add 2001:db8:46::/64 via 2001:db8:1::2")
    clat.run(f"ip route add ::/0 dev clat && ip address add {SERVER_IP} dev clat && ip route add default dev clat")
    clat.start(f"socat UDP4-LISTEN:1194 UDP6:[{WEB_IP6}]:1194")
    world.web.start(f"socat UDP6-LISTEN:1194 UDP4:{SERVER_IP}:1194")
    world.connect(flags)
    assert world.seen_as() == SERVER_IP
    assert not way(laptop, WEB_IP6)


def test_no_privilege_is_needed_on_a_device_made_beforehand(world):
    laptop = world.laptop
    world.let_users_in()
    world.server.start(f"vpn --dev tun --tls-server --ifconfig 10.8.0.1 10.8.0.2 {SERVER_TLS}")
    laptop.run("ip tuntap add tun7 mode tun user 4242 && ip address add 10.8.0.2 peer 10.8.0.1 dev tun7 && "
               "ip link set tun7 up")
    command = (f"{AS_USER} env VPN_RUNTIME_DIR=/run/user/vpn /run/vpn-binary --tls-client --remote {SERVER_IP} "
               f"{CLIENT_TLS} --ifconfig 10.8.0.2 10.8.0.1 --ifconfig-noexec")
    for flags in ("--dev tun7", "--dev tun8 --route-noexec"):
        refused = laptop.run(f"{command} {flags}", check=False)
        assert refused.status != 0 and "CAP_NET_ADMIN" in refused.stderr
    tunnel = laptop.start(f"{command} --dev tun7 --route-noexec").wait_ready()
    assert ping(laptop, "10.8.0.1")
    assert "privilege" not in tunnel.log and tunnel.stop() == 0
