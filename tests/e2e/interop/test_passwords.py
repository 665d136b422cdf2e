"""Passwords and tokens."""

import pytest

from harness import READY, Capture, Pinger, wait_until
from harness.tunnel import INNER_IP, POOL, TLS, CERTIFICATES, Flags, key_changes

CHECK = Flags("--script-security 2 --auth-user-pass-verify check.sh via-file", "--auth-user-pass login")


@pytest.fixture(autouse=True)
def logins(lab):
    """Returns what the server's script has been asked about so far."""
    lab.write("login", "alice\ncorrect horse\n", 0o600)
    lab.write("wrong-login", "alice\nbattery staple\n", 0o600)
    lab.script("check.sh", """head -n 1 "$1" >>asked; [ "$(sed -n 2p "$1")" = "correct horse" ]""")
    return lambda: (lab.dir / "asked").read_text().split()


def test_a_password_beside_a_certificate(connect, logins):
    tunnel = connect(TLS + CHECK).check()
    assert logins() == ["alice"]
    assert "correct horse" not in tunnel.server.log + tunnel.client.log


def test_a_password_alone(connect):
    identity = Flags(f"{CERTIFICATES.server} --verify-client-cert none --username-as-common-name",
                     "--ca ca.crt --remote-cert-tls server")
    connect(POOL + identity + CHECK).check()


def test_a_wrong_password_is_refused(connect, we_serve):
    tunnel = connect(TLS + CHECK + Flags(client="--auth-user-pass wrong-login"))
    assert tunnel.client.wait() == (0 if we_serve else 3)
    assert "AUTH_FAILED" in tunnel.client.log and READY not in tunnel.client.log


@pytest.mark.parametrize("stock_program", ["openvpn"])  # 2.7 refuses a rekey in its first minute
@pytest.mark.parametrize("token", ["--auth-gen-token", ""], ids=["token", "no-token"])
def test_a_token_spares_the_password_at_each_rekey(connect, client, logins, token):
    connect(TLS + CHECK + Flags(token, "--reneg-sec 2")).up()
    with Capture(client) as outside, Pinger(client, INNER_IP) as pinger:
        wait_until(lambda: key_changes(outside) >= 2, "two rekeys")
    assert pinger.lost == 0
    assert len(logins()) == 1 if token else len(logins()) >= 3
