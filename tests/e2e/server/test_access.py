"""Access rules, held against a stock client that routes whatever it likes into the tunnel."""

import json
import socket
import statistics

import pytest

from harness import ping, transfer, wait_for_ping, wait_until
from harness.operating import SERVER, client_flags, clients_of, connect

LAN = {"ipv4": "172.16.1.2", "ipv6": "fd00:16:1::2"}
GATEWAY = {"ipv4": "10.8.0.1", "ipv6": "fd00:8::1"}
ROUTES = "--route 172.16.1.0 255.255.255.0 --route-ipv6 fd00:16:1::/64"
FRAGMENTED = 5000


def socket_for(host, address, kind=socket.SOCK_DGRAM):
    return host.open_socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)


def denied(server):
    return clients_of(server)["alice"]["drops"]["denied"]


def assert_denied(server, action, packets=1):
    before = denied(server)
    action()
    wait_until(lambda: denied(server) >= before + packets, "the packets to be denied")


def assert_nothing_came(receiver):
    receiver.setblocking(False)
    with pytest.raises(BlockingIOError):
        receiver.recv(1)


def start(lab, server, client, rules, flags=""):
    lan = lab.behind(server, "lan", 1)
    lab.write("ccd/alice", rules)
    server.start(f"vpn {SERVER} --server-ipv6 fd00:8::/64 --client-config-dir ccd {flags}").wait_ready()
    connect(client, "alice", ROUTES, program="openvpn")
    for family in LAN:
        wait_for_ping(lan, clients_of(server)["alice"][family])
    return lan


@pytest.mark.parametrize("family", LAN)
def test_a_contractor_reaches_one_service_and_answers_everyone(lab, server, client, family):
    host = LAN[family]
    lan = start(lab, server, client, f"allow {host} tcp 32768-65535\nallow {host} udp 5000\n")
    transfer(client, lan, host, 200_000)
    with socket_for(lan, host) as allowed, socket_for(lan, host) as other, socket_for(client, host) as sender:
        allowed.bind((host, 5000))
        other.bind((host, 5001))
        assert_denied(server, lambda: sender.sendto(bytes(FRAGMENTED), (host, 5001)), packets=4)
        sender.sendto(bytes(FRAGMENTED), (host, 5000))
        assert len(allowed.recv(65535)) == FRAGMENTED
        assert_nothing_came(other)
    for address in host, GATEWAY[family]:
        assert_denied(server, lambda: ping(client, address, timeout=0))

    alice = clients_of(server)["alice"][family]
    transfer(server, client, alice, 200_000)
    assert ping(server, alice, FRAGMENTED)
    with socket_for(server, alice) as caller, pytest.raises(ConnectionRefusedError):
        caller.connect((alice, 9))
        caller.send(b"anyone?")
        caller.recv(1)


@pytest.mark.parametrize("flags", ["", "--client-to-client"])
def test_rules_hold_between_clients(lab, server, client, flags):
    other = start(lab, server, client, "allow 172.16.9.9", flags)
    connect(other, "bob")
    alice, bob = (clients_of(server)[name]["ipv4"] for name in ("alice", "bob"))
    transfer(other, client, alice, 200_000)
    assert_denied(server, lambda: ping(client, bob, timeout=0))


def test_port_53_is_open_only_while_the_server_itself_answers_there(lab, server, client):
    query, address = bytes(12), (GATEWAY["ipv4"], 53)
    with socket_for(server, "0.0.0.0") as foreign, socket_for(client, "0.0.0.0") as asker:
        foreign.bind(("0.0.0.0", 53))
        start(lab, server, client, "allow 172.16.1.2\n", "--name-server")
        assert_denied(server, lambda: asker.sendto(query, address))
        assert_nothing_came(foreign)
        foreign.close()
        server.run("vpn reload")
        asker.sendto(query, address)
        assert asker.recvfrom(512)[1] == address


def test_a_reload_cuts_the_connections_that_lose_their_rule(lab, server, client):
    host = LAN["ipv4"]
    lan = start(lab, server, client, f"allow {host} tcp 443", "--metrics 9176")
    with socket_for(lan, host, socket.SOCK_STREAM) as listener, socket_for(client, host, socket.SOCK_STREAM) as near:
        listener.bind((host, 443))
        listener.listen()
        near.connect((host, 443))
        with listener.accept()[0] as far:
            lab.write("ccd/alice", f"allow {host} icmp")
            server.run("vpn reload")
            far.send(b"still there?")
            assert near.recv(100) == b"still there?"
            assert_denied(server, lambda: near.send(b"yes"))
            assert ping(client, host)
            assert_nothing_came(far)
    assert " denied" in server.run("vpn status").stdout
    with server.open_socket(kind=socket.SOCK_STREAM) as scraper:
        scraper.connect(("127.0.0.1", 9176))
        scraper.sendall(b"GET /metrics HTTP/1.1\r\n\r\n")
        assert 'vpn_denied_packets_total{client="alice"' in scraper.makefile().read()


@pytest.mark.parametrize("mishap", ["mv ccd elsewhere", "ln -sf ../gone ccd/alice"])
def test_a_client_whose_rules_cannot_be_found_is_not_let_in_without_them(lab, server, client, mishap):
    lab.write("ccd/alice", "allow 172.16.9.9")
    listener = server.start(f"vpn {SERVER} --client-config-dir ccd").wait_ready()
    server.run(mishap)
    client.start(f"vpn {client_flags('alice')}").wait_for_log("a fault of its own")
    assert "ccd/alice" in listener.log and not clients_of(server)


@pytest.mark.slow
@pytest.mark.parametrize("options", ["", "--reverse", "--parallel 16", "--udp --bitrate 0 --length 64"])
def test_measure_the_cost_of_rules(lab, server, client, options):
    """Prints the figures of docs/performance.md; run it with -s. The rule that matches is the last of 100."""
    rules = [f"allow 172.16.{number}.0/24 tcp 443" for number in range(99)] + [f"allow {GATEWAY['ipv4']} 5201"]
    lab.write("ccd/alice", "")
    server.start(f"vpn {SERVER} --client-config-dir ccd").wait_ready()
    connect(client, "alice")

    def rate(lines):
        lab.write("ccd/alice", "\n".join(lines))
        server.run("vpn reload")
        listener = server.start("iperf3 --server --one-off")
        server.wait_for_port(5201, "tcp")
        report = client.run(f"iperf3 --json --client {GATEWAY['ipv4']} --time 1 {options}").stdout
        listener.wait()
        return json.loads(report)["end"]["sum_received"]["bits_per_second"]

    # Each goes first in turn.
    ratios = [rate(rules) / rate([]) if turn % 2 else 1 / (rate([]) / rate(rules)) for turn in range(80)]
    print(f"\n{options or 'up'}: median {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")
    assert statistics.median(ratios) >= 0.95
