"""Ciphers, offloads and packet sizes."""

import re
import socket

import pytest

from harness import SERVER_IP, SERVER_IP6, Capture, ping, transfer, transfer_datagrams, wait_for_ping
from harness.tunnel import (ADDRESSES, ADDRESSES6, INNER_IP, INNER_IP6, POOL6, SECRET, STATIC, TLS, TRANSPORTS, Flags,
                            Tunnel, both)

MODES = {"secret": SECRET + POOL6, "static": STATIC + ADDRESSES6, "tcp": SECRET + POOL6 + TRANSPORTS["tcp"]}
NONE_OFFLOADED = "--no-offload"


def exercise(source, target, address):
    transfer(source, target, address, 2 << 20)
    transfer_datagrams(source, target, address)
    transfer_datagrams(source, target, address, segmented=True)
    assert ping(source, address, 1500) and ping(source, address, 4000)


@pytest.mark.parametrize("mode, switches", [
    *((mode, switches) for mode in MODES
      for switches in (Flags(), both(NONE_OFFLOADED), Flags(NONE_OFFLOADED), Flags(client=NONE_OFFLOADED))),
    *(("secret", both(f"--no-offload {name}")) for name in ("checksum", "tso", "uso", "gso", "gro")),
    *((mode, Flags("--threads 3")) for mode in ("secret", "tcp")),
], ids=lambda value: value if isinstance(value, str) else f"{value.server}/{value.client}".replace(" ", "="))
def test_data_arrives_intact_whatever_is_offloaded(server, client, mode, switches):
    tunnel = Tunnel(server, client, MODES[mode] + switches)
    for address in (INNER_IP, INNER_IP6):
        tunnel.up(address)
        exercise(client, server, address)


@pytest.mark.parametrize("mode", MODES)
def test_data_forwarded_by_routers_without_offloads_arrives_intact(lab, server, client, mode):
    """The kernel must then split what we merged, from our checksum seed, and the far host verifies every piece."""
    far = lab.behind(server, "far", 1)
    for host, device in ((server, "eth1"), (far, "eth0"), (server, "eth0"), (client, "eth0")):
        host.disable_offloads(device)
    routes = Flags(client="--route 172.16.1.0 255.255.255.0 --route-ipv6 fd00:16:1::/64")
    Tunnel(server, client, MODES[mode] + routes)
    for address in ("172.16.1.2", "fd00:16:1::2"):
        wait_for_ping(client, address, 1500)  # the far host may first have to learn the tunnel's MTU
        exercise(client, far, address)
    errors = far.run("nstat --ignore --zeros --noupdate TcpInCsumErrors UdpInCsumErrors Udp6InCsumErrors").stdout
    assert re.findall(r"Errors +(\d+)", errors) == ["0"] * 3


@pytest.mark.parametrize("switch", ["", NONE_OFFLOADED])
def test_large_packets_cross_the_kernel_boundary_exactly_when_offloads_are_on(server, client, switch):
    tunnel = Tunnel(server, client, SECRET + both(switch)).up()
    with Capture(client, "tun0") as inside, Capture(client) as outside:
        transfer(client, server, INNER_IP, 4 << 20)
    for capture in (inside, outside):
        for outgoing in (True, False):
            largest = max(len(packet.raw) for packet in capture.packets if packet.outgoing == outgoing)
            assert (largest > 1500) == (not switch)
    assert bool(re.search(r"(?i)offloads.*\btso\b", tunnel.client.log)) == (not switch)


@pytest.mark.parametrize("flags, said", [
    ("--cipher none --auth none", r"warning.*NOT PROTECTED"),
    ("--cipher none", r"(?i)SHA1.*not encrypted|not encrypted.*SHA1"),
    ("--cipher AES-128-CBC --auth SHA512", r"AES-128-CBC.*SHA512"),
    ("--cipher DES-EDE3-CBC", r"(?i)warning.*DES-EDE3-CBC"),
    ("--cipher BF-CBC", r"(?i)warning.*BF-CBC"),
    ("--cipher AES-128-GCM", r"AES-128-GCM"),
    ("--cipher CHACHA20-POLY1305", r"CHACHA20-POLY1305"),
    ("", r"AES-256-GCM"),
])
def test_each_stage_carries_traffic_and_is_named_at_start_up(server, client, flags, said):
    tunnel = Tunnel(server, client, ADDRESSES + SECRET + both(flags)).check()
    tunnel.client.wait_for_log(said)
    tunnel.server.wait_for_log(said)


@pytest.mark.parametrize("flags", [SECRET, STATIC, STATIC + both("--cipher none"),
                                   STATIC + both("--cipher none --auth none")], ids=["aead", "cbc", "hmac", "none"])
def test_replayed_and_altered_packets_are_dropped(server, client, flags):
    tunnel = Tunnel(server, client, flags).up()
    with server.open_socket() as receiver, client.open_socket() as sender, client.open_socket() as replayer:
        receiver.bind((INNER_IP, 7))
        with Capture(client) as outside:
            sender.sendto(b"once" * 100, (INNER_IP, 7))
            assert receiver.recv(1000) == b"once" * 100
        genuine = max((packet for packet in outside.packets if packet.outgoing), key=lambda packet: len(packet.raw))
        copies = [genuine.payload]
        if "--auth none" not in flags.server:
            copies += [genuine.payload[:at] + bytes([genuine.payload[at] ^ 0x40]) + genuine.payload[at + 1:]
                       for at in range(0, len(genuine.payload), 3)]
        for copy in copies:
            replayer.sendto(copy, (genuine.destination, genuine.destination_port))
        sender.sendto(b"last", (INNER_IP, 7))
        assert receiver.recv(1000) == b"last"
    tunnel.check()


@pytest.mark.parametrize("flag, mss", [("--mssfix 1300 fixed", 1260), ("--mssfix 0", 1460),
                                       ("--loss-repair off", 1396), ("", 1396 - 9)])
def test_mssfix_clamps_tcp_both_ways(server, client, flag, mss):
    Tunnel(server, client, TLS + Flags("--tun-mtu 1500 --mssfix 0", flag)).up()
    server.sysctl("net.ipv4.tcp_timestamps", 0)
    with server.open_socket(kind=socket.SOCK_STREAM) as listener, client.open_socket(kind=socket.SOCK_STREAM) as near:
        listener.bind((INNER_IP, 0))
        listener.listen()
        near.connect(listener.getsockname())
        with listener.accept()[0] as far:
            assert [end.getsockopt(socket.SOL_TCP, socket.TCP_MAXSEG) for end in (near, far)] == [mss, mss]


@pytest.mark.parametrize("remote, field", [(SERVER_IP, "ip dscp"), (SERVER_IP6, "ip6 dscp")])
@pytest.mark.parametrize("passes", [True, False])
def test_passtos_marks_the_tunnels_packets_both_ways(server, client, remote, field, passes):
    Tunnel(server, client, SECRET + both("--passtos" if passes else ""), remote=remote).up()
    for host in (server, client):
        host.drop_incoming(f"udp length > 1000 {field} != ef")
    assert client.run(f"ping -n -c1 -W{10 if passes else 1} -s 1100 -Q 0xb8 {INNER_IP}", False).status == (not passes)
