"""--nat makes a server a gateway."""

from harness import SERVER_IP, ping, wait_for_ping, wait_until
from harness.world import SERVER_IP6, WEB_IP, WEB_IP6, kill_and_await_helper


def test_two_commands_make_a_whole_vpn(world):
    world.server.sysctl("net.ipv4.conf.all.accept_redirects", 0)
    before = world.server.state()
    server = world.server.start("vpn --secret key --nat --server-ipv6 fd00:8::/64").wait_ready()
    world.laptop.start(f"vpn --remote {SERVER_IP} --secret key --redirect-gateway ipv6").wait_ready()
    assert (world.seen_as(), world.seen_as(WEB_IP6)) == (SERVER_IP, SERVER_IP6)
    assert "another firewall" not in server.log
    assert server.stop() == 0
    assert world.server.state() == before
    assert world.server.run("cat /proc/sys/net/ipv4/conf/all/accept_redirects").stdout == "0\n"


def test_forwarding_stays_on_until_the_last_gateway_has_gone(world):
    before = world.server.state()
    first = world.server.start("vpn --name a --secret key --nat --port 1195 --server 10.9.0.0 255.255.255.0")
    first.wait_ready()
    second = world.server.start("vpn --name b --secret key --nat").wait_ready()
    first.stop()
    world.laptop.start(f"vpn --remote {SERVER_IP} --secret key --redirect-gateway").wait_ready()
    wait_for_ping(world.laptop, WEB_IP)
    kill_and_await_helper(world.server, second)
    assert world.server.state() == before


def test_it_warns_of_a_firewall_that_would_drop_forwarded_traffic(lab):
    host = lab.host("server")
    host.run("nft 'table ip filter { chain FORWARD { type filter hook forward priority 0; policy drop; }; }'")
    log = host.start("vpn --secret key --nat").wait_ready().log
    assert "another firewall (table filter, chain FORWARD)" in log and "iptables -I FORWARD -i tun0" in log


def test_a_gateway_puts_back_what_another_program_removes(world):
    server = world.server.start("vpn --secret key --nat --route 10.1.0.0/16").wait_ready()
    world.laptop.start(f"vpn --remote {SERVER_IP} --secret key --redirect-gateway").wait_ready()
    before = world.server.state()
    world.server.run("nft flush ruleset && ip -4 address flush dev tun0")
    server.wait_for_log("another program deleted the nftables table vpn-nat")
    wait_until(lambda: world.server.state() == before, "the address, the route and the table")
    assert world.seen_as() == SERVER_IP


def test_a_gateway_forwards_for_its_clients_alone(lab, world):
    office = lab.behind(world.server, "office", 5)
    world.server.run("sysctl -w net.ipv4.ip_forward=0 net.ipv6.conf.all.forwarding=0")
    world.server.start("vpn --name a --secret key --nat --server-ipv6 fd00:8::/64").wait_ready()
    world.server.start("vpn --name plain --secret key --port 1195 --server 10.9.0.0 255.255.255.0").wait_ready()
    world.laptop.start(f"vpn --remote {SERVER_IP} --secret key --redirect-gateway ipv6").wait_ready()
    world.web.start(f"vpn --remote {SERVER_IP} 1195 --secret key --route 172.16.5.0/24").wait_ready()
    office.start(f"vpn --remote {SERVER_IP} --secret key").wait_ready()
    world.router.run(f"for to in 172.16.5.0/24 10.8.0.0/24; do ip route add $to via {SERVER_IP}; done; "
                     f"for to in fd00:16:5::/64 fd00:8::/64; do ip route add $to via {SERVER_IP6}; done")
    for address in ("172.16.5.2", "fd00:16:5::2", "10.8.0.3"):
        assert ping(world.laptop, address)
    for address in ("172.16.5.2", "fd00:16:5::2", "10.8.0.2", "fd00:8::1000"):
        assert not ping(world.router, address, timeout=0.5)
    assert ping(world.web, "10.9.0.1") and not ping(world.web, "172.16.5.2", timeout=0.5)


def test_a_gateway_goes_on_bridging(lab, server):
    guests = [lab.host("one"), lab.host("two")]
    server.run("ip link add br0 up type bridge")
    for number, guest in enumerate(guests, 1):
        server.run(f"ip link set {lab.link(server, '', guest, f'172.16.9.{number}/24')[0]} master br0")
    server.start("vpn --secret key --nat").wait_ready().wait_for_log("only the tunnel's traffic is forwarded")
    wait_for_ping(guests[0], "172.16.9.2")


def test_a_host_that_forwarded_before_goes_on_doing_so(lab, world):
    lab.behind(world.server, "office", 5)
    world.server.start("vpn --secret key --nat").wait_ready()
    world.router.run(f"ip route add 172.16.5.0/24 via {SERVER_IP}")
    assert ping(world.router, "172.16.5.2")


def test_each_interface_forwards_afterwards_as_it_did_before(server):
    server.run("sysctl -w net.ipv{4,6}.conf.{eth0,default}.forwarding=1")
    server.run("sysctl --ignore -w net.ipv6.conf.eth0.force_forwarding=1")  # since Linux 6.17
    before = server.state()
    first, second = (
        server.start(f"vpn --name {n} --secret key --nat --port 119{n} --server 10.{n}.0.0 255.255.255.0 "
                     f"--server-ipv6 fd00:{n}::/64").wait_ready() for n in (8, 9))
    assert first.stop() == 0 and second.stop() == 0
    assert server.state() == before


def test_with_read_only_sysctls_it_names_the_one_to_set_and_then_needs_no_other(world):
    command = "vpn --secret key --nat --server-ipv6 fd00:8::/64"
    world.server.run("mount --bind -o ro /proc/sys /proc/sys")
    for setting in ("net.ipv4.ip_forward", "net.ipv6.conf.all.forwarding"):
        refused = world.server.run(command, check=False)
        assert refused.status == 1 and f"--sysctl {setting}=1" in refused.stderr and "restoring" not in refused.stderr
        world.server.sysctl(setting, 1)
    server = world.server.start(command).wait_ready()
    world.laptop.start(f"vpn --remote {SERVER_IP} --secret key --redirect-gateway ipv6").wait_ready()
    assert (world.seen_as(), world.seen_as(WEB_IP6)) == (SERVER_IP, SERVER_IP6)
    assert server.stop() == 0 and "restoring" not in server.log


def test_a_reload_that_cannot_turn_forwarding_on_leaves_nothing_behind(lab, server):
    server.run("mount --bind -o ro /proc/sys /proc/sys")
    lab.write("gateway.conf", "secret key\n")
    server.start("vpn gateway.conf").wait_ready()
    lab.write("gateway.conf", "secret key\nnat\n")
    assert "--sysctl net.ipv4.ip_forward=1" in server.run("vpn reload", check=False).stderr
    assert "vpn-nat" not in server.state()["firewall"]


def test_interfaces_that_forwarded_by_themselves_go_on_doing_so(lab, server):
    left, right = lab.behind(server, "left", 1), lab.behind(server, "right", 2)
    server.sysctl("net.ipv4.ip_forward", 0)
    server.run("sysctl -w net.ipv4.conf.eth1.forwarding=1 net.ipv4.conf.eth2.forwarding=1")
    assert ping(left, "172.16.2.2")
    for port in (1194, 1195):
        server.start(f"vpn --secret key --nat --port {port} --server 10.{port % 10}.0.0 255.255.255.0").wait_ready()
        assert ping(right, "172.16.1.2")
