"""--kill-switch lets nothing out except through the tunnel."""

import signal
import socket

from harness import CLIENT_TLS, READY, SERVER_IP, Capture, ping, wait_for_ping, wait_until
from harness.world import (CLIENT, FULL, LAPTOP_IP, ROUTER_IP, WEB_IP, WEB_IP6, in_clear, kill_and_await_helper,
                           kill_with_helper, start_dns)


def try_to_leak(world):
    for address in (WEB_IP, WEB_IP6, ROUTER_IP, SERVER_IP):
        ping(world.laptop, address, timeout=0.05)
    with world.laptop.open_socket() as bound:  # routing cannot stop this one
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"eth0")
        bound.connect_ex((WEB_IP, 9))
        try:
            bound.send(b"secret")
        except OSError:
            pass


def test_it_holds_while_reconnecting_and_a_clean_stop_lifts_it(world):
    laptop = world.laptop
    guest = world.lab.behind(laptop, "guest", 1)
    server = world.serve(FULL)
    before = laptop.state()
    with Capture(laptop) as unguarded:
        try_to_leak(world)
        ping(guest, ROUTER_IP, timeout=0.05)
    assert {packet.source for packet in in_clear(unguarded)} >= {LAPTOP_IP, "172.16.1.2"}

    tunnel = world.connect("--kill-switch")
    with Capture(laptop) as capture:
        assert world.seen_as() == SERVER_IP
        try_to_leak(world)
        server.signal(signal.SIGSTOP)
        tunnel.signal(signal.SIGHUP)
        while "tun0" in laptop.run("ip link").stdout:
            try_to_leak(world)
        try_to_leak(world)
        ping(guest, ROUTER_IP, timeout=0.05)
        server.signal(signal.SIGCONT)
        tunnel.wait_ready(2)
        assert world.seen_as() == SERVER_IP
    assert not in_clear(capture)
    assert ping(laptop, "127.0.0.1")

    assert tunnel.stop() == 0
    assert laptop.state() == before


def test_it_comes_back_when_the_firewall_is_reloaded(world):
    world.serve(FULL)
    before = world.laptop.state()
    tunnel = world.connect("--kill-switch")

    def rules():
        return sorted(world.laptop.run("nft list ruleset").stdout.splitlines())

    guarded = rules()
    assert {"table inet vpn-guard-11940 {", "table inet vpn-kill-switch-default {"} < set(guarded)
    for _ in range(2):
        world.laptop.run("nft flush ruleset")
        wait_until(lambda: rules() == guarded, "both tables")
    with Capture(world.laptop) as capture:
        try_to_leak(world)
    assert not in_clear(capture)
    assert tunnel.stop() == 0 and world.laptop.state() == before


def test_a_reload_without_it_lifts_it_for_good(world):
    world.serve()
    world.lab.write("work.ovpn", "kill-switch\n")
    tunnel = world.laptop.start(f"vpn work.ovpn {CLIENT}").wait_ready()
    world.lab.write("work.ovpn", "verb 3\n")
    world.laptop.run("vpn reload")
    tunnel.wait_ready(2)
    assert world.seen_as() == LAPTOP_IP


def test_it_holds_after_a_crash_until_vpn_down(world):
    world.serve(FULL)
    before = world.laptop.state()
    tunnel = world.connect("--kill-switch --name my_work")
    with Capture(world.laptop) as capture:
        kill_and_await_helper(world.laptop, tunnel)
        try_to_leak(world)
    assert not in_clear(capture)

    world.laptop.run("vpn down my_work")
    assert world.laptop.state() == before
    assert world.seen_as() == LAPTOP_IP


def test_a_start_after_a_crash_finds_the_server_without_dns(world):
    world.serve(FULL)
    start_dns(world.router, ROUTER_IP, SERVER_IP)
    world.laptop.path("/etc/resolv.conf").write_text(f"nameserver {ROUTER_IP}\n")
    before = world.laptop.state()
    command = f"vpn {CLIENT.replace(SERVER_IP, 'vpn.example')} --kill-switch"
    kill_with_helper(world.laptop, world.laptop.start(command).wait_ready())

    with Capture(world.laptop) as capture:
        tunnel = world.laptop.start(command).wait_ready()
        wait_for_ping(world.laptop, WEB_IP)
    assert not in_clear(capture)
    tunnel.stop()
    assert world.laptop.state() == before


def test_a_reload_to_another_name_resolves_it_while_it_still_can(world):
    world.serve(FULL, "dhcp-option DNS 10.8.0.1")
    start_dns(world.server, "10.8.0.1", SERVER_IP)
    world.lab.write("work.ovpn", f"remote {SERVER_IP}\n")
    tunnel = world.laptop.start(f"vpn work.ovpn --client {CLIENT_TLS} --kill-switch").wait_ready()
    world.lab.write("work.ovpn", "remote other.example\n")
    world.laptop.run("vpn reload")
    tunnel.wait_for_log(READY, 2)


def test_a_start_behind_a_switch_that_a_crash_left_says_so(world):
    world.serve(FULL)
    kill_with_helper(world.laptop, world.connect("--kill-switch"))
    world.laptop.start(f"vpn {CLIENT}").wait_for_log("another run's kill switch is on")


def test_a_second_tunnel_of_the_same_name_cannot_touch_the_switch(world):
    world.serve()
    first = world.connect("--kill-switch")
    guarded = world.laptop.state()
    result = world.laptop.run(f"vpn {CLIENT} --kill-switch", check=False)
    assert result.status == 1 and "another --name" in result.stderr
    assert world.laptop.state() == guarded and "deleted the nftables table" not in first.log
