"""What a worker does to go easy on the processor, and on the other clients."""

import itertools
import json
import signal
import socket
import struct
import time

import pytest

from harness import Pinger, ping, wait_for_ping, wait_until
from harness.traffic import internet_checksum
from harness.tunnel import INNER_IP, SECRET, Flags, Tunnel


def bare_ack(number):
    head = struct.pack("!HHIIBBH", 40000, 9, 1, number, 0x50, 0x10, 500)
    pseudo = socket.inet_aton("10.8.0.2") + socket.inet_aton(INNER_IP) + struct.pack("!HH", socket.IPPROTO_TCP, 20)
    return head + internet_checksum(pseudo + head + bytes(4)) + bytes(2)


def send_acks(sender, numbers):
    for number in numbers:
        sender.sendto(bare_ack(number), (INNER_IP, 0))
        time.sleep(0.0001)


def all_arrive(receiver, numbers):
    """The last must, and the order must hold."""
    receiver.settimeout(10)
    arrived = []
    while numbers[-1] not in arrived:
        arrived.append(int.from_bytes(receiver.recv(100)[28:32], "big"))
    assert arrived == sorted(arrived)
    return arrived == list(numbers)


def raw_tcp(host):
    return host.open_socket(kind=socket.SOCK_RAW, protocol=socket.IPPROTO_TCP)


@pytest.mark.parametrize("flags", ["", "--no-moderation"])
def test_a_stream_of_acknowledgements_is_thinned_unless_moderation_is_off(server, client, flags):
    Tunnel(server, client, SECRET + Flags(server=flags)).up()
    starts = itertools.count(1, 200)
    with raw_tcp(server) as receiver, raw_tcp(client) as sender:
        def thinned():
            numbers = range(start := next(starts), start + 200)
            send_acks(sender, numbers)
            return not all_arrive(receiver, numbers)

        if flags:
            assert not any(thinned() for _ in range(20))
        else:
            wait_until(thinned, "an acknowledgement to be dropped", 60)


def test_acknowledgements_that_no_nap_gathered_all_pass(server, client):
    tunnel = Tunnel(server, client, SECRET).up()
    numbers = range(1, 41)
    with raw_tcp(server) as receiver, raw_tcp(client) as sender:
        tunnel.server.signal(signal.SIGSTOP)  # so that they wait, and are read in batches
        wait_until(lambda: tunnel.server.proc_status()["State"].startswith("T"), "the server to stop")
        send_acks(sender, numbers)
        assert not ping(client, INNER_IP, timeout=0.3)
        tunnel.server.signal(signal.SIGCONT)
        assert all_arrive(receiver, numbers)


@pytest.mark.parametrize("shaper", ["off", "auto"])
def test_a_download_over_a_slow_link_costs_another_client_nothing(lab, server, client, shaper):
    slow = lab.behind(server, "slow", 1)
    server.run("tc qdisc add dev eth1 root tbf rate 2mbit burst 4k limit 10m")
    tunnel = Tunnel(server, client, SECRET + Flags(f"--threads 1 --shaper {shaper}", "--nobind")).up()
    tunnel.start_client(slow)
    wait_for_ping(slow, INNER_IP)

    def shed():
        drops = json.loads(server.run("vpn status --json").stdout)["tunnels"][0]["drops"]
        return drops["send_failed"] + drops["shaped"]

    with server.open_socket() as download, Pinger(client, INNER_IP, size=1400, interval=0.005) as other:
        def overload():
            for _ in range(30):
                download.sendto(bytes(1300), ("10.8.0.3", 9))
            return shed() > 500 and other.sent > 300

        wait_until(overload, "the slow link to overflow", 60)
    assert other.lost == 0
