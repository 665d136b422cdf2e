"""What crosses a device."""

import socket
import struct
from dataclasses import dataclass, field

from .host import Host
from .traffic import enlarge_receive_buffer

ETH_P_ALL, ETH_P_IP, ETH_P_IPV6 = 0x0003, 0x0800, 0x86DD
SOL_PACKET, PACKET_STATISTICS = 263, 6
SO_TIMESTAMP = 29
PROTOCOLS = {0: "hop-by-hop", 1: "icmp", 6: "tcp", 17: "udp", 58: "icmp6"}


@dataclass(frozen=True)
class Packet:
    """An IP packet. Ports are 0 unless it is UDP or TCP; `payload` is what follows the last header understood."""

    outgoing: bool
    source: str
    destination: str
    protocol: str
    source_port: int
    destination_port: int
    payload: bytes = field(repr=False)
    raw: bytes = field(repr=False)
    time: float  # when the kernel saw it

    @property
    def is_link_chatter(self) -> bool:
        """Neighbour discovery and multicast reports, which the kernel sends by itself."""
        return self.protocol == "hop-by-hop" or (self.protocol == "icmp6" and 130 <= self.payload[0] <= 143)


def _parse(raw: bytes, outgoing: bool, time: float) -> Packet:
    if raw[0] >> 4 == 4:
        source, destination = socket.inet_ntoa(raw[12:16]), socket.inet_ntoa(raw[16:20])
        number, rest = raw[9], raw[(raw[0] & 15) * 4:]
        later_fragment = int.from_bytes(raw[6:8], "big") & 0x1FFF != 0
    else:
        source, destination = (socket.inet_ntop(socket.AF_INET6, raw[start:start + 16]) for start in (8, 24))
        number, rest = raw[6], raw[40:]
        later_fragment = number == 44
    protocol = "fragment" if later_fragment else PROTOCOLS.get(number, str(number))
    source_port = destination_port = 0
    if protocol in ("udp", "tcp"):
        source_port, destination_port = struct.unpack_from("!HH", rest)
        rest = rest[8 if protocol == "udp" else (rest[12] >> 4) * 4:]
    return Packet(outgoing, source, destination, protocol, source_port, destination_port, rest, raw, time)


class Capture:
    """Records the IP packets on a device, both ways, during a `with` block."""

    def __init__(self, host: Host, device: str = "eth0") -> None:
        self._packets: list[Packet] = []
        self._socket = host.open_socket(socket.AF_PACKET, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        enlarge_receive_buffer(self._socket, 256 << 20)
        self._socket.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMP, 1)
        self._socket.bind((device, ETH_P_ALL))

    def __enter__(self) -> "Capture":
        return self

    def __exit__(self, *_: object) -> None:
        with self._socket:
            self._read()
            _, dropped = struct.unpack("II", self._socket.getsockopt(SOL_PACKET, PACKET_STATISTICS, 8))
        assert dropped == 0, f"the capture missed {dropped} packets"

    @property
    def packets(self) -> list[Packet]:
        """Everything so far, apart from link chatter."""
        if self._socket.fileno() >= 0:
            self._read()
        return [packet for packet in self._packets if not packet.is_link_chatter]

    def _read(self) -> None:
        while True:
            try:
                raw, ((_, _, stamp),), _, (_, ether_type, direction, *_) = self._socket.recvmsg(1 << 17, 64)
            except BlockingIOError:
                return
            except OSError:  # reported once, when the device goes down
                continue
            if ether_type in (ETH_P_IP, ETH_P_IPV6):
                seconds, microseconds = struct.unpack("ll", stamp)
                self._packets.append(_parse(raw, direction == socket.PACKET_OUTGOING, seconds + microseconds / 1e6))
