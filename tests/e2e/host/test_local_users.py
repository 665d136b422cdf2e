"""Other users of the machine can neither steer nor stop a tunnel."""

import pytest

from harness import SERVER_IP
from harness.world import kill_with_helper

AS_NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups"


@pytest.fixture
def host(lab):
    lab.write("victim", "precious\n", 0o600)
    yield lab.host("machine")
    assert (lab.dir / "victim").read_text() == "precious\n"


def leave_journal_aimed_at_victim(lab, host):
    """Kills a gateway, and swaps a path in what it left for one of the same length."""
    kill_with_helper(host, host.start("vpn --secret key --nat").wait_ready())
    journal = next(host.runtime_dir.glob("*/*.undo"))
    setting = b"/proc/sys/net/ipv4/ip_forward"
    assert setting in journal.read_bytes()
    host.run(f"ln -s {lab.dir}/victim /run/victim")
    journal.write_bytes(journal.read_bytes().replace(setting, b"/run/victim".rjust(len(setting), b"/")))
    return journal


def test_a_journal_names_only_what_a_tunnel_can_change(lab, host):
    journal = leave_journal_aimed_at_victim(lab, host)
    host.run("vpn down", check=False)
    assert not journal.exists() and "vpn-nat" not in host.state()["firewall"]


@pytest.mark.parametrize("spoil", ["chown nobody $VPN_RUNTIME_DIR", "chown nobody $VPN_RUNTIME_DIR/*",
                                   "chmod 1777 $VPN_RUNTIME_DIR/*"])
def test_a_folder_that_another_user_can_fill_is_not_read(lab, host, spoil):
    journal = leave_journal_aimed_at_victim(lab, host)
    host.run(spoil)
    for command in ("vpn down", "vpn status", "vpn --secret key"):
        refused = host.run(command, check=False)
        assert refused.status == 1 and "not a folder that only this user controls" in refused.stderr
    assert journal.exists()


@pytest.mark.parametrize("flags, can_stop", [("", False), ("--user nobody", True)])
def test_nobody_cannot_stop_a_tunnel_unless_it_is_asked_to_run_as_nobody(host, flags, can_stop):
    tunnel = host.start(f"vpn --secret key {flags}").wait_ready()
    assert (host.run(f"{AS_NOBODY} sh -c 'kill -0 {tunnel.pid}'", check=False).status == 0) == can_stop


@pytest.mark.parametrize("path", ["logs/file", "logs/folder/victim"])
@pytest.mark.parametrize("flag", ["--log", "--log-append", "--writepid"])
def test_output_follows_no_link_of_another_user(host, flag, path):
    host.run(f"mkdir -m 777 logs && {AS_NOBODY} ln -s ../victim logs/file && {AS_NOBODY} ln -s .. logs/folder")
    refused = host.run(f"vpn --secret key {flag} {path}", check=False)
    assert refused.status == 1 and "symbolic link of another user" in refused.stderr


def test_a_site_closes_its_folder_and_follows_no_link_of_another_user(lab, host):
    host.run(f"mkdir -m 777 site && mkdir elsewhere && vpn init site --host {SERVER_IP}")
    assert (lab.dir / "site").stat().st_mode & 0o7777 == 0o711
    host.run("ln -s ../elsewhere site/clients && chown -h nobody site/clients")
    refused = host.run("vpn client add alice --dir site", check=False)
    assert refused.status == 1 and "symbolic link of another user" in refused.stderr
    assert not list((lab.dir / "elsewhere").iterdir())


def test_a_key_that_others_can_read_is_warned_of(host):
    assert "chmod" not in host.run("vpn --check --secret key").stderr
    host.run("chmod 644 key")
    assert "/key'; run chmod 600" in host.run("vpn --check --secret key").stderr
    assert "/key'; run chmod 600" in host.start("vpn --secret key").wait_ready().log


def test_a_command_in_a_tunnel_sees_no_system_bus(server, client):
    server.start("vpn --secret key").wait_ready()
    client.run("mkdir /run/dbus && touch /run/dbus/system_bus_socket")
    assert client.run(f"vpn exec --remote {SERVER_IP} --secret key -- ls /run/dbus").stdout == ""
    assert client.path("/run/dbus/system_bus_socket").exists()
