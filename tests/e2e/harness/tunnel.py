"""The usual ways to configure a tunnel, in flags that `vpn` and `openvpn` both take, and a tunnel made from them."""

from dataclasses import dataclass

from .capture import Capture
from .host import Host
from .lab import SERVER_IP
from .pki import CLIENT_TLS, SERVER_TLS
from .process import Process
from .traffic import ping, transfer, wait_for_ping

INNER_IP, INNER_IP6 = "10.8.0.1", "fd00:8::1"  # the server's, inside the tunnel
DATA_V1, DATA_V2 = 6, 9


@dataclass(frozen=True)
class Flags:
    """For the two ends. They add up, and as on any command line the last setting wins."""

    server: str = ""
    client: str = ""

    def __add__(self, other: "Flags") -> "Flags":
        return Flags(f"{self.server} {other.server}".strip(), f"{self.client} {other.client}".strip())


def both(flags: str) -> Flags:
    return Flags(flags, flags)


SECRET = both("--secret key")
ADDRESSES = Flags("--dev tun --ifconfig 10.8.0.1 10.8.0.2", "--dev tun --ifconfig 10.8.0.2 10.8.0.1")
ADDRESSES6 = Flags("--ifconfig-ipv6 fd00:8::1/64 fd00:8::2", "--ifconfig-ipv6 fd00:8::2/64 fd00:8::1")
STATIC = ADDRESSES + SECRET + both("--cipher AES-256-CBC --auth SHA256")
CERTIFICATES = Flags(SERVER_TLS, CLIENT_TLS)
POOL = Flags("--dev tun --server 10.8.0.0 255.255.255.0 --topology subnet", "--dev tun --client --nobind")
POOL6 = Flags("--server-ipv6 fd00:8::/64")
TLS = POOL + CERTIFICATES
POINT_TO_POINT = ADDRESSES + CERTIFICATES + Flags("--tls-server", "--tls-client")

TRANSPORTS = {"udp": Flags(), "tcp": Flags("--proto tcp-server", "--proto tcp-client")}
WRAPPINGS = {
    "plain": Flags(),
    "tls-auth": Flags("--tls-auth key 0", "--tls-auth key 1"),
    "tls-crypt": both("--tls-crypt key"),
    "tls-crypt-v2": Flags("--tls-crypt-v2 v2-server.key", "--tls-crypt-v2 v2-client.key"),
}


class Tunnel:
    """Starts a server and then a client. `programs` names what runs at each end."""

    def __init__(self, server: Host, client: Host, flags: Flags, programs: tuple[str, str] = ("vpn", "vpn"),
                 remote: str = SERVER_IP) -> None:
        self.server_host, self.client_host = server, client
        self._server_command = f"{programs[0]} {flags.server}"
        self._proto = "tcp" if "--proto tcp" in flags.server else "udp"
        self._client_command = f"{programs[1]} --remote {remote} {flags.client}"
        self.server = self.start_server()
        self.client = self.start_client(client)

    def start_server(self) -> Process:
        self.server = self.server_host.start(self._server_command)
        self.server_host.wait_for_port(1194, self._proto, self.server)
        return self.server

    def start_client(self, host: Host, flags: str = "") -> Process:
        """A further client like the first."""
        return host.start(f"{self._client_command} {flags}")

    def up(self, address: str = INNER_IP) -> "Tunnel":
        """Waits until the tunnel carries a ping."""
        wait_for_ping(self.client_host, address)
        return self

    def check(self, address: str = INNER_IP, size: int = 256 << 10) -> "Tunnel":
        """Fails unless the tunnel carries full-size pings, fragmented ones and a transfer each way."""
        self.up(address)
        for payload in (1472, 1500, 4000):
            assert ping(self.client_host, address, payload), f"no reply to a ping of {payload} bytes"
        transfer(self.client_host, self.server_host, address, size)
        return self


def data_packets(capture: Capture, outgoing: bool = True) -> list[bytes]:
    """The TLS-mode data packets that went one way over UDP."""
    return [packet.payload for packet in capture.packets if packet.protocol == "udp" and packet.outgoing == outgoing
            and packet.payload and packet.payload[0] >> 3 in (DATA_V1, DATA_V2)]


def key_changes(capture: Capture, outgoing: bool = True) -> int:
    """How often the data packets that went one way moved on to another key id."""
    ids = [packet[0] & 7 for packet in data_packets(capture, outgoing)]
    return sum(new != old for old, new in zip(ids, ids[1:]))
