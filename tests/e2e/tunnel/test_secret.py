"""The forward-secret mode: `vpn --secret key` at both ends."""

import os
import re
import time

import pytest

from harness import (CLIENT_IP, READY, SERVER_IP, SERVER_IP6, Capture, Pinger, ping, transfer, wait_for_ping,
                     wait_until)
from harness.tunnel import (ADDRESSES, INNER_IP, INNER_IP6, POOL6, SECRET, STATIC, TRANSPORTS, Flags, Tunnel, both,
                            key_changes)


@pytest.mark.parametrize("proto", ["", "--proto tcp"])
def test_the_commands_of_the_readme(server, client, proto):
    server.run("vpn --genkey secret new-key")
    server.start(f"vpn --secret new-key {proto}").wait_ready()
    client.start(f"vpn --remote {SERVER_IP} --secret new-key {proto}").wait_ready()
    client.run("ping -c 1 -W 10 10.8.0.1")
    assert transfer(client, server, INNER_IP, 8 << 20) == "10.8.0.2"


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("remote", [SERVER_IP, SERVER_IP6])
def test_both_families_inside_and_out_with_no_outer_fragment(server, client, remote, transport):
    tunnel = Tunnel(server, client, SECRET + POOL6 + TRANSPORTS[transport], remote=remote)
    with Capture(client) as outside:
        tunnel.check(INNER_IP).check(INNER_IP6)
    assert {packet.protocol for packet in outside.packets} == {transport}


def test_ifconfig_makes_it_point_to_point(server, client):
    Tunnel(server, client, SECRET + ADDRESSES).check()
    assert ping(server, "10.8.0.2")


def test_two_ends_that_both_dial_agree_on_their_roles(server, client):
    Tunnel(server, client, SECRET + ADDRESSES + Flags(f"--remote {CLIENT_IP}")).check()


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_several_clients_get_an_address_each(lab, server, client, transport):
    tunnel = Tunnel(server, client, SECRET + TRANSPORTS[transport]).up()
    others = [lab.behind(server, f"other{number}", number) for number in (1, 2)]
    for host in others:
        tunnel.start_client(host).wait_ready()
    assert {transfer(host, server, INNER_IP) for host in (client, *others)} == {"10.8.0.2", "10.8.0.3", "10.8.0.4"}


def test_nothing_readable_crosses_the_wire(server, client):
    marker = os.urandom(8)
    with Capture(client) as outside:
        Tunnel(server, client, SECRET).up()
        client.run(f"ping -c 1 -W 10 -s 200 -p {marker.hex()} {INNER_IP}")
    wire = b"".join(packet.payload for packet in outside.packets)
    assert len(wire) > 1000
    assert marker not in wire
    assert b"\x16\x03\x01\x00" not in wire and b"\x16\x03\x01\x01" not in wire, "a TLS ClientHello shows"


@pytest.mark.parametrize("limit", [Flags("--reneg-sec 1"), Flags(client="--reneg-pkts 60"), both("--reneg-bytes 8000")],
                         ids=["time", "packets", "bytes"])
def test_rekeying_loses_no_ping(server, client, limit):
    Tunnel(server, client, SECRET + limit).up()
    with Capture(client) as outside, Pinger(client, INNER_IP, interval=0.01) as pinger:
        wait_until(lambda: min(key_changes(outside, way) for way in (True, False)) >= 3, "three rekeys", 60)
    assert (pinger.lost, pinger.duplicates) == (0, 0)


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_the_client_reconnects_unaided_after_a_server_restart(server, client, ending, transport):
    tunnel = Tunnel(server, client, SECRET + TRANSPORTS[transport]).up()
    getattr(tunnel.server, ending)()
    wait_until(lambda: not server.pids(), "the old server to go")
    tunnel.start_server()
    tunnel.check()


@pytest.mark.parametrize("proto", TRANSPORTS)
def test_a_client_that_starts_first_keeps_trying(server, client, proto):
    early = client.start(f"vpn --remote {SERVER_IP} --secret key --proto {proto}")
    early.wait_for_log(r"(?i)closed|refused|no answer")
    server.start(f"vpn --secret key --proto {proto}")
    early.wait_ready()
    wait_for_ping(client, INNER_IP)


def test_a_wrong_key_gets_silence_and_the_client_says_what_could_be_wrong(server, client):
    with Capture(client) as outside:
        tunnel = Tunnel(server, client, Flags("--secret key", "--secret other-key"))
        wait_until(lambda: outside.packets, "the first packet")
        first_packet = time.monotonic()
        advice = tunnel.client.wait_for_log(r"(?i).*no answer.*")[0]
        assert time.monotonic() - first_packet < 5
        sent = len(outside.packets)
        wait_until(lambda: len(outside.packets) > sent, "another try")
    assert all(re.search(cause, advice) for cause in ("address", "firewall", "key")), advice
    assert all(packet.outgoing for packet in outside.packets)
    assert READY not in tunnel.client.log


@pytest.mark.parametrize("classic_end", ["server", "client"])
def test_the_two_modes_never_mix_and_the_listener_names_the_flag(server, client, classic_end):
    modern = SECRET + ADDRESSES
    classic = STATIC + both("--ping 1")
    flags = Flags(classic.server, modern.client) if classic_end == "server" else Flags(modern.server, classic.client)
    Tunnel(server, client, flags).server.wait_for_log("--cipher")
    assert not ping(client, INNER_IP, timeout=0.5)
