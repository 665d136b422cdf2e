"""--nat makes a server a gateway."""

from harness import SERVER_IP, wait_for_ping, wait_until
from host.world import SERVER_IP6, WEB_IP, WEB_IP6, kill_and_await_helper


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
