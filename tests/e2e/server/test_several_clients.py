"""A server with several clients, stock and ours."""

import pytest

from harness import (CLIENT_TLS, READY, SERVER_IP, SERVER_IP6, Capture, client_tls, ping, transfer, wait_for_ping,
                     wait_until)
from harness.tunnel import INNER_IP, POINT_TO_POINT, TLS, Flags, Tunnel, data_packets

STOCK_CLIENTS = ("vpn", "openvpn")


@pytest.fixture
def other(lab, server):
    return lab.behind(server, "other", 1)


@pytest.mark.parametrize("device", ["tun", "tap"])
@pytest.mark.parametrize("allowed", [True, False])
def test_client_to_client(server, client, other, allowed, device):
    server.sysctl("net.ipv4.ip_forward", 0)
    flags = Flags(f"--dev {device} {'--client-to-client' * allowed}", f"--dev {device}")
    tunnel = Tunnel(server, client, TLS + flags, STOCK_CLIENTS).up()
    other.start(f"vpn --client --dev {device} --remote {SERVER_IP} {client_tls('bob')}").wait_ready()
    wait_for_ping(other, INNER_IP)
    if allowed:
        assert transfer(other, client, "10.8.0.2", 200_000) == "10.8.0.3"
    else:
        assert not ping(other, "10.8.0.2", timeout=0.5)
    tunnel.check()


def test_the_longest_iroute_wins(lab, server, client, other):
    lab.write("ccd/client", "iroute 172.20.0.0 255.255.0.0\n")
    lab.write("ccd/bob", "iroute 172.20.5.0 255.255.255.0\n")
    client.run("ip address add 172.20.4.1/32 dev lo")
    other.run("ip address add 172.20.5.1/32 dev lo")
    tunnel = Tunnel(server, client, TLS + Flags("--client-config-dir ccd --route 172.20.0.0 255.255.0.0"),
                    STOCK_CLIENTS).up()
    tunnel.start_client(other, client_tls("bob")).wait_ready()
    transfer(server, client, "172.20.4.1", 100_000)
    transfer(server, other, "172.20.5.1", 100_000)
    client.run("ip address add 172.20.5.2/32 dev lo")
    with Capture(server, "tun0") as inside:
        ping(client, INNER_IP, source="172.20.5.2", timeout=0)
        assert ping(client, INNER_IP, source="172.20.4.1")
    assert "172.20.5.2" not in {packet.source for packet in inside.packets}


def test_duplicate_cn_lets_two_devices_share_a_certificate(server, client, other):
    tunnel = Tunnel(server, client, TLS + Flags("--duplicate-cn"), STOCK_CLIENTS).up()
    tunnel.start_client(other).wait_ready()
    assert {transfer(host, server, INNER_IP, 100_000) for host in (client, other)} == {"10.8.0.2", "10.8.0.3"}


def test_max_clients_holds_the_next_client_off_until_one_leaves(server, client, other):
    tunnel = Tunnel(server, client, TLS + Flags("--max-clients 1", "--explicit-exit-notify")).up()
    waiting = tunnel.start_client(other, client_tls("bob"))
    tunnel.server.wait_for_log("max-clients")
    assert READY not in waiting.log and ping(client, INNER_IP)
    tunnel.client.stop()
    waiting.wait_ready()


def test_session_timeout_ends_a_busy_session(server, client):
    tunnel = Tunnel(server, client, TLS + Flags("--session-timeout 2"), STOCK_CLIENTS).up()
    wait_until(lambda: not ping(client, INNER_IP, timeout=0.5), "the session to end")
    tunnel.server.wait_for_log("session-timeout")


def test_a_client_gets_its_address_back_after_a_restart(lab, server, client, other):
    tunnel = Tunnel(server, client, TLS + Flags("--ifconfig-pool-persist pool.txt"), STOCK_CLIENTS).up()
    bob = tunnel.start_client(other, client_tls("bob")).wait_ready()
    bob.kill()
    tunnel.client.kill()
    tunnel.server.stop()
    assert "bob,10.8.0.3" in (lab.dir / "pool.txt").read_text()
    tunnel.start_server()
    tunnel.start_client(other, client_tls("bob")).wait_ready()
    assert other.addresses("tun0") == ["10.8.0.3"]


def test_one_process_serves_udp_and_tcp(server, client, other):
    listeners = f"--local {SERVER_IP} 1194 udp --local {SERVER_IP} 443 tcp --client-to-client"
    tunnel = Tunnel(server, client, TLS + Flags(listeners), STOCK_CLIENTS).up()
    other.start(f"openvpn --client --dev tun --remote {SERVER_IP} 443 tcp {client_tls('bob')}").wait_ready()
    transfer(other, client, "10.8.0.2", 200_000)
    tunnel.check()


@pytest.mark.parametrize("second, prefix", [("192.0.2.99", 24), ("2001:db8::99", 64)])
def test_replies_come_from_the_address_that_was_reached(server, client, second, prefix):
    server.run(f"ip address add {second}/{prefix} dev eth0 preferred_lft 0")
    with Capture(client) as outside:
        Tunnel(server, client, TLS, STOCK_CLIENTS, remote=second).check()
    assert {packet.source for packet in outside.packets if not packet.outgoing} == {second}


def test_one_socket_serves_both_families(server, client, other):
    Tunnel(server, client, TLS + Flags("--duplicate-cn"), STOCK_CLIENTS, remote=SERVER_IP6).check()
    other.start(f"vpn --client --remote {SERVER_IP} {CLIENT_TLS}").wait_ready()
    wait_for_ping(other, INNER_IP)


@pytest.mark.parametrize("flags", [TLS, POINT_TO_POINT], ids=["server", "point-to-point"])
def test_two_of_ours_use_the_epoch_format(server, client, flags):
    tunnel = Tunnel(server, client, flags).up()
    with Capture(client) as outside:
        tunnel.check()
    for outgoing in (True, False):
        # Epoch 1 and the top of a 48-bit counter, where the older format has its 32-bit counter.
        assert {packet[4:8] for packet in data_packets(outside, outgoing)} == {b"\0\1\0\0"}


def test_wrapping_keys_that_we_generate_suit_stock_openvpn(server, client):
    server.run("vpn --genkey tls-crypt-v2-server ours-server.key")
    server.run("vpn --tls-crypt-v2 ours-server.key --genkey tls-crypt-v2-client ours-client.key")
    flags = Flags("--tls-crypt-v2 ours-server.key", "--tls-crypt-v2 ours-client.key")
    Tunnel(server, client, TLS + flags, ("openvpn", "openvpn")).up()


@pytest.mark.parametrize("prepare, identity", [
    ("openssl pkey -in client.key -aes256 -passout file:phrase -out locked.key",
     "--ca ca.crt --cert client.crt --key locked.key --askpass phrase"),
    ("openssl pkcs12 -export -legacy -in client.crt -inkey client.key -certfile ca.crt -passout file:phrase -out p12",
     "--pkcs12 p12 --askpass phrase"),
    ("mkdir trusted && cp ca.crt trusted && openssl rehash trusted",
     "--capath trusted --cert client.crt --key client.key"),
], ids=["encrypted-key", "old-pkcs12", "capath"])
def test_other_forms_of_identity(lab, server, client, prepare, identity):
    lab.write("phrase", "open sesame\n", 0o600)
    client.run(prepare)
    flags = Flags(TLS.server, f"--client --remote-cert-tls server {identity}")
    Tunnel(server, client, flags, ("openvpn", "vpn")).up()
