"""Pushed DNS, through each back end. The real programs are laid over the laptop's own /usr."""

import shutil
from pathlib import Path

import pytest

from harness import SERVER_IP, Capture, wait_until
from host.world import CLIENT, FULL, ROUTER_IP, in_clear, kill_and_await_helper, kill_with_helper, look_up, start_dns

UNPACKED = Path(__file__).parents[3] / "build/unpacked"
HOME_ANSWER, TUNNEL_ANSWER = "203.0.113.1", "203.0.113.2"
HOME = f"nameserver {ROUTER_IP}\n"
DNS = "dhcp-option DNS 10.8.0.1"


def lay_over(host, package):
    if not (UNPACKED / package).is_dir():
        pytest.skip(f"{package} has not been unpacked: run tests/unpack.sh")
    host.run(f"""set -e
        mkdir /run/.usr /run/.usr-work
        mount -t overlay -o lowerdir=/usr,upperdir=/run/.usr,workdir=/run/.usr-work overlay /usr
        cd {UNPACKED / package}
        cp -r etc usr /
        for folder in lib sbin; do [ ! -d $folder ] || cp -r $folder /usr; done""")


def use_plain_file(host):
    host.path("/etc/resolv.conf").write_text(HOME)


def use_resolvconf(host):
    lay_over(host, "resolvconf")
    host.run("mkdir -p /run/resolvconf/interface && ln -sf ../run/resolvconf/resolv.conf /etc/resolv.conf && "
             "resolvconf --enable-updates && resolvconf -a eth0.dhcp", stdin=HOME)


def use_openresolv(host):
    lay_over(host, "openresolv")
    host.run("rm /etc/resolv.conf && resolvconf -a eth0.dhcp", stdin=HOME)


def use_resolved(host):
    if not shutil.which("dbus-daemon"):
        pytest.skip("systemd-resolved needs dbus-daemon")
    lay_over(host, "systemd-resolved")
    host.run("""set -e
        id systemd-resolve || echo systemd-resolve:x:4243:4243::/:/bin/false >>/etc/passwd
        printf '[Resolve]\\nLLMNR=no\\nMulticastDNS=no\\nFallbackDNS=\\nCache=no\\n' >/etc/systemd/resolved.conf
        [ -s /etc/machine-id ] || echo 0123456789abcdef0123456789abcdef >/etc/machine-id
        mkdir -p /run/dbus /run/systemd
        ln -sf ../run/systemd/resolve/stub-resolv.conf /etc/resolv.conf""")
    host.start("dbus-daemon --system --nofork --nopidfile --print-address").wait_for_log("unix:")
    host.start("/usr/lib/systemd/systemd-resolved", env={"SYSTEMD_LOG_TARGET": "console"})
    wait_until(lambda: host.run(f"resolvectl dns eth0 {ROUTER_IP}", check=False).status == 0, "systemd-resolved")


def serve_with_dns(world, *pushes):
    world.serve(*pushes)
    start_dns(world.server, "10.8.0.1", TUNNEL_ANSWER)
    start_dns(world.router, ROUTER_IP, HOME_ANSWER)


@pytest.mark.parametrize("set_up, back_end", [(use_plain_file, "resolv.conf"), (use_resolvconf, "resolvconf"),
                                              (use_openresolv, "resolvconf"), (use_resolved, "systemd-resolved")])
def test_names_resolve_in_the_tunnel_until_it_stops_or_is_killed(world, set_up, back_end):
    laptop = world.laptop
    set_up(laptop)
    serve_with_dns(world, FULL, DNS, "dhcp-option DOMAIN corp.example")
    assert look_up(laptop, "www.example") == HOME_ANSWER
    before = laptop.state()

    for end in (lambda tunnel: tunnel.stop(), lambda tunnel: kill_and_await_helper(laptop, tunnel)):
        tunnel = world.connect()
        assert f"DNS set to 10.8.0.1 through {back_end}\n" in tunnel.log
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
    use_plain_file(world.laptop)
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
