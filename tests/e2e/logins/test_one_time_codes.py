"""`vpn client add --totp`, with oathtool as the authenticator and real clients on a terminal."""

import contextlib
import re
from pathlib import Path

import pytest

from harness import READY, SERVER_IP, Capture, Pinger, peers, wait_for_ping, wait_until
from harness.operating import tunnels
from harness.tunnel import key_changes
from logins.test_prompts import Console

OPENVPN3 = f"{Path(peers.__file__).with_name('openvpn3.sh')} {peers.TRIXIE}"


def enrol(server, command="add alice --totp"):
    """Returns the secret that the command shows."""
    shown = server.run(f"vpn client {command} --dir site >/dev/null && vpn client show alice --dir site >alice.ovpn")
    address = rf"^otpauth://totp/{SERVER_IP}:alice\?secret=([A-Z2-7]{{32}})&issuer={SERVER_IP}$"
    assert "\x1b" not in shown.stderr
    return re.search(address, shown.stderr, re.MULTILINE)[1]


def code_of(host, secret, steps_ahead=0):
    return host.run(f"oathtool --totp --base32 {secret} --now @$(($(date +%s) + 30 * {steps_ahead}))").stdout.strip()


@pytest.fixture
def secret(server):
    server.run(f"vpn init site --host {SERVER_IP}")
    return enrol(server)


@pytest.fixture
def log_in(lab, client):
    """What a stock client is told. It has left again by then."""

    def attempt(password, profile="alice.ovpn"):
        lab.write("login", f"me\n{password}\n", 0o600)
        process = client.start(f"openvpn --config {profile} --auth-user-pass login")
        outcome = process.wait_for_log(f"{READY}|(AUTH_FAILED.*)\n")
        process.kill()
        return outcome[1] or READY

    return attempt


@pytest.mark.parametrize("program", ["openvpn --reneg-sec 2 --config", "openvpn-2.7 --config", "vpn", OPENVPN3],
                         ids=["2.6", "2.7", "vpn", "3"])
def test_an_app_asks_for_the_code_once(server, client, secret, program):
    gateway = server.start("vpn --config site/server.conf --verb 9").wait_ready()
    with contextlib.closing(Console(client, f"{program} alice.ovpn")) as console:
        console.answer("name:", "anybody").expect("Password:")
        code = code_of(server, secret)
        console.answer("", code)
        gateway.wait_for_log("connected as")
        wait_for_ping(client, "10.8.0.1")
        if "reneg-sec" in program:
            with Capture(client) as outside, Pinger(client, "10.8.0.1"):
                wait_until(lambda: key_changes(outside) >= 2, "two rekeys")
        server.run("vpn kick alice")
        gateway.wait_for_log("connected as", 2)
    assert "AUTH_FAILED" not in gateway.log
    assert secret not in gateway.log and not re.search(rf"\b{code}\b", gateway.log)


def test_a_code_works_once_also_across_a_restart_and_guesses_are_limited(server, client, secret, log_in):
    server.run("vpn client add bob --dir site >bob.ovpn")
    gateway = server.start("vpn --config site/server.conf --user nobody").wait_ready()
    client.start("openvpn --config bob.ovpn").wait_ready().kill()
    code = code_of(server, secret, 1)
    assert log_in(code) == READY
    gateway.stop()
    assert "warning" not in server.run("vpn --check site/server.conf").output
    server.start("vpn --config site/server.conf").wait_ready()
    assert "used up" in log_in(code)
    refusals = [log_in(code_of(server, secret, 100)) for _ in range(5)]
    assert "is wrong" in refusals[3] and "wait 30 s" in refusals[4]
    assert tunnels(server)[0]["failed_logins"] == 6


def test_a_new_secret_replaces_the_old_and_a_lost_folder_lets_nobody_in(lab, server, secret, log_in):
    gateway = server.start("vpn --config site/server.conf").wait_ready()
    second = enrol(server, "set alice --totp")
    assert "is wrong" in log_in(code_of(server, secret))
    assert log_in(code_of(server, second)) == READY
    (lab.dir / "site/ccd").rename(lab.dir / "elsewhere")
    assert "TEMP" in log_in("no code")
    assert "site/ccd" in gateway.log


def test_a_client_stays_enrolled_until_that_is_undone(lab, server, secret):
    def asks(command):
        profile = server.run(f"vpn client {command} alice --dir site")
        assert secret not in profile.output
        return "\nauth-user-pass\n" in profile.stdout

    file = lab.dir / "site/ccd/alice"
    assert asks("show") and asks("renew") and secret in file.read_text()
    server.run("vpn client revoke alice --dir site")
    assert enrol(server, "add alice") in file.read_text() and secret not in file.read_text()
    assert file.stat().st_mode & 0o777 == 0o600
    server.run("vpn client set alice --no-totp --dir site")
    assert not asks("show") and not file.exists()

    file.write_text(f"totp {secret}\n")
    assert asks("show")
    refused = server.run("vpn client set alice --totp --dir site", check=False)
    assert refused.status == 2 and "line of your own" in refused.stderr and file.read_text() == f"totp {secret}\n"


def test_check_warns_of_a_secret_that_others_can_read(lab, server, secret):
    lab.write("site/ccd/bob", "config ccd/alice\n", 0o644)
    assert "warning" not in server.run("cd site && vpn --check server.conf").output
    (lab.dir / "site/ccd/alice").chmod(0o644)
    shown = server.run("cd site && vpn --check server.conf").output
    assert re.findall(r"other users can read '.*/(\w+)'", shown) == ["alice"] and secret not in shown


def test_a_terminal_gets_a_qr_code(server):
    server.run("vpn init site --host 2001:db8::1")
    with contextlib.closing(Console(server, "vpn client add alice --totp --dir site >alice.ovpn")) as console:
        console.expect("otpauth://totp/VPN:alice?secret=")
    rows = re.findall("\x1b\\[38;5;16;48;5;231m(.*)\x1b\\[0m", console.screen)
    assert {len(row) for row in rows} == {2 * len(rows) - 1}
    assert rows[2].startswith("    █▀▀▀▀▀█ ") and rows[2].endswith(" █▀▀▀▀▀█    ")
