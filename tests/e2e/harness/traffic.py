"""Pings and transfers between hosts, checked byte for byte."""

import contextlib
import os
import random
import select
import socket
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from .host import Host, family_of
from .waiting import PATIENCE, wait_until

SO_RCVBUFFORCE = 33
UDP_SEGMENT = 103


def enlarge_receive_buffer(receiver: socket.socket, size: int = 32 << 20) -> None:
    receiver.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, size)


def internet_checksum(data: bytes) -> bytes:
    return (0xFFFF - int.from_bytes(data + bytes(len(data) % 2), "big") % 0xFFFF).to_bytes(2, "big")


class Pinger:
    """Sends echo requests and counts intact replies. In a `with` block it pings all the time, in the background."""

    def __init__(self, host: Host, address: str, size: int = 56, source: str = "", interval: float = 0.02,
                 grace: float = 5) -> None:
        self.sent = 0
        self.duplicates = 0
        self._answered: set[int] = set()
        self._address = address
        self._interval = interval
        self._grace = grace  # for the last replies, when the block ends
        self._ipv6 = ":" in address
        self._id = os.urandom(2)
        self._payload = os.urandom(size)
        self._socket = host.open_socket(family_of(address), socket.SOCK_RAW, 58 if self._ipv6 else 1)
        enlarge_receive_buffer(self._socket)
        if source:
            self._socket.bind((source, 0))
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._ping_until_stopped, daemon=True)

    @property
    def received(self) -> int:
        return len(self._answered)

    @property
    def lost(self) -> int:
        return self.sent - self.received

    def send(self) -> None:
        head = bytes([128 if self._ipv6 else 8, 0])
        rest = self._id + struct.pack("!H", self.sent) + self._payload
        self.sent += 1
        with contextlib.suppress(OSError):  # no route, or a firewall: a lost ping
            self._socket.sendto(head + internet_checksum(head + rest) + rest, (self._address, 0))

    def collect(self, timeout: float) -> None:
        """Reads replies until none is missing or the time is up."""
        deadline = time.monotonic() + timeout
        while self.lost and select.select([self._socket], [], [], max(0, deadline - time.monotonic()))[0]:
            reply = self._socket.recv(65535)[0 if self._ipv6 else 20:]
            if reply[0] == (129 if self._ipv6 else 0) and reply[4:6] == self._id and reply[8:] == self._payload:
                number = int.from_bytes(reply[6:8], "big")
                self.duplicates += number in self._answered
                self._answered.add(number)

    def close(self) -> None:
        self._socket.close()

    def _ping_until_stopped(self) -> None:
        while not self._stopping.wait(self._interval):
            self.send()
            self.collect(0)

    def __enter__(self) -> "Pinger":
        self.send()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()
        self.collect(self._grace)
        self.close()


def ping(host: Host, address: str, size: int = 56, source: str = "", timeout: float = 10) -> bool:
    """Whether one echo request is answered. Where it must not be, pass a short timeout."""
    with contextlib.closing(Pinger(host, address, size, source)) as pinger:
        pinger.send()
        pinger.collect(timeout)
        return pinger.received == 1


def wait_for_ping(host: Host, address: str, size: int = 56, source: str = "", timeout: float = PATIENCE) -> float:
    """Pings until there is an answer, and returns the seconds that took."""
    start = time.monotonic()
    with contextlib.closing(Pinger(host, address, size, source)) as pinger:

        def answered() -> bool:
            pinger.send()
            pinger.collect(0.02)
            return pinger.received > 0

        wait_until(answered, f"{address} to answer {host.name}", timeout)
    return time.monotonic() - start


def _send_stream(sender: socket.socket, data: bytes) -> None:
    sender.sendall(data)
    sender.shutdown(socket.SHUT_WR)


def _expect_stream(receiver: socket.socket, data: bytes) -> None:
    offset = 0
    while chunk := receiver.recv(1 << 18):
        assert data.startswith(chunk, offset), f"corrupt data within {len(chunk)} bytes of offset {offset}"
        offset += len(chunk)
    assert offset == len(data), f"{offset} of {len(data)} bytes arrived"


def transfer(source: Host, target: Host, address: str, size: int = 1 << 20, timeout: float = PATIENCE) -> str:
    """Moves `size` random bytes each way at once over TCP to `address` of `target`, or fails the test.

    Returns the address that the target saw the connection come from.
    """
    family = family_of(address)
    with (target.open_socket(family, socket.SOCK_STREAM) as listener,
          source.open_socket(family, socket.SOCK_STREAM) as near):
        listener.bind((address, 0))
        listener.listen()
        near.settimeout(timeout)
        near.connect(listener.getsockname())
        far, seen_from = listener.accept()
        far.settimeout(timeout)
        there, back = random.randbytes(size), random.randbytes(size)
        with far, ThreadPoolExecutor(4) as pool:
            jobs = [pool.submit(_expect_stream, far, there), pool.submit(_expect_stream, near, back),
                    pool.submit(_send_stream, near, there), pool.submit(_send_stream, far, back)]
            for job in jobs:
                job.result()
    return str(seen_from[0])


def transfer_datagrams(source: Host, target: Host, address: str, size: int = 1200, bursts: int = 8,
                       segmented: bool = False) -> None:
    """Sends bursts of random UDP datagrams, which must all arrive, intact and in order.

    With `segmented` a burst is one GSO send, which reaches a TUN device as one large packet.
    """
    family = family_of(address)
    with target.open_socket(family) as receiver, source.open_socket(family) as sender:
        enlarge_receive_buffer(receiver)
        receiver.bind((address, 0))
        sender.connect(receiver.getsockname())
        if segmented:
            sender.setsockopt(socket.SOL_UDP, UDP_SEGMENT, size)
        for _ in range(bursts):
            burst = [random.randbytes(size) for _ in range(15)] + [random.randbytes(size // 2 + 1)]
            for message in [b"".join(burst)] if segmented else burst:
                sender.send(message)
            assert [receiver.recv(65535) for _ in burst] == burst, "datagrams were altered or reordered"
