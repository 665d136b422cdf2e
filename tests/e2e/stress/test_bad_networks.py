"""Loss, delay, reordering, duplication, damage, rebinding, nesting and loops."""

import statistics
import threading
import time

import pytest

from harness import CLIENT_IP, READY, SERVER_IP, Capture, Pinger, ping, transfer, transfer_datagrams, wait_until
from harness.relay import Relay, Weather
from harness.tunnel import INNER_IP, SECRET, STATIC, TLS, WRAPPINGS, Flags, Tunnel, both, data_packets

STORM = Weather(delay=0.002, jitter=0.004, loss=0.02, duplication=0.05, damage=0.01)
WRAPPED = TLS + WRAPPINGS["tls-crypt"]


@pytest.mark.parametrize("flags, programs", [
    (SECRET, ("vpn", "vpn")),
    (WRAPPED + both("--data-ciphers AES-128-CBC --fragment 900"), ("vpn", "vpn")),
    (WRAPPED, ("vpn", "openvpn")),
    (WRAPPED, ("openvpn", "vpn")),
], ids=["secret", "cbc-fragment", "stock-client", "stock-server"])
def test_transfers_stay_intact_through_everything_at_once(server, client, flags, programs):
    # Stock OpenVPN retransmits after seconds, so it needs a fair chance to finish one rekey before the next.
    rekeys = both("--reneg-sec 1") if programs == ("vpn", "vpn") else both("--reneg-sec 3 --tls-timeout 1")
    with Relay(server, client, STORM) as relay, Capture(client) as outside:
        Tunnel(server, client, flags + rekeys, programs, Relay.REMOTE).up()

        def transfer_with_a_rebinding():
            threading.Timer(0.05, relay.rebind).start()
            # The client's pings let the server find it again when only the server has data left to send.
            with Pinger(client, INNER_IP, grace=0) as pinger:
                transfer(client, server, INNER_IP, 200_000, timeout=60)
            assert pinger.duplicates == 0
            return len({packet[0] & 7 for packet in data_packets(outside)}) >= 3

        wait_until(transfer_with_a_rebinding, "two rekeys", 60)


@pytest.mark.parametrize("flags", [SECRET, STATIC], ids=["secret", "static"])
def test_heavy_reordering_and_duplication_lose_and_repeat_nothing(server, client, flags):
    with Relay(server, client, Weather(jitter=0.05, duplication=0.5)):
        Tunnel(server, client, flags + both("--no-offload") + Flags(client="--nobind"), remote=Relay.REMOTE).up()
        with Pinger(client, INNER_IP, interval=60) as pinger:
            for _ in range(300):
                pinger.send()
    assert (pinger.lost, pinger.duplicates) == (0, 0)


def test_a_handshake_gets_through_30_percent_loss_and_a_long_delay(server, client):
    with Relay(server, client, Weather(delay=0.1, loss=0.3)):
        Tunnel(server, client, WRAPPED, remote=Relay.REMOTE).client.wait_for_log(READY, timeout=60)


def test_the_first_retransmission_comes_well_within_two_seconds(server, client):
    server.drop_incoming("udp dport 1194")
    with Capture(client) as outside:
        Tunnel(server, client, SECRET)
        wait_until(lambda: len(outside.packets) >= 3, "two retransmissions")
    first, second, third = (packet.time for packet in outside.packets[:3])
    assert second - first < 1.5 and third - first < 4, "OpenVPN takes 2 and 6 s"


def test_vxlan_inside_the_tunnel(server, client):
    Tunnel(server, client, SECRET).up()
    for host, number, peer in ((server, 1, "10.8.0.2"), (client, 2, INNER_IP)):
        made = host.run(f"ip link add vx up type vxlan id 7 remote {peer} dstport 4789 dev tun0", check=False)
        if made.status != 0:
            pytest.skip(f"this kernel has no VXLAN: {made.stderr}")
        host.run(f"ip address add 10.9.0.{number}/24 dev vx")
    transfer(client, server, "10.9.0.1", 4 << 20)
    transfer_datagrams(client, server, "10.9.0.1", segmented=True)


@pytest.mark.parametrize("proto", ["udp", "tcp"])
def test_vpn_inside_vpn(server, client, proto):
    Tunnel(server, client, SECRET).up()
    inner = f"vpn --secret other-key --port 1195 --proto {proto} --name inner"
    server.start(f"{inner} --server 10.9.0.0 255.255.255.0").wait_ready()
    client.start(f"{inner} --remote {INNER_IP}").wait_ready()
    assert transfer(client, server, "10.9.0.1", 4 << 20) == "10.9.0.2"
    transfer_datagrams(client, server, "10.9.0.1", segmented=True)
    assert ping(client, "10.9.0.1", 4000)


@pytest.mark.parametrize("flags", [SECRET, STATIC], ids=["secret", "static"])
def test_a_routing_loop_is_reported_and_does_not_feed_itself(server, client, flags):
    tunnel = Tunnel(server, client, flags).up()
    client.run(f"ip route add {SERVER_IP} dev tun0 src {CLIENT_IP}")
    before = client.counter("tun0", "tx_packets")
    assert not ping(client, INNER_IP, timeout=0.5)
    tunnel.client.wait_for_log(r"(?i)routing loop")
    assert client.counter("tun0", "tx_packets") - before < 50
    client.run(f"ip route delete {SERVER_IP} dev tun0")
    tunnel.check()


@pytest.mark.slow
@pytest.mark.parametrize("program", ["vpn", "openvpn"])
def test_thirty_clients_connect_quickly_under_30_percent_loss(server, client, program):
    """Prints the times for both programs (use -s), and holds `vpn` to a median of 2 s and a 90th percentile of 6 s."""
    server.start(f"{program} {WRAPPED.server} --duplicate-cn").wait_ready()
    for host in (server, client):
        host.drop_incoming("meta l4proto udp", 30)
    command = f"{program} {WRAPPED.client} --remote {SERVER_IP} --dev null --ifconfig-noexec --route-noexec"
    waiting, times = {}, []

    def all_connected():
        if (number := len(waiting) + len(times)) < 30:
            waiting[client.start(f"{command} {f'--name c{number}' * (program == 'vpn')}")] = time.monotonic()
        for process in [process for process in waiting if READY in process.log]:
            times.append(time.monotonic() - waiting.pop(process))
        return len(times) == 30

    wait_until(all_connected, "30 clients", 400)
    median, ninetieth = statistics.median(times), statistics.quantiles(times, n=10)[8]
    print(f"\n{program}: median {median:.1f} s, 90th percentile {ninetieth:.1f} s, worst {max(times):.1f} s")
    assert program != "vpn" or (median <= 2 and ninetieth <= 6)
