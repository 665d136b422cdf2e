"""Who is turned away, and what each end is told."""

import re

import pytest

from harness import READY, Capture, client_tls, ping, wait_until
from harness.pki import identities
from harness.tunnel import INNER_IP, POOL, TLS, Flags, Tunnel

PASSWORDS = Flags("--script-security 2 --auth-user-pass-verify check.sh via-file", "--auth-user-pass login")


def posing_as(name):
    return f"--cert {name}.crt --key {name}.key"


def assert_refused(tunnel, end, explanation):
    end.wait_for_log(f"(?i){explanation}")
    assert not ping(tunnel.client_host, INNER_IP, timeout=0.2)
    assert READY not in tunnel.client.log


@pytest.mark.parametrize("flags, explanation", [
    (Flags(client=posing_as("stranger")), r"CN ?= ?stranger.*(trust|issue|signed)"),
    (Flags("--crl-verify crl.pem", posing_as("revoked")), r"CN ?= ?revoked.*revoked"),
    (Flags(client=posing_as("expired")), r"CN ?= ?expired.*2021-03-04"),
    (Flags("--remote-cert-tls client", posing_as("server")), r"CN ?= ?server.*client"),
    (Flags("--verify-x509-name alice name"), r"CN ?= ?client.*alice"),
], ids=["other-ca", "revoked", "expired", "server-certificate", "wrong-name"])
def test_our_server_refuses(server, client, flags, explanation):
    tunnel = Tunnel(server, client, TLS + flags, ("vpn", "openvpn"))
    assert_refused(tunnel, tunnel.server, explanation)


@pytest.mark.parametrize("flags, explanation", [
    (Flags(posing_as("stranger-server")), r"CN ?= ?stranger-server.*(trust|issue|signed)"),
    (Flags(posing_as("revoked-server"), "--crl-verify crl.pem"), r"CN ?= ?revoked-server.*revoked"),
    (Flags(posing_as("expired-server")), r"CN ?= ?expired-server.*2021-03-04"),
    (Flags(posing_as("alice")), r"CN ?= ?alice.*server"),
    (Flags(client="--verify-x509-name gateway name"), r"CN ?= ?server.*gateway"),
    (Flags("--tls-version-max 1.2", "--tls-version-min 1.3"), r"version|handshake"),
], ids=["other-ca", "revoked", "expired", "client-certificate", "wrong-name", "old-tls"])
def test_our_client_refuses(server, client, flags, explanation):
    tunnel = Tunnel(server, client, TLS + flags, ("openvpn", "vpn"))
    assert_refused(tunnel, tunnel.client, explanation)


def test_the_same_checks_pass_the_right_certificates(server, client):
    Tunnel(server, client, TLS + Flags("--crl-verify crl.pem --remote-cert-tls client --verify-x509-name client name",
                                       "--crl-verify crl.pem --verify-x509-name server name")).check()


def test_a_client_without_a_certificate_is_refused(lab, server, client):
    lab.write("login", "alice\nsecret\n", 0o600)
    flags = Flags(TLS.server, f"{POOL.client} --ca ca.crt --remote-cert-tls server --auth-user-pass login")
    tunnel = Tunnel(server, client, flags, ("vpn", "openvpn"))
    assert_refused(tunnel, tunnel.server, r"(no|a) certificate")


def test_an_unlisted_fingerprint_is_refused(server, client):
    pinned = f"{posing_as('client')} --peer-fingerprint {identities()['stranger-server'].fingerprint()}"
    tunnel = Tunnel(server, client, Flags(TLS.server, f"{POOL.client} {pinned}"), ("openvpn", "vpn"))
    assert_refused(tunnel, tunnel.client, r"CN ?= ?server.*fingerprint")


def test_a_client_that_cannot_verify_the_server_does_not_start(client):
    result = client.run(f"vpn --client --remote 192.0.2.1 {posing_as('client')}", check=False)
    assert result.status == 2 and re.search(r"\bca\b.*peer-fingerprint", result.stderr)


def test_a_user_name_that_changes_at_renegotiation_is_refused(lab, server, client):
    lab.write("login", "alice\nsecret\n", 0o600)
    lab.script("check.sh", "true")
    flags = TLS + PASSWORDS + Flags(client="--auth-nocache --reneg-sec 1")
    tunnel = Tunnel(server, client, flags, ("vpn", "openvpn")).up()
    lab.write("login", "mallory\nsecret\n", 0o600)
    tunnel.server.wait_for_log(r"(?i)(identity|user ?name).*chang|chang.*(identity|user ?name)")
    wait_until(lambda: not ping(client, INNER_IP, timeout=0.3), "the tunnel to close")


@pytest.fixture
def undecided(lab, server, client):
    """A tunnel whose server has deferred its verdict on the client's password."""
    lab.write("login", "alice\nsecret\n", 0o600)
    lab.script("check.sh", 'echo "$auth_control_file" >pending.new && mv pending.new pending; exit 2')
    tunnel = Tunnel(server, client, TLS + PASSWORDS + Flags("--script-timeout 300", "--verb 3"), ("vpn", "openvpn"))
    wait_until((lab.dir / "pending").exists, "the script")
    return tunnel


def test_nothing_is_pushed_before_the_verdict_on_the_password(server, undecided):
    assert not ping(server, "10.8.0.2", timeout=1.5)
    assert "PUSH_REPLY" not in undecided.client.log
    server.run('echo 1 >"$(cat pending)"')
    undecided.check()


def test_a_deferred_verdict_does_not_hold_up_a_stop(server, undecided):
    assert undecided.server.stop() == 0
    assert server.pids() == []
    server.run('! test -e "$(cat pending)"')


@pytest.mark.parametrize("spoofed", ["10.8.0.3", "172.16.7.7"], ids=["another-clients", "foreign"])
def test_a_spoofed_inner_source_is_dropped(lab, server, client, spoofed):
    tunnel = Tunnel(server, client, TLS, ("vpn", "openvpn")).up()
    tunnel.start_client(lab.behind(server, "other", 1), client_tls("bob")).wait_ready()
    client.run(f"ip address add {spoofed}/32 dev lo")
    with Capture(server, "tun0") as inside:
        ping(client, INNER_IP, source=spoofed, timeout=0)
        assert ping(client, INNER_IP, source="10.8.0.2")
    assert {packet.source for packet in inside.packets if not packet.outgoing} == {"10.8.0.2"}
