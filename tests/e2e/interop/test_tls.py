"""Clients and multi-client servers: every wrapping, cipher, topology and framing."""

import re

import pytest

from harness import CLIENT_IP, SERVER_IP6, Capture, ping, transfer, wait_for_ping, wait_until
from harness.pki import identities
from harness.tunnel import (CERTIFICATES, INNER_IP, INNER_IP6, POOL, POOL6, TLS, TRANSPORTS, WRAPPINGS, Flags, both,
                            data_packets)


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_wrappings(connect, wrapping, transport):
    connect(TLS + WRAPPINGS[wrapping] + TRANSPORTS[transport]).check()


VARIANTS = {
    "tls-auth-sha512-no-direction": both("--tls-auth key --auth SHA512"),
    "tls-crypt-v2-force-cookie": WRAPPINGS["tls-crypt-v2"] + Flags("--tls-crypt-v2 v2-server.key force-cookie"),
    "tls-1.2": both("--tls-version-max 1.2"),
    "small-control-packets": WRAPPINGS["tls-crypt"] + both("--max-packet-size 512"),
    "fragment": both("--fragment 600"),
    "fragment-lzo-cbc": both("--fragment 1300 --comp-lzo no --data-ciphers AES-256-CBC"),
    "jumbo": both("--tun-mtu 9000"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants(connect, variant):
    connect(TLS + VARIANTS[variant]).check()


@pytest.mark.parametrize("cipher", ["AES-128-GCM", "CHACHA20-POLY1305", "AES-256-CBC", "none"])
def test_the_servers_first_choice_of_cipher_wins(connect, we_serve, cipher):
    tunnel = connect(TLS + Flags(f"--data-ciphers {cipher}:AES-256-GCM", f"--data-ciphers AES-256-GCM:{cipher}"))
    tunnel.check()
    (tunnel.client if we_serve else tunnel.server).wait_for_log(f"PUSH_REPLY.*,cipher {cipher}[,']")


def test_our_own_cipher_line_is_offered_last(connect):
    connect(TLS, ours="--cipher AES-256-CBC", stock="--data-ciphers AES-256-CBC").check()


@pytest.mark.parametrize("topology, address", [("subnet", "10.8.0.2"), ("net30", "10.8.0.6"), ("p2p", "10.8.0.4")])
def test_topologies(connect, server, client, topology, address):
    connect(TLS + POOL6 + Flags(f"--topology {topology}")).check().check(INNER_IP6)
    assert client.addresses("tun0") == [address, "fd00:8::1000"]
    assert ping(server, address) and ping(server, "fd00:8::1000")


@pytest.mark.parametrize("transport", ["udp6", "tcp6"])
def test_ipv6_outside(connect, transport):
    roles = ("-server", "-client") if transport == "tcp6" else ("", "")
    connect(TLS + Flags(*(f"--proto {transport}{role}" for role in roles)), remote=SERVER_IP6).check()


@pytest.mark.parametrize("framing", ["comp-lzo no", "compress", "compress stub-v2"])
def test_framing_without_compression(connect, framing):
    connect(TLS + both(f"--{framing}")).check()


@pytest.mark.parametrize("ours_allowed", ["yes", "asym"])
@pytest.mark.parametrize("framing", ["comp-lzo yes", "compress lz4", "compress lz4-v2"])
def test_we_always_decompress_and_compress_only_when_allowed(connect, client, we_serve, framing, ours_allowed):
    tunnel = connect(TLS + both(f"--{framing}"), f"--allow-compression {ours_allowed}", "--allow-compression yes")
    tunnel.up()
    with Capture(client) as outside:
        client.run(f"ping -c 1 -W 10 -s 1200 -p 55 {INNER_IP}")
    ours = max(map(len, data_packets(outside, outgoing=not we_serve)))
    assert (ours < 300) == (ours_allowed == "yes")
    tunnel.check()  # afterwards, or a segment that TCP repeats would be counted


def test_pushed_framing(connect):
    connect(TLS + Flags("--compress stub-v2 --push 'compress stub-v2'", "--comp-lzo no")).check()


@pytest.mark.parametrize("framing", ["", "--comp-lzo"])
def test_compress_migrate(connect, framing):
    connect(TLS + Flags("--compress migrate", framing)).check()


def test_tap(connect, server, client):
    connect(TLS + POOL6 + both("--dev tap")).check().check(INNER_IP6)
    assert "lladdr" in client.run(f"ip neighbour show {INNER_IP} dev tap0").stdout


def test_server_bridge_joins_the_servers_lan(lab, connect, server, client):
    printer = lab.host("printer")
    lab.link(server, "", printer, "10.8.0.9/24")
    server.run("ip tuntap add tap0 mode tap && ip link add br0 up type bridge && ip address add 10.8.0.1/24 dev br0"
               " && ip link set tap0 up master br0 && ip link set eth1 master br0")
    bridge = Flags("--dev tap0 --server-bridge 10.8.0.1 255.255.255.0 10.8.0.50 10.8.0.60", "--dev tap --client")
    connect(bridge + CERTIFICATES).check().up("10.8.0.9")
    assert transfer(client, printer, "10.8.0.9", 100_000) == "10.8.0.50"


def test_dev_null_connects_without_a_device(connect, client):
    connect(TLS + Flags(client="--dev null --ifconfig-noexec --route-noexec")).client.wait_ready()
    assert "tun" not in client.state()["links"]


def test_a_push_of_120_routes(lab, connect, client):
    lab.write("routes.conf", "".join(f'push "route 172.20.{number}.0 255.255.255.0"\n' for number in range(120)))
    connect(TLS + Flags("--config routes.conf")).up().client.wait_ready()
    assert len(set(re.findall(r"172\.20\.\d+\.0/24", client.state()["routes"]))) == 120


@pytest.mark.parametrize("flag, kept", [("--pull-filter ignore 'route 172.20.1.'", ["172.20.2.0/24"]),
                                        ("--route-nopull", [])])
def test_a_client_declines_routes(connect, client, flag, kept):
    pushes = "--push 'route 172.20.1.0 255.255.255.0' --push 'route 172.20.2.0 255.255.255.0'"
    connect(TLS + Flags(pushes, flag)).up().client.wait_ready()
    assert set(re.findall(r"172\.20\.\d+\.0/24", client.state()["routes"])) == set(kept)


def test_a_client_floats_to_a_new_address_without_a_handshake(connect, client):
    connect(TLS + WRAPPINGS["tls-crypt"]).up()
    client.run("nft -f -", stdin=f"""table ip elsewhere {{ chain out {{ type filter hook postrouting priority 0;
        ip saddr {CLIENT_IP} ip saddr set 192.0.2.77\n}}\n chain in {{ type filter hook prerouting priority 0;
        ip daddr {CLIENT_IP} drop; ip daddr 192.0.2.77 ip daddr set {CLIENT_IP}\n}}\n}}\n""")
    client.run("ip address add 192.0.2.77/24 dev eth0")
    with Capture(client) as outside:
        wait_for_ping(client, INNER_IP)
    assert {packet.destination for packet in outside.packets if not packet.outgoing} >= {"192.0.2.77"}
    assert all(packet.payload[0] >> 3 not in (7, 10) for packet in outside.packets if packet.protocol == "udp")


def test_the_server_hears_a_clients_exit_notice(lab, connect):
    lab.script("gone.sh", "touch gone")
    tunnel = connect(TLS + Flags("--script-security 2 --client-disconnect gone.sh", "--explicit-exit-notify 1")).up()
    assert tunnel.client.stop() == 0
    wait_until((lab.dir / "gone").exists, "client-disconnect")


def test_a_client_hears_the_servers_exit_notice(connect):
    tunnel = connect(TLS + Flags("--explicit-exit-notify 1", "--connect-retry 1")).up()
    assert tunnel.server.stop() == 0
    tunnel.start_server()
    tunnel.client.wait_ready(2)
    tunnel.check()


def test_fingerprints_in_place_of_a_ca(connect):
    server, client = (identities()[name].fingerprint() for name in ("server", "stranger"))
    connect(POOL + Flags(f"--cert server.crt --key server.key --dh none --peer-fingerprint {client}",
                         f"--cert stranger.crt --key stranger.key --peer-fingerprint {server}")).check()
