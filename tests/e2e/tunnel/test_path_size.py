"""TCP through a tunnel whose path takes only small packets, and drops fragments."""

import contextlib
import random
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import ping
from harness.host import family_of
from harness.tunnel import INNER_IP, INNER_IP6, POOL6, SECRET, STATIC, TLS, Flags, Tunnel

# The flags, and what runs on the server and on the client.
MODES = {
    "tls": (TLS, ("vpn", "vpn")),
    "secret": (SECRET, ("vpn", "vpn")),
    "static": (STATIC, ("vpn", "vpn")),
    "tls-stock-server": (TLS, ("openvpn", "vpn")),
    "tls-stock-client": (TLS, ("vpn", "openvpn")),
    "static-stock-server": (STATIC, ("openvpn", "vpn")),
    "static-stock-client": (STATIC, ("vpn", "openvpn")),
}


class Way:
    """client - near - far - server. It can be narrowed at the client's own link, or between the routers."""

    def __init__(self, lab):
        self.server, self.far, self.near = lab.host("server"), lab.host("far"), lab.host("near")
        lab.link(self.server, "198.51.100.1/24", self.far, "198.51.100.254/24")
        lab.link(self.far, "203.0.113.1/24", self.near, "203.0.113.2/24")
        self.client = lab.behind(self.near, "client", 0)
        self.far.forward()
        for host, gateway in ((self.server, "198.51.100.254"), (self.far, "203.0.113.2"), (self.near, "203.0.113.1")):
            host.run(f"ip route add default via {gateway}")
        for host in (self.server, self.client):
            host.disable_offloads("eth0")
            host.drop_incoming("iifname eth0 ip frag-off & 0x3fff != 0")

    def narrow(self, where, mtu=1300):
        if where == "black-hole":
            for host in (self.server, self.client):
                host.drop_incoming("iifname eth0 icmp type destination-unreachable")
        own = where == "own-link"
        for host, device in [(self.client, 0), (self.near, 1)] if own else [(self.far, 1), (self.near, 0)]:
            host.run(f"ip link set eth{device} mtu {mtu}")

    def tunnel(self, mode, extra=Flags()):
        flags, programs = MODES[mode]
        return Tunnel(self.server, self.client, flags + extra, programs, "198.51.100.1").up()

    @contextlib.contextmanager
    def connection(self, address=INNER_IP):
        """The client's end and the server's end of a TCP connection."""
        with (self.server.open_socket(family_of(address), socket.SOCK_STREAM) as listener,
              self.client.open_socket(family_of(address), socket.SOCK_STREAM) as near):
            listener.bind((address, 0))
            listener.listen()
            near.connect(listener.getsockname())
            with listener.accept()[0] as far:
                far.settimeout(near.gettimeout())
                yield near, far


def carry(sender, receiver):
    data, received = random.randbytes(300_000), b""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(sender.sendall, data)
        while len(received) < len(data) and (chunk := receiver.recv(1 << 18)):
            received += chunk
    assert received == data


@pytest.mark.parametrize("mode", ["tls", "secret", "static", "tls-stock-server", "static-stock-server"])
def test_the_first_connection_is_clamped_to_the_own_link(lab, mode):
    way = Way(lab)
    way.narrow("own-link")
    way.server.stop_dropping()  # so a probe that went in fragments would be answered
    way.tunnel(mode)
    with way.connection() as (near, far):
        assert all(end.getsockopt(socket.SOL_TCP, socket.TCP_MAXSEG) <= 1208 for end in (near, far))
        carry(far, near)
        carry(near, far)


@pytest.mark.parametrize("mode", ["static", "tls-stock-client", "static-stock-server", "static-stock-client"])
def test_the_first_connection_crosses_a_narrow_router(lab, mode):
    way = Way(lab)
    way.narrow("router")
    way.tunnel(mode)
    with way.connection() as (near, far):
        carry(near, far)
        carry(far, near)
    assert not ping(way.client, INNER_IP, 1400, timeout=0.2), "the path must really lose what is too large"


@pytest.mark.parametrize("mode, where, address", [("tls-stock-server", "black-hole", INNER_IP),
                                                  ("tls-stock-client", "router", INNER_IP6),
                                                  ("static-stock-server", "own-link", INNER_IP)])
def test_a_connection_goes_on_both_ways_when_the_path_shrinks_under_it(lab, mode, where, address):
    way = Way(lab)
    way.tunnel(mode, POOL6 if address == INNER_IP6 else Flags()).up(address)
    with way.connection(address) as (near, far):
        carry(near, far)
        carry(far, near)
        way.narrow(where, 1400)
        carry(near, far)
        carry(far, near)
    assert not ping(way.client, INNER_IP, 1400, timeout=0.2), "the path must really lose what is too large"
