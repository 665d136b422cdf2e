#!/usr/bin/python3
"""Compares vpn with OpenVPN and wireguard-go between two throwaway network namespaces.

    sudo tests/compare.py                       # everything, in about twenty minutes
    sudo tests/compare.py --rounds 1 bulk       # one table, quickly

Contenders take turns within each round, so that a machine whose speed drifts treats them alike, and each figure is the
median of the rounds. The binary is $VPN, by default build/release/vpn. It also needs the packages iperf3, sockperf,
openvpn, ethtool, wireguard-tools, and wireguard-go 0.0.20231211 or later (on Debian 12, from bookworm-backports):
older ones have no offloads and are no fair rival.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

os.environ.setdefault("VPN", str(Path(__file__).parents[1] / "build/release/vpn"))
sys.path.insert(0, str(Path(__file__).with_name("e2e")))

from harness import CLIENT_IP, SERVER_IP, VPN, Host, Lab, Process, wait_for_ping, wait_until  # noqa: E402
from harness.tunnel import ADDRESSES, INNER_IP, SECRET, STATIC, TLS, TRANSPORTS, WRAPPINGS, Tunnel, both  # noqa: E402

GCM = TLS + WRAPPINGS["tls-crypt"] + both("--data-ciphers AES-256-GCM")
MODES = {
    "tls": GCM,
    "secret": SECRET,
    "chacha": GCM + both("--data-ciphers CHACHA20-POLY1305"),
    "tcp": GCM + TRANSPORTS["tcp"],
    "cbc": STATIC,
    "none": ADDRESSES + SECRET + both("--cipher none --auth none"),
}
TOOLS = ("iperf3", "sockperf", "openvpn", "ethtool", "wg", "wireguard-go", "tc")


@dataclass(frozen=True)
class Course:
    """A running tunnel, and how long to measure it for."""

    server: Host
    client: Host
    client_end: Process
    seconds: int

    def iperf(self, options: str) -> tuple[int, float]:
        """The bytes that arrived, and the seconds that they took."""
        listener = self.server.start(f"iperf3 --server --one-off --bind {INNER_IP}")
        self.server.wait_for_port(5201, "tcp")
        report = self.client.run(f"iperf3 --json --client {INNER_IP} --time {self.seconds} {options}",
                                 timeout=self.seconds + 30)
        listener.wait()
        received = json.loads(report.stdout)["end"]["sum_received"]
        return received["bytes"], received["seconds"]


Figures = dict[str, float]


def machine_cpu_seconds() -> float:
    fields = [int(field) for field in Path("/proc/stat").read_text().split()[1:8]]
    idle, iowait = fields[3:5]
    return (sum(fields) - idle - iowait) / os.sysconf("SC_CLK_TCK")


def proportional_mib(process: Process) -> float:
    rollups = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in [process.pid, *process.children()])
    return sum(int(kib) for kib in re.findall(r"^Pss: +(\d+)", rollups, re.MULTILINE)) / 1024


def bulk(course: Course) -> Figures:
    before = machine_cpu_seconds()
    up, up_seconds = course.iperf("--congestion cubic")
    down, down_seconds = course.iperf("--congestion cubic --reverse")
    return {"up, Gbit/s": up * 8e-9 / up_seconds, "down, Gbit/s": down * 8e-9 / down_seconds,
            "CPU, ns/byte": (machine_cpu_seconds() - before) * 1e9 / (up + down),
            "client, MiB": proportional_mib(course.client_end)}


def plain_link(course: Course) -> Figures:
    for host in (course.server, course.client):
        host.run("ethtool -K eth0 tso off tx-udp-segmentation off gro on")
    return bulk(course)


def small_packets(course: Course) -> Figures:
    course.server.start(f"sockperf server --tcp -i {INNER_IP} -p 7000")
    course.server.wait_for_port(7000, "tcp")
    report = course.client.run(f"sockperf ping-pong --tcp --full-rtt -t 1 -i {INNER_IP} -p 7000").stdout
    size, seconds = course.iperf("--udp --bitrate 0 --length 64 --window 2M")
    return {"round trip, us": float(re.findall(r"percentile 50\.000 = +([\d.]+)", report)[0]),
            "64-byte kpkt/s": size / 64e3 / seconds}


def loaded_ping(course: Course) -> Figures:
    for host in (course.server, course.client):
        host.run("tc qdisc add dev eth0 root tbf rate 50mbit burst 32k latency 200ms")
    figures = {}
    for direction, options in (("up", ""), ("down", "--reverse")):
        pings = course.client.start(f"sleep 1; exec ping -n -i 0.05 -w {course.seconds} {INNER_IP}")
        size, seconds = Course(course.server, course.client, course.client_end, course.seconds + 1).iperf(
            f"--congestion cubic {options}")
        pings.wait()
        figures[f"{direction}, Mbit/s"] = size * 8e-6 / seconds
        figures[f"{direction}, ping ms"] = statistics.median(map(float, re.findall(r"time=([\d.]+)", pings.log)))
        time.sleep(0.5)  # for the link's queue to empty
    return figures


@dataclass(frozen=True)
class Table:
    title: str
    measure: Callable[[Course], Figures]
    contenders: str  # `wireguard`, PROGRAM/MODE, SERVER+CLIENT/MODE or vpn/MODE/THREADS


TABLES = {
    "bulk": Table("One TCP stream", bulk, "vpn/tls vpn/secret vpn/chacha wireguard openvpn/tls"),
    "plain": Table("The same, on a link that carries only wire-sized packets", plain_link,
                   "vpn/tls vpn/secret wireguard"),
    "modes": Table("Other modes", bulk, "vpn/tcp openvpn/tcp vpn/cbc openvpn/cbc vpn/none openvpn/none"),
    "mixed": Table("OpenVPN at one end (server+client)", bulk, "vpn+openvpn/tls openvpn+vpn/tls openvpn/tls"),
    "small": Table("Small packets", small_packets, "vpn/tls wireguard openvpn/tls"),
    "loaded": Table("Ping while a transfer fills a 50 Mbit/s link", loaded_ping, "vpn/tls wireguard openvpn/tls"),
    "workers": Table("One and two workers on the server", bulk, "vpn/tls/1 vpn/tls/2"),
}


def start_wireguard(host: Host, number: int, peer: Host, peer_address: str) -> Process:
    process = host.start("wireguard-go --foreground wg0")
    wait_until(host.path("/run/wireguard/wg0.sock").exists, "wireguard-go to start")
    host.run(f"wg set wg0 listen-port 51820 private-key {host.name}.wg peer $(wg pubkey <{peer.name}.wg) "
             f"allowed-ips 10.8.0.0/24 endpoint {peer_address}:51820 && "
             f"ip address add 10.8.0.{number}/24 dev wg0 && ip link set wg0 up")
    return process


def start(contender: str, server: Host, client: Host) -> Process:
    """Brings a tunnel up and returns its client end."""
    if contender == "wireguard":
        server.run("umask 077; wg genkey >server.wg; wg genkey >client.wg")
        start_wireguard(server, 1, client, CLIENT_IP)
        return start_wireguard(client, 2, server, SERVER_IP)
    programs, mode, *threads = contender.split("/")
    server_program, _, client_program = programs.partition("+")
    options = "".join(f" --threads {count}" for count in threads)
    return Tunnel(server, client, MODES[mode], (server_program + options, client_program or server_program)).client


def run_table(table: Table, rounds: int, seconds: int) -> dict[str, Figures]:
    runs: dict[str, list[Figures]] = {contender: [] for contender in table.contenders.split()}
    for number in range(rounds):
        for contender, figures in runs.items():
            print(f"round {number + 1} of {rounds}: {contender}", file=sys.stderr)
            with Lab() as lab:
                server, client = lab.pair()
                client_end = start(contender, server, client)
                wait_for_ping(client, INNER_IP)
                figures.append(table.measure(Course(server, client, client_end, seconds)))
    return {contender: {name: statistics.median(run[name] for run in figures) for name in figures[0]}
            for contender, figures in runs.items()}


def print_table(title: str, rows: dict[str, Figures]) -> None:
    names = list(next(iter(rows.values())))
    print(f"\n{title}\n\n| {'':16} |" + "".join(f" {name:>14} |" for name in names))
    print(f"|{'-' * 18}|" + f"{'-' * 15}:|" * len(names))
    for contender, figures in rows.items():
        print(f"| {contender:16} |" + "".join(f" {figures[name]:14.2f} |" for name in names), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of: {', '.join(TABLES)}")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=3, help="of each transfer")
    parser.add_argument("--contenders", help="instead of each table's own, as in 'vpn/tcp openvpn+vpn/tcp'")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.tables if name not in TABLES]:
        parser.error(f"there is no table '{unknown[0]}'; choose from {', '.join(TABLES)}")
    if min(arguments.rounds, arguments.seconds) < 1:
        parser.error("--rounds and --seconds must be at least 1")
    if os.geteuid() != 0:
        sys.exit("namespaces need root; run this with sudo")
    if not VPN.exists():
        sys.exit(f"{VPN} is missing; build it with `cmake --preset release && cmake --build --preset release`")
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        sys.exit(f"{', '.join(missing)}: not installed; --help lists the packages")

    for name in arguments.tables or TABLES:
        table = TABLES[name]
        table = Table(table.title, table.measure, arguments.contenders or table.contenders)
        print_table(table.title, run_table(table, arguments.rounds, arguments.seconds))


main()
