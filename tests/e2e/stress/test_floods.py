"""Floods against our own server, from a host of the same lab. Each is a fixed number of packets or connections."""

import contextlib
import os
import random
import socket
import struct

import pytest

from harness import READY, SERVER_IP, Capture, Pinger, client_tls, ping, transfer, wait_for_ping, wait_until
from harness.tunnel import INNER_IP, SECRET, STATIC, TLS, TRANSPORTS, WRAPPINGS, Flags, Tunnel

BURSTS, BURST = 40, 250  # 10,000 packets a wave
INBOX_KIB = 6 << 10  # the bound on queued control packets; state kept per sender would be several times that
IP_PKTINFO = 8
HARD_RESET, HARD_RESET_V3 = 7, 10

SERVERS = {"secret": SECRET, **{name: TLS + wrapping for name, wrapping in WRAPPINGS.items()}}


def junk():
    return random.randbytes(random.choice([0, 1, 4, 9, 14, 54, 100, 600, 1400]))


def forged_first_packet():
    """Well-formed, and all that a server with no wrapping key asks for."""
    session = os.urandom(8)
    return random.choice([
        bytes([HARD_RESET << 3]) + session + bytes(5),
        bytes([HARD_RESET << 3]) + session + random.randbytes(random.choice([33, 45])),
        bytes([HARD_RESET_V3 << 3]) + session + random.randbytes(45 + 297) + struct.pack("!H", 299),
        bytes([4 << 3]) + session + b"\1" + bytes(4) + os.urandom(8) + b"\0\0\0\1" + random.randbytes(200),
        bytes([9 << 3, 0, 0, 0]) + random.randbytes(100),
    ])


class Flooder:
    """A host that owns all of 172.17.0.0/16, and sends each packet from another address in it."""

    def __init__(self, lab, server):
        self.host = lab.behind(server, "flooder", 9)
        self.host.run("ip route add local 172.17.0.0/16 dev lo")
        server.run("ip route add 172.17.0.0/16 via 172.16.9.2")

    def wave(self, make_packet, client):
        """Waits for one of the client's pings after each burst, so a slow machine does not just overrun a buffer."""
        with self.host.open_socket() as sender:
            for _ in range(BURSTS):
                for _ in range(BURST):
                    source = struct.pack("I4s4s", 0, bytes([172, 17]) + random.randbytes(2), bytes(4))
                    sender.sendmsg([make_packet()], [(socket.IPPROTO_IP, IP_PKTINFO, source)], 0, (SERVER_IP, 1194))
                assert ping(client, INNER_IP)


@contextlib.contextmanager
def unharmed(tunnel):
    """The server's client loses no ping meanwhile, and the server stays within its bounds, with a short log."""
    server = tunnel.server
    memory, descriptors, lines = server.memory_kib(), server.descriptors(), server.log.count("\n")
    with Pinger(tunnel.client_host, INNER_IP) as pinger:
        yield
    assert pinger.lost == 0
    assert server.memory_kib() - memory < INBOX_KIB + 512
    wait_until(lambda: server.descriptors() <= descriptors + 1, "descriptors to be released", 90)
    assert server.log.count("\n") - lines < 100


def volumes(capture):
    """The bytes that the flooder sent, and those that the server sent back."""
    packets = capture.packets
    return (sum(len(packet.raw) for packet in packets if packet.outgoing == way) for way in (True, False))


@pytest.mark.parametrize("mode", [*SERVERS, "static"])
def test_junk_and_forged_first_packets(lab, server, client, mode):
    tunnel = Tunnel(server, client, SERVERS.get(mode, STATIC)).check()
    flooder = Flooder(lab, server)
    newcomer = lab.behind(server, "newcomer", 1)
    with Capture(flooder.host) as wire:
        flooder.wave(junk, client)  # the first wave may touch buffers for the first time
        with unharmed(tunnel):
            if mode != "static":
                tunnel.start_client(newcomer, client_tls("bob") * (mode != "secret"))
            flooder.wave(forged_first_packet, client)
            flooder.wave(junk, client)
            if mode != "static":
                wait_for_ping(newcomer, INNER_IP)
    sent, returned = volumes(wire)
    assert returned < sent / 10 if mode == "plain" else returned == 0


@pytest.mark.parametrize("mode", SERVERS)
def test_replays_of_a_real_connection(lab, server, client, mode):
    with Capture(client) as recording:
        tunnel = Tunnel(server, client, SERVERS[mode]).up()
    recorded = [packet.payload for packet in recording.packets if packet.outgoing]
    flooder = Flooder(lab, server)
    newcomer = lab.behind(server, "newcomer", 1)
    tunnel.check()
    flooder.wave(junk, client)
    with unharmed(tunnel), Capture(flooder.host) as wire:
        flooder.wave(lambda: random.choice(recorded), client)
        late = tunnel.start_client(newcomer, client_tls("bob") * (mode != "secret"))
        flooder.wave(lambda: recorded[0], client)
        late.wait_ready()
    sent, returned = volumes(wire)
    assert returned < sent / 2 if mode == "plain" else returned < sent / 100
    assert transfer(client, server, INNER_IP) == "10.8.0.2"


@pytest.mark.parametrize("mode", ["secret", "plain"])
def test_500_stalled_tcp_connections(lab, server, client, mode):
    tunnel = Tunnel(server, client, SERVERS[mode] + TRANSPORTS["tcp"] + Flags("--hand-window 5")).check()
    flooder, newcomer = lab.behind(server, "flooder", 9), lab.behind(server, "newcomer", 1)
    first_packet = struct.pack("!HB", 14, HARD_RESET << 3) + os.urandom(8) + bytes(5)
    openings = [b"", b"\5", b"\5\0" + bytes(1000), first_packet]
    memory, descriptors = tunnel.server.memory_kib(), tunnel.server.descriptors()
    with Pinger(client, INNER_IP) as pinger, contextlib.ExitStack() as connections:
        for number in range(500):
            stalled = connections.enter_context(flooder.open_socket(kind=socket.SOCK_STREAM))
            with contextlib.suppress(ConnectionError):
                stalled.connect((SERVER_IP, 1194))
                stalled.send(openings[number % len(openings)])
        late = tunnel.start_client(newcomer, client_tls("bob") * (mode != "secret"))
        late.wait_ready()
        assert tunnel.server.memory_kib() - memory < 500 * 32
        wait_until(lambda: tunnel.server.descriptors() <= descriptors + 1, "the server to hang up on them")
    assert pinger.lost == 0
    assert tunnel.server.log.count("\n") < 100
    assert late.count_in_log(READY) == 1
