"""Pushed DNS, through each back end."""

import os
import shutil
import time

import pytest

from harness import SERVER_IP, Capture, wait_until
from harness.world import CLIENT, FULL, ROUTER_IP, in_clear, kill_and_await_helper, kill_with_helper, look_up, start_dns
from host.resolvers import BACK_ENDS, DNS, HOME, HOME_ANSWER, TUNNEL_ANSWER, serve_with_dns, use_back_end, use_resolved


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


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_the_hosts_own_server_is_found_behind_a_running_tunnel(world, back_end):
    use_back_end(world.laptop, back_end)
    world.serve(DNS)
    world.connect()
    seen = world.laptop.run(f"vpn exec {CLIENT} --route-nopull -- cat /etc/resolv.conf").stdout
    assert HOME in seen.splitlines(keepends=True)
    assert ("10.8.0.1" in seen) == (back_end == "resolved")


def link_setting(host, name, link="tun0"):
    return host.run(f"resolvectl {name} {link}").stdout.partition(":")[2].split()


def test_resolved_follows_the_domains_that_other_links_claim(world):
    laptop = world.laptop
    use_resolved(laptop, f"DNS={ROUTER_IP}\nDomains=~global.example\n")
    laptop.run("resolvectl domain eth0 home.example '~.' && ip link add idle type veth && "
               "resolvectl domain idle no-server.example")
    _, lan_dns = serve_with_dns(world, DNS)
    tunnel = world.connect()
    assert set(link_setting(laptop, "domain")) == {"~.", "home.example", "~global.example"}
    assert [look_up(laptop, name) for name in ("www.example", "nas.home.example", "nas")] == [TUNNEL_ANSWER] * 3
    assert "query" not in lan_dns.log
    with laptop.open_socket() as other_program:
        other_program.sendto(b"\0\1\1\0\0\1\0\0\0\0\0\0\3own\0\0\1\0\1", (ROUTER_IP, 53))
    lan_dns.wait_for_log("own from")

    # Enough for resolvectl to wrap its lines, and for two such lists to be more than a link may have.
    for prefix in ("~a", "~b"):
        laptop.run(f"resolvectl domain eth0 '' && resolvectl domain eth0 $(seq -f '{prefix}%g.example' 255)")
        wait_until(lambda: f"{prefix}100.example" in link_setting(laptop, "domain"), "the new domains")
    assert len(link_setting(laptop, "domain")) == 128
    assert "home.example" not in link_setting(laptop, "domain")

    laptop.run("resolvectl domain eth0 ''")
    wait_until(lambda: set(link_setting(laptop, "domain")) == {"~.", "~global.example"}, "the domains to go")
    assert look_up(laptop, "nas.home.example") == TUNNEL_ANSWER
    assert "nas.home.example" not in lan_dns.log
    assert "also sends" not in tunnel.log


def test_names_that_the_lan_claims_resolve_at_once_on_a_full_tunnel(world):
    laptop = world.laptop
    use_resolved(laptop)
    laptop.run("resolvectl domain eth0 home.example '~.'")
    _, lan_dns = serve_with_dns(world, FULL, DNS, "dhcp-option DOMAIN-ROUTE corp.example")
    world.connect()
    started = time.monotonic()
    assert [look_up(laptop, name) for name in ("www.example", "nas.home.example", "nas")] == [TUNNEL_ANSWER] * 3
    assert TUNNEL_ANSWER in laptop.run("resolvectl query printer").stdout
    assert time.monotonic() - started < 4, "a query waited for the LAN's server"
    assert "query" not in lan_dns.log


def test_a_split_tunnel_contests_only_its_own_domains_and_not_another_tunnels(world):
    laptop = world.laptop
    use_resolved(laptop)
    laptop.run("resolvectl domain eth0 '~.' home.example notcorp.example")
    _, lan_dns = serve_with_dns(world, DNS)
    split = world.connect("--dhcp-option DOMAIN-ROUTE corp.example")
    assert look_up(laptop, "wiki.corp.example") == TUNNEL_ANSWER
    assert "wiki.corp.example" not in lan_dns.log and "also sends" not in split.log

    world.connect("--name second")
    assert set(link_setting(laptop, "domain", "tun1")) == {"~.", "home.example", "notcorp.example"}

    laptop.run("resolvectl domain eth0 '~wiki.CORP.example'")
    split.wait_for_log("also sends names under ~wiki.CORP.example .* resolvectl domain eth0 ''")
    assert set(link_setting(laptop, "domain")) == {"~corp.example", "~wiki.CORP.example"}


def test_resolveds_uplink_file_names_only_the_tunnels_server(world):
    laptop = world.laptop
    use_resolved(laptop)
    laptop.run("ln -sf ../run/systemd/resolve/resolv.conf /etc/resolv.conf")
    _, lan_dns = serve_with_dns(world, DNS)
    before = laptop.state()

    def servers():
        return laptop.run("sed -n 's/^nameserver //p' /etc/resolv.conf").stdout.split()

    tunnel = world.connect()
    assert servers() == ["10.8.0.1"]
    laptop.run(f"resolvectl dns eth0 {ROUTER_IP} 192.168.1.53")
    wait_until(lambda: servers() == ["10.8.0.1"], "the file to be taken over again")
    laptop.run(f"resolvectl dns eth0 {ROUTER_IP}")
    wait_until(lambda: servers() == ["10.8.0.1"], "the file to be taken over again")
    assert look_up(laptop, "www.example") == TUNNEL_ANSWER
    assert TUNNEL_ANSWER in laptop.run("resolvectl query www.example").stdout
    assert "www.example" not in lan_dns.log
    tunnel.stop()
    wait_until(lambda: laptop.state() == before, "the host to be as it was")

    tunnel = world.connect("--dhcp-option DOMAIN-ROUTE corp.example")
    assert "link it to /run/systemd/resolve/stub-resolv.conf" in tunnel.log
    assert servers() == ["10.8.0.1", ROUTER_IP]
    kill_and_await_helper(laptop, tunnel)
    wait_until(lambda: laptop.state() == before, "the host to be as it was")


def test_resolved_asks_of_a_server_what_its_entry_demands_and_not_what_the_host_does(world):
    laptop = world.laptop
    use_resolved(laptop, "DNSOverTLS=yes\nDNSSEC=yes\n")
    serve_with_dns(world, DNS)
    tunnel = world.connect()
    assert look_up(laptop, "www.example") == TUNNEL_ANSWER
    tunnel.stop()

    entries = ["1 address 10.8.0.7", "1 transport DoH", "2 address 10.8.0.8", "2 transport DoT", "2 sni a/b",
               "3 address 10.8.0.1 10.8.0.9:8853", "3 transport DoT", "3 sni ns.example", "3 dnssec optional"]
    world.connect(" ".join(f"--dns server {entry}" for entry in entries))
    assert link_setting(laptop, "dns") == ["10.8.0.1#ns.example", "10.8.0.9:8853#ns.example"]
    assert link_setting(laptop, "dnsovertls") + link_setting(laptop, "dnssec") == ["yes", "allow-downgrade"]


@pytest.mark.parametrize("back_end", ["file", "openresolv"])
def test_a_server_that_the_back_end_cannot_use_gives_way_to_the_next(world, back_end):
    use_back_end(world.laptop, back_end)
    serve_with_dns(world, "dns server 1 address 10.8.0.7:5353", "dns server 2 address 10.8.0.8",
                   "dns server 2 dnssec yes", "dns server 3 address 10.8.0.9", "dns server 3 transport DoT",
                   "dns server 4 address 10.8.0.6:5353 10.8.0.1", "dns server 4 dnssec optional")
    tunnel = world.connect()
    assert "DNS set to 10.8.0.1 through" in tunnel.log and tunnel.count_in_log("is skipped") == 3
    assert look_up(world.laptop, "www.example") == TUNNEL_ANSWER
    tunnel.stop()

    tunnel = world.connect("--pull-filter ignore 'dns server 4'")
    assert "10.8.0.8 is asked in plain DNS" in tunnel.log and "DNS set to 10.8.0.8 through" in tunnel.log
    tunnel.stop()

    tunnel = world.connect("--pull-filter accept 'dns server 1' --pull-filter ignore dns")
    assert "none of the DNS servers can be used" in tunnel.log
    assert look_up(world.laptop, "www.example") == HOME_ANSWER


def test_a_full_disk_leaves_a_bind_mounted_file_whole(world):
    laptop = world.laptop
    world.serve(DNS)
    original = HOME.rjust(os.sysconf("SC_PAGESIZE"), "\n")
    laptop.run("mkdir /run/disk && mount -t tmpfs -o nr_blocks=2 tmpfs /run/disk && cat >/run/disk/resolv.conf && "
               "mount --bind /run/disk/resolv.conf /etc/resolv.conf", stdin=original)
    tunnel = world.connect()
    assert "\nnameserver 10.8.0.1\n" in laptop.run("cat /run/disk/resolv.conf").stdout
    tunnel.stop()

    laptop.run("echo >/run/disk/ballast")
    assert "no space left on device" in world.connect().log
    assert laptop.run("cat /etc/resolv.conf").stdout == original


def test_displacing_dockers_server_is_said_along_with_the_way_to_keep_it(world):
    laptop = world.laptop
    laptop.path("/etc/resolv.conf").write_text("nameserver 127.0.0.11\noptions ndots:0\n")
    start_dns(laptop, "127.0.0.11", HOME_ANSWER)
    serve_with_dns(world, DNS)
    for flags, answer, remarks in (("", TUNNEL_ANSWER, 1), ("--dns-updown disable", HOME_ANSWER, 0)):
        tunnel = world.connect(flags)
        assert look_up(laptop, "database") == answer
        assert tunnel.count_in_log("127.0.0.11.*--dns-updown disable") == remarks
        tunnel.stop()
    world.connect("--dhcp-option DOMAIN-ROUTE corp.example")
    assert "\nnameserver 10.8.0.1\nnameserver 127.0.0.11\n" in laptop.path("/etc/resolv.conf").read_text()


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
