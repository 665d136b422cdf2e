"""The three commands, with real clients."""

import shutil
from pathlib import Path

import pytest

from harness import SERVER_IP, SERVER_IP6, Pinger, transfer, wait_for_ping
from harness.peers import start_openvpn3
from harness.world import look_up


def provision(server, flags, *names):
    server.run(f"vpn init site {flags}")
    for name in names:
        server.run(f"vpn client add {name} --dir site >{name}.ovpn")


@pytest.mark.parametrize("server_program, client_program, flags", [
    ("vpn", "openvpn", f"--host {SERVER_IP}"),
    ("vpn", "vpn", f"--host {SERVER_IP6} --proto tcp --port 443"),
    ("openvpn", "vpn", f"--host {SERVER_IP}")])
def test_a_profile_and_a_server_configuration_work_unchanged(server, client, server_program, client_program, flags):
    provision(server, flags, "alice")
    config = "--config site/server.conf" if server_program == "vpn" else "--cd site --config server.conf"
    server.start(f"{server_program} {config}").wait_ready()
    client.start(f"{client_program} --config alice.ovpn").wait_ready()
    transfer(client, server, "10.8.0.1")


def test_a_full_tunnel_takes_a_stock_client_to_a_third_host(lab, server, client):
    web = lab.host("web")
    lab.link(server, "198.51.100.1/24", web, "198.51.100.2/24")
    client.run(f"ip route add default via {SERVER_IP}")
    provision(server, f"--host {SERVER_IP} --full-tunnel", "alice")
    server.start("vpn --config site/server.conf").wait_ready()
    client.start("openvpn --config alice.ovpn").wait_ready()
    assert transfer(client, web, "198.51.100.2") == "198.51.100.1"


def test_revoking_drops_that_client_and_renewing_the_server_drops_nobody(lab, server, client):
    other = lab.behind(server, "other", 1)
    provision(server, f"--host {SERVER_IP}", "alice", "bob")
    daemon = server.start("vpn --config site/server.conf").wait_ready()
    client.start("openvpn --config alice.ovpn").wait_ready()
    bob = other.start("vpn bob.ovpn").wait_ready()
    wait_for_ping(other, "10.8.0.1")
    with Pinger(other, "10.8.0.1") as pinger:
        server.run("vpn client revoke alice --dir site")
        daemon.wait_for_log("alice.*revoked")
        assert "alice" not in server.run("vpn status").stdout
        server.run("vpn server renew --dir site --days 20 && vpn reload")
        daemon.wait_for_log("certificate .* expires on")
    assert pinger.lost == 0
    bob.stop()
    other.start("vpn bob.ovpn").wait_ready()


@pytest.mark.parametrize("flags", ["", "--chroot empty"])
def test_a_copy_in_a_private_folder_serves_its_own_groups_and_crl(lab, server, client, flags):
    provision(server, f"--host {SERVER_IP}")
    server.run("mkdir -m 700 empty private && cp -a site private/copy")
    lab.write("private/copy/groups/staff", 'push "route 10.1.0.0 255.255.0.0"\n', 0o600)
    lab.write("private/copy/groups/gone", "disable\n", 0o600)
    server.run("cd private/copy && vpn client add alice --group staff --days 7 >../../alice.ovpn")
    daemon = server.start(f"vpn --config private/copy/server.conf --writepid pid {flags}").wait_ready()
    laptop = client.start("openvpn --config alice.ovpn --connect-retry 1").wait_ready()
    assert "10.1.0.0/16" in client.run("ip route").stdout and (lab.dir / "pid").exists()
    daemon.wait_for_log("alice.*certificate expires on")

    server.run("mv private/copy/groups/staff .")
    assert "groups/staff" in server.run("vpn reload", check=False).stderr
    server.run("vpn client set alice --group gone --dir private/copy && vpn reload")
    assert "alice" not in server.run("vpn status").stdout
    laptop.stop()

    server.run("vpn client set alice --no-group --dir private/copy")
    client.start("vpn alice.ovpn").wait_ready()
    assert "alice" not in server.run("vpn client revoke alice --dir private/copy >/dev/null && vpn status").stdout


def test_an_upgraded_site_serves_its_old_profiles_with_steady_addresses_and_names(lab, server, client):
    shutil.copytree(Path(__file__).parents[2] / "data/site-format-1", lab.dir / "site")
    server.run(f"sed -i s/vpn.example.com/{SERVER_IP}/ site/client.conf")
    server.run("vpn client show alice --dir site >alice.ovpn")
    server.run("vpn server upgrade --dir site && vpn client add bob --dir site >bob.ovpn")
    client.path("/etc/resolv.conf").write_text("nameserver 10.8.0.1\n")
    addresses = {}
    for folder, names in (("site", ["alice", "bob"]), ("moved", ["bob"])):
        daemon = server.start(f"vpn {folder}/server.conf").wait_ready()
        for name in names:
            laptop = client.start(f"openvpn --config {name}.ovpn").wait_ready()
            assert addresses.setdefault(name, client.addresses("tun0")[0]) == client.addresses("tun0")[0]
            assert look_up(client, f"{name}.vpn.internal") == addresses[name].split("/")[0]
            laptop.stop()
        daemon.stop()
        server.run("mv site moved || true")
    assert addresses["alice"] != addresses["bob"]


@pytest.mark.parametrize("lines", ["", "port 443\nproto tcp6", "local 127.0.0.1 1195"])
def test_a_site_is_upgraded_only_once_its_server_has_stopped(lab, server, lines):
    config = shutil.copytree(Path(__file__).parents[2] / "data/site-format-1", lab.dir / "site") / "server.conf"
    text = config.read_text().replace("/etc/vpn", str(lab.dir)).replace("explicit-exit-notify 1", lines)
    config.write_text(text.replace("proto udp\n", ""))
    daemon = server.start("vpn site/server.conf").wait_ready()
    server.run("chown -R 4242 site")
    upgrade = "setpriv --reuid 4242 --regid 4242 --clear-groups vpn server upgrade --dir site"
    assert "stop it first" in server.run(upgrade, check=False).stderr and not (lab.dir / "site/ccd").exists()
    server.run("cp -a site copy && vpn server upgrade --dir copy --force")
    daemon.stop()
    assert "Names are on" in server.run(upgrade).stdout


@pytest.mark.parametrize("links", ["ln -s ../site/server.conf etc/office.conf",
                                   "mv site/server.conf etc && ln -s ../etc/server.conf site/office.conf"])
def test_a_site_is_served_and_reloaded_through_a_link(server, client, links):
    provision(server, f"--host {SERVER_IP}", "alice")
    server.run("cd site && echo allow 10.8.0.1 >groups/staff && vpn client set alice --group staff")
    server.run(f"mkdir etc empty && {links}")
    server.start("vpn --config */office.conf --chroot empty").wait_ready()
    client.start("vpn alice.ovpn").wait_ready()
    assert "alice" in server.run("vpn status office").stdout
    assert "alice" not in server.run("echo disable >site/groups/staff && vpn reload && vpn status").stdout


@pytest.mark.parametrize("nat", [True, False])
def test_a_branch_is_added_to_a_running_server_and_revoked(lab, server, client, nat):
    office, laptop = lab.behind(server, "office", 1), lab.host("laptop")
    shop = lab.behind(client, "shop", 2)
    lab.link(server, "198.51.100.1/24", laptop, "198.51.100.2/24")
    laptop.run(f"ip route add {SERVER_IP} via 198.51.100.1")
    if nat:
        server.run("sysctl net.ipv4.ip_forward=0 net.ipv6.conf.all.forwarding=0")
    provision(server, f"--host {SERVER_IP} --network fd00:8::/64 --route 172.16.1.0/24 --route fd00:16:1::/64"
              + " --nat" * nat, "alice")
    server.start("vpn site/server.conf").wait_ready()
    added = server.run("vpn client add paris --subnet 172.16.2.0/24 --subnet fd00:16:2::/64 --dir site >paris.ovpn")
    assert "vpn reload" in added.stderr and "ip_forward=1" in added.stderr
    assert ("client-to-client" in added.stderr) != nat
    server.run("vpn reload")
    client.start("openvpn --config paris.ovpn").wait_ready()
    laptop.start("openvpn --config alice.ovpn").wait_ready()
    for source, target, address in ((laptop, shop, "172.16.2.2"), (laptop, shop, "fd00:16:2::2"),
                                    (shop, office, "172.16.1.2"), (shop, office, "fd00:16:1::2")):
        wait_for_ping(source, address)
        transfer(source, target, address, size=1 << 16)

    assert "172.16.2.0/24" in server.run("ip route show table all").stdout
    assert "vpn reload" in server.run("vpn client revoke paris --dir site").stdout
    assert "172.16.2.0/24" not in server.run("vpn reload && ip route show table all").stdout


@pytest.mark.parametrize("program, is_blocked", [("openvpn", False), ("openvpn", True), ("openvpn3", True),
                                                 ("vpn", True)])
def test_a_profile_tries_udp_and_falls_back_to_tcp(server, client, program, is_blocked):
    provision(server, f"--host {SERVER_IP} --tcp-port 443", "alice")
    server.start("vpn site/server.conf").wait_ready()
    if is_blocked:
        server.drop_incoming("udp dport 1194")
    if program == "openvpn3":
        start_openvpn3(client, "alice.ovpn")
    else:
        client.start(f"{program} --config alice.ovpn")
    wait_for_ping(client, "10.8.0.1", timeout=55)  # less than OpenVPN would wait by itself
    assert bool(server.run("ss -Htn state established sport = :443").stdout) == is_blocked
