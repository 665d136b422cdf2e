"""A failure explains itself within seconds, on whichever end can tell. The other end is stock OpenVPN."""

import pytest

from harness import CLIENT_TLS, SERVER_IP, ping, wait_until
from harness.tunnel import INNER_IP, TLS, TRANSPORTS, Flags, Tunnel, both

SOON = 15  # seconds, on a busy machine; OpenVPN reports a bare timeout after 60


def test_no_answer(server, client):
    server.drop_incoming("udp dport 1194")
    tunnel = client.start(f"vpn --client --remote {SERVER_IP} {CLIENT_TLS}")
    tunnel.wait_for_log(rf"(?i)no answer.*{SERVER_IP}.*firewall", timeout=SOON)


def test_a_tcp_server_that_hangs_up_on_a_missing_key(server, client):
    tunnel = Tunnel(server, client, TLS + TRANSPORTS["tcp"] + Flags("--tls-crypt key"), ("openvpn", "vpn"))
    tunnel.client.wait_for_log("closed the connection without an answer.*tls-crypt", timeout=SOON)


@pytest.mark.parametrize("proto", ["udp", "tcp"])
def test_port_closed(client, proto):
    tunnel = client.start(f"vpn --client --remote {SERVER_IP} 1194 {proto} {CLIENT_TLS}")
    tunnel.wait_for_log(r"(?i)port.*closed|nothing (is )?listen", timeout=SOON)


@pytest.mark.parametrize("flags, explanation", [
    (Flags("--tls-crypt key", "--tls-crypt other-key"), r"tls-crypt.*key|key.*tls-crypt"),
    (Flags("--tls-auth key 0", "--tls-auth other-key 1"), r"tls-auth.*key|key.*tls-auth"),
    (Flags("--tls-auth key 0", "--tls-auth key 0"), r"direction"),
    (Flags("--tls-auth key 0", "--tls-auth key"), r"direction"),
    (Flags("--tls-auth key 0", "--tls-auth key 1 --auth SHA256"), r"SHA256"),
    (Flags("--tls-crypt key", "--tls-auth key 1"), r"tls-auth"),
    (Flags("--tls-crypt key", ""), r"tls-crypt"),
    (Flags("--tls-crypt-v2 v2-server.key", "--tls-crypt-v2 other-v2-client.key"), r"tls-crypt-v2"),
], ids=["tls-crypt", "tls-auth", "direction", "no-direction", "digest", "other-wrapping", "no-wrapping", "v2"])
def test_the_server_names_a_wrapping_mismatch(server, client, flags, explanation):
    tunnel = Tunnel(server, client, TLS + flags, ("vpn", "openvpn"))
    tunnel.server.wait_for_log(rf"192\.0\.2\.2.*({explanation})", timeout=SOON)


def test_the_client_suspects_its_wrapping_key_when_nothing_answers(server, client):
    tunnel = Tunnel(server, client, TLS + Flags("--tls-crypt key", "--tls-crypt other-key"), ("openvpn", "vpn"))
    tunnel.client.wait_for_log(r"(?i)no answer.*key", timeout=SOON)


def test_a_client_learns_that_its_certificate_was_refused(server, client):
    tunnel = Tunnel(server, client, TLS + Flags(client="--cert stranger.crt --key stranger.key"))
    tunnel.client.wait_for_log(r"(?i)(refus|reject|trust).*certificate|certificate.*(refus|reject|trust)", timeout=SOON)


NO_SHARED_CIPHER = Flags("--data-ciphers AES-128-GCM", "--data-ciphers CHACHA20-POLY1305")
BOTH_LISTS = r"AES-128-GCM.*CHACHA20-POLY1305|CHACHA20-POLY1305.*AES-128-GCM"


def test_no_shared_cipher_gives_both_lists_at_both_ends(server, client):
    tunnel = Tunnel(server, client, TLS + NO_SHARED_CIPHER)
    tunnel.server.wait_for_log(BOTH_LISTS, timeout=SOON)
    tunnel.client.wait_for_log(BOTH_LISTS, timeout=SOON)


def test_no_shared_cipher_with_a_stock_server_gives_our_list(server, client):
    tunnel = Tunnel(server, client, TLS + NO_SHARED_CIPHER, ("openvpn", "vpn"))
    tunnel.client.wait_for_log(r"(?i)no shared cipher.*CHACHA20-POLY1305", timeout=SOON)


@pytest.mark.parametrize("ours, stock", [("", "--comp-lzo no"), ("--comp-lzo no", ""), ("--comp-lzo no", "--compress"),
                                         ("", "--fragment 1300")])
@pytest.mark.parametrize("end", ["server", "client"])
def test_a_framing_mismatch(server, client, end, ours, stock):
    flags, programs = ((Flags(ours, stock), ("vpn", "openvpn")) if end == "server" else
                       (Flags(stock, ours), ("openvpn", "vpn")))
    tunnel = Tunnel(server, client, TLS + flags + both("--ping 1"), programs)
    getattr(tunnel, end).wait_for_log(r"(?i)(mismatch|differ|peer|match).*(comp-lzo|compress|fragment)", timeout=SOON)
    assert not ping(client, INNER_IP, timeout=0.2)


def test_two_devices_sharing_one_certificate(lab, server, client):
    tunnel = Tunnel(server, client, TLS).up()
    tunnel.start_client(lab.behind(server, "phone", 1)).wait_ready()
    tunnel.server.wait_for_log("duplicate-cn", timeout=SOON)
    wait_until(lambda: "certificate" in tunnel.client.log, "the displaced client to be told why", SOON)
