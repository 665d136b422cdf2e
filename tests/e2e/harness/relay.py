"""A bad network for one UDP client, in userspace, so that it needs nothing of the kernel."""

import heapq
import itertools
import random
import select
import socket
import threading
import time
from dataclasses import dataclass

from .host import Host
from .lab import SERVER_IP
from .traffic import enlarge_receive_buffer

Address = tuple[str, int]


@dataclass
class Weather:
    """What happens to each datagram, either way. Times are in seconds; jitter reorders."""

    delay: float = 0
    jitter: float = 0
    loss: float = 0
    duplication: float = 0
    damage: float = 0


class Relay:
    """During a `with` block, a client that dials REMOTE reaches the server's port 1194 through `weather`."""

    PORT = 2194
    REMOTE = f"{SERVER_IP} {PORT}"

    def __init__(self, server: Host, client: Host, weather: Weather, seed: int = 1) -> None:
        self.weather = weather
        self._client_host = client
        self._client_address: Address = ("", 0)
        self._chance = random.Random(seed)
        self._in_flight: list[tuple[float, int, bool, bytes]] = []  # due, serial, towards the server, datagram
        self._serials = itertools.count()
        self._client_side = self._open(server, self.PORT)
        self._server_side = self._open(client, 0)
        self._rebinding = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def rebind(self) -> None:
        """Does what a NAT does when it forgets a flow: the server sees a new port, and the old one is dead."""
        self._rebinding.set()

    def __enter__(self) -> "Relay":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()
        self._client_side.close()
        self._server_side.close()

    @staticmethod
    def _open(host: Host, port: int) -> socket.socket:
        opened = host.open_socket()
        enlarge_receive_buffer(opened)
        opened.bind(("", port))
        return opened

    def _run(self) -> None:
        while not self._stopping.is_set():
            if self._rebinding.is_set():
                self._rebinding.clear()
                with self._server_side:
                    self._server_side = self._open(self._client_host, 0)
            pause = self._in_flight[0][0] - time.monotonic() if self._in_flight else 0.02
            for side in select.select([self._client_side, self._server_side], [], [], max(pause, 0))[0]:
                datagram, source = side.recvfrom(65535)
                if side is self._client_side:
                    self._client_address = source
                self._admit(datagram, side is self._client_side)
            self._deliver_due()

    def _admit(self, datagram: bytes, to_server: bool) -> None:
        weather, chance = self.weather, self._chance
        if chance.random() < weather.loss:
            return
        if chance.random() < weather.damage:
            damaged = bytearray(datagram)
            damaged[chance.randrange(len(damaged))] ^= 1 << chance.randrange(8)
            datagram = bytes(damaged)
        for _ in range(1 + (chance.random() < weather.duplication)):
            due = time.monotonic() + weather.delay + chance.uniform(0, weather.jitter)
            heapq.heappush(self._in_flight, (due, next(self._serials), to_server, datagram))

    def _deliver_due(self) -> None:
        while self._in_flight and self._in_flight[0][0] <= time.monotonic():
            _, _, to_server, datagram = heapq.heappop(self._in_flight)
            if to_server:
                self._server_side.sendto(datagram, (SERVER_IP, 1194))
            else:
                self._client_side.sendto(datagram, self._client_address)
