"""The classic static-key mode."""

import pytest

from harness import SERVER_IP6, Capture, ping, transfer_datagrams, wait_until
from harness.tunnel import ADDRESSES6, INNER_IP, INNER_IP6, STATIC, TRANSPORTS, Flags, both

VARIANTS = {
    "none": both("--cipher none --auth none"),
    "hmac": both("--cipher none --auth SHA1"),
    "cbc-alone": both("--cipher AES-128-CBC --auth none"),
    "sha512": both("--cipher AES-192-CBC --auth SHA512"),
    "3des": both("--cipher DES-EDE3-CBC --auth SHA1"),
    "blowfish": both("--cipher BF-CBC --auth MD5"),
    "direction-0-1": Flags("--secret key 0", "--secret key 1"),
    "direction-1-0": Flags("--key-direction 1", "--key-direction 0"),
    "tcp": TRANSPORTS["tcp"],
    "tcp-none": TRANSPORTS["tcp"] + both("--cipher none --auth none"),
    "lzo-and-fragment": both("--comp-lzo no --fragment 1000"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_traffic(connect, variant):
    connect(STATIC + VARIANTS[variant]).check()


def test_ipv6_inside_and_out(connect, server, client):
    connect(STATIC + ADDRESSES6 + both("--proto udp6"), remote=SERVER_IP6).check(INNER_IP6)
    transfer_datagrams(client, server, INNER_IP6, segmented=True)


def test_a_key_that_we_generate_suits_both(connect, server):
    server.run("vpn --genkey secret new-key")
    connect(STATIC + both("--secret new-key")).check()


@pytest.mark.parametrize("mismatch", [Flags(client="--secret other-key"), both("--key-direction 0")],
                         ids=["key", "direction"])
def test_a_mismatch_carries_nothing_and_we_say_why(connect, client, we_serve, mismatch):
    tunnel = connect(STATIC + mismatch + both("--ping 1"))
    (tunnel.server if we_serve else tunnel.client).wait_for_log(r"warning.*\bkey\b")
    assert not ping(client, INNER_IP, timeout=0.3)


def test_pings_keep_the_peer_alive_and_stay_out_of_the_device(connect, server, client):
    for host in (server, client):
        host.sysctl("net.ipv6.conf.default.disable_ipv6", 1)  # or the kernel's own packets keep the tunnel busy
    tunnel = connect(STATIC + both("--ping 1 --ping-exit 4")).up()
    written = [host.counter("tun0", "rx_packets") for host in (server, client)]
    with Capture(client) as outside:
        wait_until(lambda: all(sum(p.outgoing == way for p in outside.packets) > 5 for way in (True, False)), "pings")
    assert tunnel.server.running and tunnel.client.running
    assert [host.counter("tun0", "rx_packets") for host in (server, client)] == written


def test_an_exit_notice_is_understood(connect):
    tunnel = connect(STATIC + Flags("--remap-usr1 SIGTERM", "--explicit-exit-notify 1")).up()
    assert tunnel.client.stop() == 0
    tunnel.server.wait_for_log(r"(?i)remote-exit|the peer is leaving")
