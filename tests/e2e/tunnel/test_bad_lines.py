"""Measuring the line, repairing its loss and shaping what is sent on it. tests/lines.py measures the speeds."""

import json
import time

import pytest

from harness import SERVER_IP, Capture, Pinger, transfer, wait_until
from harness.relay import Relay, Weather
from harness.tunnel import (ADDRESSES, INNER_IP, SECRET, STATIC, TLS, TRANSPORTS, Flags, Tunnel, both, data_packets)

QUIET = "sysctl -qw net.ipv6.conf.default.disable_ipv6=1"


def status(host):
    return json.loads(host.run("vpn status --json").stdout)["tunnels"][0]


def sole_peer(host):
    tunnel = status(host)
    return tunnel["clients"][0] if tunnel["clients"] else tunnel


def lossy_relay(server, client):
    return Relay(server, client, Weather(delay=0.02, loss=0.1))


@pytest.mark.parametrize("flags", [SECRET, SECRET + ADDRESSES, TLS + both("--data-ciphers AES-128-CBC --compress lz4")],
                         ids=["pushed", "point-to-point", "framed"])
def test_loss_is_measured_and_repaired_both_ways(server, client, flags):
    with lossy_relay(server, client):
        Tunnel(server, client, flags + Flags("--metrics 9176"), remote=Relay.REMOTE).up()
        with Pinger(client, INNER_IP, size=1000, interval=0.005, grace=0) as pinger:
            wait_until(lambda: all(sole_peer(end)["packets_repaired"] > 50 for end in (server, client)), "repairs", 90)
        assert pinger.duplicates == 0
        transfer(client, server, INNER_IP, 200_000, timeout=90)
        for host in (server, client):
            line = sole_peer(host)
            assert line["rtt_ms"] >= 40 and 0.03 < line["loss_in"] < 0.3 and 0.03 < line["loss_out"] < 0.3
        metrics = server.run("socat - TCP:127.0.0.1:9176,ignoreeof", stdin="GET /metrics HTTP/1.0\r\n\r\n").stdout
        assert "\nvpn_rtt_seconds" in metrics and 'direction="sent"} 0.' in metrics
        assert "packets repaired" in client.run("vpn status").stdout


@pytest.mark.parametrize("flags", [Flags(client="--loss-repair off"), Flags("--push 'loss-repair off'")],
                         ids=["own", "pushed"])
def test_repair_that_one_end_has_off_is_off_both_ways(server, client, flags):
    with lossy_relay(server, client):
        Tunnel(server, client, SECRET + flags, remote=Relay.REMOTE).up()
        with Pinger(client, INNER_IP, interval=0.005, grace=0) as pinger:
            wait_until(lambda: pinger.sent > 400, "pings")
        assert status(client)["loss_out"] > 0.03
        assert sole_peer(server)["packets_repaired"] == status(client)["packets_repaired"] == 0


@pytest.mark.parametrize("programs", [("vpn", "openvpn"), ("openvpn", "vpn")], ids=["server", "client"])
def test_with_a_stock_peer_what_can_be_known_is_given(server, client, programs):
    with lossy_relay(server, client) as relay:
        relay.weather.loss = 0
        tunnel = Tunnel(server, client, TLS + both("--verb 4"), programs, Relay.REMOTE).up()
        relay.weather.loss = 0.1
        with Pinger(client, INNER_IP, interval=0.005, grace=0) as pinger:
            wait_until(lambda: pinger.sent > 400, "pings")
    ours, stock = (server, tunnel.client) if programs[0] == "vpn" else (client, tunnel.server)
    line = sole_peer(ours)
    assert line["rtt_ms"] >= 40 and 0.03 < line["loss_in"] < 0.3 and line["loss_out"] is None
    assert line["packets_sent"] <= pinger.sent + 100 and "vpn-line" not in stock.log


def test_reports_stop_with_the_traffic(server, client):
    for host in (server, client):
        host.run(QUIET)
    Tunnel(server, client, SECRET + ADDRESSES).check()
    assert status(client)["loss_out"] is not None

    def is_silent():
        with Capture(client, "eth0") as capture:
            time.sleep(1)
        return not data_packets(capture) and not data_packets(capture, outgoing=False)

    wait_until(is_silent, "a second of silence", 10)


@pytest.mark.parametrize("flags, programs", [
    (STATIC + Flags(client="--shaper 200000"), ("openvpn", "vpn")),
    (TLS + TRANSPORTS["tcp"] + Flags("--push 'shaper 200000'"), ("openvpn", "vpn")),
    (TLS + Flags("--client-config-dir ccd"), ("vpn", "openvpn")),
], ids=["own", "pushed", "client-file"])
def test_shaper_limits_the_bytes_a_second(lab, server, client, flags, programs):
    lab.write("ccd/DEFAULT", "shaper 200000\n")
    Tunnel(server, client, flags, programs).up()
    start = time.monotonic()
    transfer(client, server, INNER_IP, 300_000)
    assert time.monotonic() - start > 1.5  # a busy machine can only make it longer
    assert sole_peer(client if programs[1] == "vpn" else server)["shaper_rate"] == 200000


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_the_queue_of_a_slow_line_moves_to_us(lab, transport):
    router = lab.host("router")
    server, client = lab.behind(router, "server", 1), lab.behind(router, "client", 2)
    router.run("tc qdisc add dev eth0 root tbf rate 4mbit burst 4k latency 400ms")
    Tunnel(server, client, SECRET + TRANSPORTS[transport], remote="172.16.1.2").up()
    server.start("iperf3 --server")
    server.wait_for_port(5201, "tcp")
    client.start(f"iperf3 --client {INNER_IP} --time 100 --congestion cubic")
    wait_until(lambda: status(client)["drops"]["shaped"] > 0, "the transfer to be slowed", 90)
    if transport == "udp":
        wait_until(lambda: 300_000 < (status(client)["shaper_rate"] or 0) < 550_000, "the line's rate to be found", 60)
    else:
        assert status(client)["shaper_rate"] is None


@pytest.mark.parametrize("directive", ["shaper 99", "shaper 100000001", "shaper 1M", "loss-repair 20:4"])
def test_a_bad_value_is_refused_with_the_choices(client, directive):
    result = client.run(f"vpn --check --remote {SERVER_IP} --secret key --{directive}", check=False)
    assert result.status != 0 and directive.split()[0] in result.stderr and "auto" in result.stderr
