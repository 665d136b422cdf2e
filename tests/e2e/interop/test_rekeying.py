"""Renegotiation, as seen on the wire."""

import pytest

from harness import Capture, Pinger, wait_until
from harness.tunnel import INNER_IP, POINT_TO_POINT, TLS, TRANSPORTS, WRAPPINGS, both, key_changes

pytestmark = pytest.mark.parametrize("stock_program", ["openvpn"])  # 2.7 refuses a rekey in its first minute


def ping_through_rekeys(client, count):
    with Capture(client) as outside, Pinger(client, INNER_IP) as pinger:
        wait_until(lambda: min(key_changes(outside, way) for way in (True, False)) >= count, f"{count} rekeys", 90)
    assert (pinger.lost, pinger.duplicates) == (0, 0)


@pytest.mark.parametrize("starter", ["ours", "stock"])
def test_ten_rekeys_in_a_row_lose_no_ping(connect, client, starter):
    """Ten takes the key id past 7 and round to 1."""
    connect(TLS + WRAPPINGS["tls-crypt"], **{starter: "--reneg-sec 1"}).up()
    ping_through_rekeys(client, 10)


@pytest.mark.parametrize("flags", [TLS, TLS + WRAPPINGS["tls-auth"] + both("--data-ciphers AES-256-CBC"),
                                   TLS + WRAPPINGS["tls-crypt-v2"], POINT_TO_POINT + WRAPPINGS["tls-crypt"]],
                         ids=["plain", "tls-auth-cbc", "tls-crypt-v2", "point-to-point"])
def test_rekeys_that_both_ends_start(connect, client, flags):
    connect(flags + both("--reneg-sec 1")).up()
    ping_through_rekeys(client, 2)


def test_rekeys_over_tcp(connect, client):
    tunnel = connect(TLS + TRANSPORTS["tcp"], ours="--reneg-sec 1").up()
    with Pinger(client, INNER_IP) as pinger:
        wait_until(lambda: (tunnel.server.log + tunnel.client.log).count("Control Channel: TLSv1") > 3, "3 rekeys")
    assert pinger.lost == 0
