#!/usr/bin/python3
"""Soaks a server: clients, ours and stock, join, move checked data, rekey every few seconds, and leave or are killed.

Fails on a corrupt byte, a stalled transfer or a crash, or if the memory or descriptors of the server, its helper or
a client that stays throughout end above where they had settled after the first quarter of the run. Needs root.
"""

import argparse
import collections
import os
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).with_name("e2e")))

from harness import SERVER_IP, Host, Lab, Process, transfer, wait_for_ping, wait_until  # noqa: E402
from harness.tunnel import INNER_IP, TLS, WRAPPINGS  # noqa: E402

FLAGS = TLS + WRAPPINGS["tls-crypt-v2"]
CIPHERS = ["AES-256-GCM", "CHACHA20-POLY1305", "AES-128-CBC"]
SERVER = (f"vpn {FLAGS.server} --duplicate-cn --keepalive 1 10 --reneg-sec 5 --data-ciphers {':'.join(CIPHERS)}"
          f" --local {SERVER_IP} 1194 udp --local {SERVER_IP} 1194 tcp --threads 2"
          " --script-security 2 --client-connect /bin/true --client-disconnect /bin/true --status status 5")
TRANSFER_SIZE = 256 << 10
MEMORY_SLACK_KIB = 512
SHEDDING_SECONDS = 7  # by then the server has given back what departed clients used

Usage = dict[str, tuple[int, int]]  # for each process, KiB of memory and descriptors


class Soak:
    def __init__(self, lab: Lab, clients: int, mbits: float) -> None:
        self.counts: collections.Counter[str] = collections.Counter()
        self._pause = 2 * TRANSFER_SIZE * 8 * clients / (mbits * 1e6)
        self._server_host, self._resident_host = lab.pair()
        self._hosts = [lab.behind(self._server_host, f"visitor{number}", number) for number in range(1, clients)]
        self._server = self._server_host.start(SERVER).wait_ready()
        self._resident = self._join(self._resident_host, "vpn", "udp", CIPHERS[0])
        self._status = lab.dir / "status"
        self._stopping = threading.Event()

    def run(self, seconds: float) -> Usage:
        """Runs the clients, then waits for the server to forget the visitors, and returns what is in use."""
        self._stopping.clear()
        with ThreadPoolExecutor(len(self._hosts) + 1) as pool:
            jobs = [pool.submit(self._move_data, self._resident_host, seconds),
                    *(pool.submit(self._visit_repeatedly, host) for host in self._hosts)]
            for job in jobs:
                job.add_done_callback(lambda _: self._stopping.set())
            for job in jobs:
                job.result()
        wait_until(lambda: self._status.read_text().count("\nclient,") == 1, "the server to forget the visitors", 60)
        time.sleep(SHEDDING_SECONDS)
        pids = {"server": self._server.pid, "helper": self._server.children()[0], "client": self._resident.pid}
        return {name: usage(pid) for name, pid in pids.items()}

    def _join(self, host: Host, program: str, proto: str, cipher: str) -> Process:
        client = host.start(f"{program} {FLAGS.client} --remote {SERVER_IP} 1194 {proto} --data-ciphers {cipher}"
                            f" --reneg-sec {random.randint(3, 6)} {'--explicit-exit-notify' * (proto == 'udp')}")
        client.wait_ready()
        wait_for_ping(host, INNER_IP)
        self.counts[f"{program} over {proto}"] += 1
        return client

    def _move_data(self, host: Host, seconds: float) -> None:
        end = time.monotonic() + seconds
        while time.monotonic() < end and not self._stopping.wait(self._pause):
            transfer(host, self._server_host, INNER_IP, TRANSFER_SIZE)
            self.counts["transfers"] += 1

    def _visit_repeatedly(self, host: Host) -> None:
        while not self._stopping.is_set():
            client = self._join(host, random.choice(["vpn", "openvpn"]), random.choice(["udp", "udp", "tcp"]),
                                random.choice(CIPHERS))
            self._move_data(host, random.uniform(1, 15))
            assert client.running, f"`{client.title}` ended by itself:\n{client.log_tail()}"
            if random.random() < 0.5:
                client.kill()
                self.counts["killed"] += 1
            else:
                assert client.stop() == 0, client.log_tail()
                self.counts["left"] += 1
            wait_until(lambda: not host.pids(), "the client's helper to end")


def usage(pid: int) -> tuple[int, int]:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("RssAnon:")[2].split()[0]), len(os.listdir(f"/proc/{pid}/fd"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="VPN in the environment names the binary.")
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--clients", type=int, default=6, help="how many at a time")
    parser.add_argument("--mbits", type=float, default=20, help="the traffic of all clients together, at most")
    arguments = parser.parse_args()

    with Lab() as lab:
        soak = Soak(lab, arguments.clients, arguments.mbits)
        quarters = []
        try:
            for quarter in range(1, 5):
                quarters.append(soak.run(arguments.minutes * 60 / 4))
                print(f"quarter {quarter}: {dict(soak.counts)}\n  (KiB, descriptors): {quarters[-1]}", flush=True)
        except (AssertionError, OSError):
            for host in lab.hosts:
                print(f"--- {host.processes[-1].title}\n{host.processes[-1].log_tail(30)}")
            raise
    grown = [name for name, (memory, descriptors) in quarters[-1].items()
             if memory > quarters[0][name][0] + MEMORY_SLACK_KIB or descriptors > quarters[0][name][1]]
    print(f"FAILED, these grew: {', '.join(grown)}" if grown else "passed")
    return 1 if grown else 0


if __name__ == "__main__":
    sys.exit(main())
