"""TLS between two peers, with nothing pushed."""

import pytest

from harness import CLIENT_IP
from harness.tunnel import (ADDRESSES, ADDRESSES6, CERTIFICATES, INNER_IP6, POINT_TO_POINT, TRANSPORTS, WRAPPINGS,
                            Flags, both)

VARIANTS = {
    **WRAPPINGS,
    "tcp": TRANSPORTS["tcp"] + WRAPPINGS["tls-crypt"],
    "chacha": Flags("--data-ciphers CHACHA20-POLY1305:AES-256-GCM"),
    "cbc": both("--data-ciphers AES-128-CBC --auth SHA256"),
    "tls-1.2": both("--tls-version-max 1.2"),
    "lz4-and-fragment": both("--compress lz4-v2 --fragment 1200"),
    "both-dial": Flags(f"--remote {CLIENT_IP}"),
    "tap": Flags("--dev tap --ifconfig 10.8.0.1 255.255.255.0", "--dev tap --ifconfig 10.8.0.2 255.255.255.0"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_traffic(connect, variant):
    connect(POINT_TO_POINT + VARIANTS[variant]).check()


def test_ipv6(connect):
    connect(POINT_TO_POINT + ADDRESSES6).check(INNER_IP6)


def test_the_tls_server_may_be_the_end_that_dials(connect):
    roles = Flags(f"--tls-client {CERTIFICATES.client}", f"--tls-server {CERTIFICATES.server}")
    connect(ADDRESSES + roles + TRANSPORTS["tcp"]).check()


def test_a_restarted_peer_is_taken_back(connect, client):
    tunnel = connect(POINT_TO_POINT + WRAPPINGS["tls-crypt-v2"]).up()
    tunnel.client.kill()
    tunnel.start_client(client)
    tunnel.check()
