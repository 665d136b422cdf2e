"""Pushed DNS, through each back end."""

import shutil

import pytest

from harness import SERVER_IP, Capture, wait_until
from host.resolvers import BACK_ENDS, DNS, HOME, HOME_ANSWER, TUNNEL_ANSWER, serve_with_dns, use_back_end, use_resolved
from host.world import CLIENT, FULL, ROUTER_IP, in_clear, kill_and_await_helper, kill_with_helper, look_up, start_dns


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_names_resolve_in_the_tunnel_until_it_stops_or_is_killed(world, back_end):
    laptop = world.laptop
    use_back_end(laptop, back_end)
    serve_with_dns(world, FULL, DNS, "dhcp-option DOMAIN corp.example")
    assert look_up(laptop, "www.example") == HOME_ANSWER
    before = laptop.state()

    for end in (lambda tunnel: tunnel.stop(), lambda tunnel: kill_and_await_helper(laptop, tunnel)):
        tunnel = world.connect()
        assert f"DNS set to 10.8.0.1 through {BACK_ENDS[back_end]}\n" in tunnel.log
        with Capture(laptop) as capture:
            assert look_up(laptop, "www.example") == TUNNEL_ANSWER
        assert not in_clear(capture)
        wait_until(lambda: "search corp.example" in laptop.state()["dns"], "the search domain")
        end(tunnel)
        wait_until(lambda: laptop.state() == before, "the host to be as it was")
        assert look_up(laptop, "www.example") == HOME_ANSWER


def test_resolved_splits_by_domain(world):
    use_resolved(world.laptop)
    serve_with_dns(world, "dns server 1 address 10.8.0.1", "dns server 1 resolve-domains corp.example")
    world.connect()
    assert look_up(world.laptop, "wiki.corp.example") == TUNNEL_ANSWER
    assert look_up(world.laptop, "www.example") == HOME_ANSWER


def test_a_rewritten_file_is_taken_over_again_and_left_as_its_writer_wanted(world):
    world.serve(DNS)
    tunnel = world.connect()
    resolv_conf = world.laptop.path("/etc/resolv.conf")
    world.laptop.run("cat >/etc/resolv.new && mv /etc/resolv.new /etc/resolv.conf", stdin=HOME)
    wait_until(lambda: "\nnameserver 10.8.0.1\n" in resolv_conf.read_text(), "the tunnel's server to come back")
    assert f"\n{HOME}" not in resolv_conf.read_text()
    tunnel.stop()
    assert resolv_conf.read_text() == HOME


def test_the_file_is_repaired_even_when_a_reboot_has_emptied_run(world):
    use_back_end(world.laptop, "file")
    world.serve(DNS)
    kill_with_helper(world.laptop, world.connect())
    shutil.rmtree(world.laptop.runtime_dir)
    assert world.laptop.path("/etc/resolv.conf").read_text() != HOME
    world.connect("--route-nopull")
    assert world.laptop.path("/etc/resolv.conf").read_text() == HOME


def test_debians_script_is_not_trusted_with_dns_where_resolvconf_is_missing(world):
    world.serve(FULL, DNS)
    world.connect("--script-security 2 --up /etc/openvpn/update-resolv-conf")
    sets_nothing = world.laptop.run("test -x /sbin/resolvconf", check=False).status != 0
    assert ("nameserver 10.8.0.1" in world.laptop.path("/etc/resolv.conf").read_text()) == sets_nothing


def test_a_client_in_a_chroot_finds_its_server_by_name(world):
    world.serve()
    start_dns(world.router, ROUTER_IP, SERVER_IP)
    world.laptop.path("/etc/resolv.conf").write_text(HOME)
    world.laptop.run(f"mkdir jail && vpn {CLIENT.replace(SERVER_IP, 'vpn.example')} --chroot jail --wait && vpn down")


@pytest.mark.parametrize("absence", ["rm /etc/resolv.conf", "ln -sf ../run/nothing /etc/resolv.conf"])
def test_a_resolv_conf_that_was_not_there_is_not_left_behind(world, absence):
    serve_with_dns(world, DNS)
    world.laptop.run(absence)
    before = world.laptop.run("ls /etc /run").stdout.replace("vpn\n", "")
    tunnel = world.connect()
    assert look_up(world.laptop, "intranet.test") == TUNNEL_ANSWER
    assert tunnel.stop() == 0
    assert world.laptop.run("ls /etc /run").stdout.replace("vpn\n", "") == before
