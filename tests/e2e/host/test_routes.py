"""Routes, the full tunnel, and putting the host back."""

import os
import signal

import pytest

from harness import READY, SERVER_IP, SERVER_TLS, Capture, ping, transfer, wait_for_ping, wait_until
from harness.world import (CLIENT, FULL, LAPTOP_IP, LAPTOP_IP6, ROUTER_IP, SERVER_IP6, WEB_IP, WEB_IP6, in_clear,
                           kill_and_await_helper, kill_with_helper)

DNS = "dhcp-option DNS 10.8.0.1"


def test_full_tunnel_leaks_nothing_keeps_the_lan_and_is_undone(world):
    laptop = world.laptop
    world.serve(FULL)
    before = laptop.state()
    assert (world.seen_as(), world.seen_as(WEB_IP6)) == (LAPTOP_IP, LAPTOP_IP6)

    tunnel = world.connect()
    # What a hostile DHCP server would add.
    hostile = f"{WEB_IP}/32 via {ROUTER_IP}", f"10.8.0.1/32 via {ROUTER_IP}", f"{WEB_IP6}/128 via 2001:db8:1::1"
    laptop.run("ip -batch -", stdin="".join(f"route add {route}\n" for route in hostile))
    with Capture(laptop) as capture:
        assert world.seen_as() == SERVER_IP
        assert ping(laptop, "10.8.0.1") and ping(laptop, SERVER_IP)
        assert not ping(laptop, WEB_IP6, timeout=0.2)
    assert capture.packets and not in_clear(capture)
    assert ping(laptop, ROUTER_IP)
    laptop.run("ip -batch -", stdin="".join(f"route del {route}\n" for route in hostile))

    world.router.run(f"ip route add 10.8.0.0/24 via {LAPTOP_IP}")
    assert not ping(world.router, "10.8.0.2", timeout=0.3), "the LAN can probe for the tunnel's address"

    assert tunnel.stop() == 0
    assert laptop.state() == before
    assert not list(laptop.runtime_dir.glob("*/*"))


def test_block_local_ipv6_and_a_strict_reverse_path_filter(world):
    laptop = world.laptop
    laptop.sysctl("net.ipv4.conf.eth0.rp_filter", 1)
    laptop.sysctl("net.ipv4.conf.all.rp_filter", 0)
    world.serve(f"{FULL} ipv6 block-local", flags="--server-ipv6 fd00:8::/64")
    world.connect()
    with Capture(laptop) as capture:
        assert (world.seen_as(), world.seen_as(WEB_IP6)) == (SERVER_IP, SERVER_IP6)
        assert transfer(laptop, world.router, ROUTER_IP, 4096) == SERVER_IP
    assert not in_clear(capture)
    assert laptop.run("cat /proc/sys/net/ipv4/conf/all/rp_filter").stdout == "0\n"


def test_a_route_around_the_tunnel_follows_a_new_gateway(world):
    world.serve(FULL, f"route {WEB_IP} 255.255.255.255 net_gateway")
    world.connect()
    assert world.seen_as() == LAPTOP_IP

    world.router.run("ip address flush dev eth0 && ip address add 203.0.113.1/24 dev eth0")
    world.laptop.run("ip -4 address flush dev eth0 && ip address add 203.0.113.2/24 dev eth0 && "
                     "ip route add default via 203.0.113.1")
    assert "dev eth0" in world.laptop.run("ip route show default").stdout
    wait_for_ping(world.laptop, "10.8.0.1")
    wait_until(lambda: "via 203.0.113.1" in world.laptop.run(f"ip route show {WEB_IP}").stdout, "the route to move")
    assert world.seen_as() == "203.0.113.2"


def test_plain_routes_that_cover_the_server_make_no_loop_and_ipv6_may_be_off(world):
    world.laptop.sysctl("net.ipv6.conf.all.disable_ipv6", 1)
    world.serve("route 0.0.0.0 128.0.0.0", "route 128.0.0.0 128.0.0.0", "route 192.0.2.0 255.255.255.0",
                "route-ipv6 fd00:9::/64", flags="--server-ipv6 fd00:8::/64")
    assert "IPv6 is off" in world.connect().log
    assert world.seen_as() == SERVER_IP


def test_the_helper_outlives_signals_and_undoes_all_after_kill_9(world):
    world.serve(FULL, DNS, f"route {WEB_IP} 255.255.255.255 net_gateway")
    before = world.laptop.state()
    down = world.lab.script("down", "echo $script_type >down-ran")
    tunnel = world.connect(f"--script-security 2 --down {down}")
    assert world.laptop.state()["dns"] != before["dns"]
    (helper,) = tunnel.children()
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTERM, signal.SIGQUIT):
        os.kill(helper, number)

    kill_and_await_helper(world.laptop, tunnel)
    assert world.laptop.state() == before
    assert (world.lab.dir / "down-ran").read_text() == "down\n"


def test_the_next_start_repairs_what_a_kill_of_both_left(world):
    world.serve(FULL, DNS, f"route {WEB_IP} 255.255.255.255 net_gateway")
    before = world.laptop.state()
    kill_with_helper(world.laptop, world.connect())
    assert world.laptop.state() != before
    assert not ping(world.laptop, SERVER_IP, timeout=0.2), "a full tunnel whose device has gone must fail closed"

    tunnel = world.connect("--route-nopull")
    assert ping(world.laptop, "10.8.0.1")
    tunnel.stop()
    assert world.laptop.state() == before


def test_rules_are_removed_though_their_journal_is_lost_and_a_live_tunnels_are_not(world):
    world.serve(FULL)
    before = world.laptop.state()
    tunnel = world.connect()
    elsewhere = {"VPN_RUNTIME_DIR": "/run/elsewhere"}
    monitor = world.laptop.start("stdbuf -oL ip monitor rule")
    world.laptop.run("vpn down", check=False, env=elsewhere)
    kill_with_helper(world.laptop, tunnel)
    assert "Deleted" not in monitor.log
    world.laptop.run("vpn down", check=False, env=elsewhere)
    monitor.wait_for_log("Deleted")
    assert world.laptop.state() == before


def test_a_tunnel_ends_when_its_helper_dies(world):
    world.serve(FULL)
    before = world.laptop.state()
    tunnel = world.connect()
    os.kill(*tunnel.children(), signal.SIGKILL)
    assert tunnel.wait() == 1 and "helper process has died" in tunnel.log
    repair = world.laptop.run("vpn down", check=False)
    assert repair.status == 1 and "undoing what a killed tunnel left" in repair.output
    assert world.laptop.state() == before


def test_a_full_tunnel_inside_a_full_tunnel(world):
    world.serve(FULL)
    world.web.start("vpn --secret key --server 10.9.0.0 255.255.255.0").wait_ready()
    world.web.run("ip address add 203.0.113.9 dev lo")
    before = world.laptop.state()
    outer = world.connect("--name outer --kill-switch")
    inner = world.laptop.start(f"vpn --name inner --secret key --remote {WEB_IP} --redirect-gateway").wait_ready()
    with Capture(world.laptop) as capture:
        assert transfer(world.laptop, world.web, "203.0.113.9") == "10.9.0.2"
    assert not in_clear(capture)

    outer.stop()
    assert "unreachable default" in world.laptop.state()["routes"], "the outer tunnel took the inner one's routes along"
    inner.stop()
    assert world.laptop.state() == before


def test_a_persistent_device_is_left_as_it_was(world):
    world.laptop.run("ip tuntap add tun7 mode tun")
    world.serve(FULL)
    before = world.laptop.state()
    tunnel = world.connect("--dev tun7 --tun-mtu 1400 --txqueuelen 99")
    assert world.seen_as() == SERVER_IP
    kill_and_await_helper(world.laptop, tunnel)
    after = world.laptop.run("ip link show tun7").stdout
    assert world.laptop.state() == before
    assert "mtu 1500" in after and "group default qlen 500" in after


def test_a_full_tunnel_over_tap_with_a_thousand_exceptions(world):
    routes = "".join(f"route 100.{64 + n // 256}.{n % 256}.0 255.255.255.0 net_gateway\n" for n in range(1000))
    world.lab.write("routes.conf", routes)
    world.server.start(f"vpn --dev tap --server 10.8.0.0 255.255.255.0 {SERVER_TLS} --nat --push '{FULL}'").wait_ready()
    before = world.laptop.state()
    tunnel = world.connect("--dev tap --config routes.conf")
    assert world.seen_as() == SERVER_IP
    assert f"via {ROUTER_IP}" in world.laptop.run("ip route get 100.67.231.1").stdout
    tunnel.stop()
    assert world.laptop.state() == before


@pytest.mark.parametrize("push, damage", [
    (FULL, "ip rule flush && ip rule add pref 32766 lookup main"),
    (FULL, "ip link set tun0 down && ip link set tun0 up"),
    (f"route {WEB_IP}", "ip link set tun0 down"),
    (f"route {WEB_IP}", f"ip route delete {WEB_IP}"),
    (f"route {WEB_IP}", "ip route flush dev tun0 && ip route flush table 11940"),
    (f"route {WEB_IP}", "ip -4 address flush dev tun0")])
def test_what_another_program_removes_is_put_back(world, push, damage):
    world.serve(push)
    tunnel = world.connect()
    world.laptop.run(damage)
    wait_until(lambda: "dev tun0" in world.laptop.run(f"ip route get {WEB_IP}", check=False).stdout, "the route")
    wait_until(lambda: "10.8.0.0/24" in world.laptop.run("ip route show dev tun0").stdout, "the subnet's route")
    assert world.seen_as() == SERVER_IP and tunnel.count_in_log(READY) == 1


def test_a_route_that_equals_the_lan_is_pointed_out(world):
    world.serve("route 192.168.1.0 255.255.255.0", "route 192.168.2.0 255.255.255.0")
    log = world.connect().log
    assert "192.168.1.0/24 is both a route" in log and log.count("is both a route") == 1


def test_an_unrelated_change_makes_none_of_ours(world):
    laptop = world.laptop
    laptop.run("ip rule add fwmark 7/0xff iif nothing0 table 7 && ip -6 rule add to 2001:db8:7::/64 dport 80 table 7")
    world.serve(f"{FULL} ipv6", DNS, "route 10.1.0.0 255.255.0.0", "route-ipv6 fd00:9::/64", "route-metric 5",
                "route 203.0.113.0 255.255.255.0 net_gateway", flags="--server-ipv6 fd00:8::/64")
    world.connect("--route 2001:db8:5::/48 net_gateway")
    assert "10.1.0.0/16 via 10.8.0.1 dev tun0" in laptop.run("ip route").stdout
    monitor = laptop.start("stdbuf -oL ip monitor route rule")

    def add_lan_route(number):
        laptop.run(f"ip route replace 172.16.{number}.0/24 via {ROUTER_IP}")
        return monitor.count_in_log(f"throw 172.16.{number}.0/24")

    numbers = iter(range(250))
    wait_until(lambda: add_lan_route(next(numbers)) or monitor.count_in_log("throw"), "the monitor to listen")
    wait_until(lambda: add_lan_route(250), "a later repair")
    assert not [line for line in monitor.log.splitlines() if "172.16." not in line]


def test_a_stop_with_a_full_runtime_folder_leaves_nothing(world):
    laptop = world.laptop
    laptop.run("mkdir /run/small && mount -t tmpfs -o size=64k,mode=700 tmpfs /run/small")
    world.serve(FULL, DNS, f"route {WEB_IP} 255.255.255.255 net_gateway")
    before = laptop.state()
    tunnel = laptop.start(f"vpn {CLIENT}", env={"VPN_RUNTIME_DIR": "/run/small"}).wait_ready()
    assert "No space" in laptop.run("cp /dev/zero /run/small/filler", check=False).stderr
    laptop.run("ip route flush table 11940")
    wait_for_ping(laptop, "10.8.0.1")
    assert tunnel.stop() == 0
    assert laptop.state() == before
