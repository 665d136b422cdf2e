#!/usr/bin/python3
"""Compares vpn with OpenVPN and wireguard-go between two throwaway network namespaces.

    sudo tests/compare.py                       # everything, in about half an hour
    sudo tests/compare.py --rounds 1 bulk       # one table, quickly

Contenders take turns within each round, so that a machine whose speed drifts treats them alike, and each figure is the
rounds' median and range. The binary is $VPN, by default build/release/vpn, and slow_line must be beside it:

    cmake --preset release -DVPN_TESTS=ON && cmake --build --preset release --target vpn slow_line

It also needs the packages iperf3, sockperf, openvpn, ethtool, wireguard-tools, and wireguard-go 0.0.20231211 or later
(on Debian 12, from bookworm-backports): older ones have no offloads and are no fair rival.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Callable

os.environ.setdefault("VPN", str(Path(__file__).resolve().parents[2] / "build/release/vpn"))
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness import CLIENT_IP, SERVER_IP, Host, Lab, Process, wait_for_ping, wait_until  # noqa: E402
from harness.line import require_root_and_programs, slow_pair, spread  # noqa: E402
from harness.tunnel import (ADDRESSES, INNER_IP, SECRET, STATIC, TLS, TRANSPORTS, WRAPPINGS,  # noqa: E402
                            Flags, Tunnel, both)

GCM = TLS + WRAPPINGS["tls-crypt"] + both("--data-ciphers AES-256-GCM") + Flags(server="--duplicate-cn")
MODES = {
    "tls": GCM,
    "secret": SECRET,
    "chacha": GCM + both("--data-ciphers CHACHA20-POLY1305"),
    "tcp": GCM + TRANSPORTS["tcp"],
    "cbc": STATIC,
    "none": ADDRESSES + SECRET + both("--cipher none --auth none"),
}
TOOLS = ("iperf3", "sockperf", "openvpn", "ethtool", "wg", "wireguard-go", "tc")
DIRECTIONS = {"up": "", "down": "--reverse"}


@dataclass(frozen=True)
class Course:
    """A running tunnel, and how long to measure it for."""

    server: Host
    client: Host
    server_end: Process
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


def small_packets(course: Course) -> Figures:
    course.server.start(f"sockperf server --tcp -i {INNER_IP} -p 7000")
    course.server.wait_for_port(7000, "tcp")
    report = course.client.run(f"sockperf ping-pong --tcp --full-rtt -t 1 -i {INNER_IP} -p 7000").stdout
    size, seconds = course.iperf("--udp --bitrate 0 --length 64 --window 2M")
    return {"round trip, us": float(re.findall(r"percentile 50\.000 = +([\d.]+)", report)[0]),
            "64-byte kpkt/s": size / 64e3 / seconds}


def transfers_and_pings(course: Course) -> Figures:
    figures = {}
    for direction, options in DIRECTIONS.items():
        pings = course.client.start(f"sleep {course.seconds}; exec ping -n -i 0.05 -w {course.seconds} {INNER_IP}")
        ends = {"server": course.server_end, "client": course.client_end}
        before = {name: end.cpu_seconds() for name, end in ends.items()}
        size, seconds = replace(course, seconds=2 * course.seconds).iperf(f"--congestion cubic {options}")
        pings.wait()
        figures[f"{direction}, Mbit/s"] = size * 8e-6 / seconds
        figures[f"{direction}, ping ms"] = statistics.median(map(float, re.findall(r"time=([\d.]+)", pings.log)))
        for name, end in ends.items():
            figures[f"{direction}, {name} ns/B"] = (end.cpu_seconds() - before[name]) * 1e9 / size
        time.sleep(0.5)  # for the link's queue to empty
    return figures


def crowd(course: Course) -> Figures:
    """The clients share a host, so each flow is bound to its client's device."""
    count = 20
    course.client.sysctl("net.ipv4.conf.all.rp_filter", 0)
    course.client.sysctl("net.ipv4.conf.default.rp_filter", 0)
    command = f"openvpn {GCM.client} --remote {SERVER_IP} --dev-type tun"
    for client in [course.client.start(f"{command} --dev crowd{number}") for number in range(count)]:
        client.wait_ready()
    for number in range(count):
        course.server.start(f"iperf3 --server --port {5300 + number}")
        course.server.wait_for_port(5300 + number, "tcp")
    figures = {}
    for direction, options in DIRECTIONS.items():
        before = course.server_end.cpu_seconds()
        flows = [course.client.start(f"iperf3 --json --client {INNER_IP} --port {5300 + number} {options} "
                                     f"--bind-dev crowd{number} --time {2 * course.seconds} --congestion cubic "
                                     "--no-delay --length 1300 --bitrate 3M") for number in range(count)]
        for flow in flows:
            flow.wait(2 * course.seconds + 30)
        size = sum(json.loads(flow.log)["end"]["sum_received"]["bytes"] for flow in flows)
        figures[f"{direction}, Mbit/s"] = size * 8e-6 / (2 * course.seconds)
        figures[f"{direction}, server ns/B"] = (course.server_end.cpu_seconds() - before) * 1e9 / size
    return figures


def wire_sized_link(lab: Lab) -> tuple[Host, Host]:
    hosts = lab.pair()
    for host in hosts:
        host.run("ethtool -K eth0 tso off tx-udp-segmentation off gro on")
    return hosts


def shaped_link(lab: Lab) -> tuple[Host, Host]:
    hosts = lab.pair()
    for host in hosts:
        host.run("tc qdisc add dev eth0 root tbf rate 50mbit burst 32k latency 200ms")
    return hosts


def real_line(lab: Lab) -> tuple[Host, Host]:
    return slow_pair(lab, "100 30 30 0")[:2]


@dataclass(frozen=True)
class Table:
    title: str
    measure: Callable[[Course], Figures]
    contenders: str  # `wireguard`, PROGRAM/MODE, SERVER+CLIENT/MODE or vpn/MODE/THREADS
    link: Callable[[Lab], tuple[Host, Host]] = Lab.pair


TABLES = {
    "bulk": Table("One TCP stream", bulk, "vpn/tls vpn/secret vpn/chacha wireguard openvpn/tls"),
    "plain": Table("The same, on a link that carries only wire-sized packets", bulk,
                   "vpn/tls vpn/secret wireguard", wire_sized_link),
    "modes": Table("Other modes", bulk, "vpn/tcp openvpn/tcp vpn/cbc openvpn/cbc vpn/none openvpn/none"),
    "mixed": Table("OpenVPN at one end (server+client)", bulk, "vpn+openvpn/tls openvpn+vpn/tls openvpn/tls"),
    "small": Table("Small packets", small_packets, "vpn/tls wireguard openvpn/tls"),
    "loaded": Table("Ping while a transfer fills a 50 Mbit/s link", transfers_and_pings,
                    "vpn/tls wireguard openvpn/tls", shaped_link),
    "line": Table("A line of 100 Mbit/s with a round trip of 30 ms and a queue of 30 ms", transfers_and_pings,
                  "vpn/tls vpn+openvpn/tls openvpn+vpn/tls openvpn/tls wireguard", real_line),
    "crowd": Table("Twenty stock clients at 3 Mbit/s each", crowd, "vpn+openvpn/tls openvpn/tls"),
    "workers": Table("One and two workers on the server", bulk, "vpn/tls/1 vpn/tls/2"),
}


def start_wireguard(host: Host, number: int, peer: Host, peer_address: str) -> Process:
    process = host.start("wireguard-go --foreground wg0")
    wait_until(host.path("/run/wireguard/wg0.sock").exists, "wireguard-go to start")
    host.run(f"wg set wg0 listen-port 51820 private-key {host.name}.wg peer $(wg pubkey <{peer.name}.wg) "
             f"allowed-ips 10.8.0.0/24 endpoint {peer_address}:51820 && "
             f"ip address add 10.8.0.{number}/24 dev wg0 && ip link set wg0 up")
    return process


def start(contender: str, server: Host, client: Host) -> tuple[Process, Process]:
    """Brings a tunnel up and returns its ends."""
    if contender == "wireguard":
        server.run("umask 077; wg genkey >server.wg; wg genkey >client.wg")
        return start_wireguard(server, 1, client, CLIENT_IP), start_wireguard(client, 2, server, SERVER_IP)
    programs, mode, *threads = contender.split("/")
    server_program, _, client_program = programs.partition("+")
    options = "".join(f" --threads {count}" for count in threads)
    tunnel = Tunnel(server, client, MODES[mode], (server_program + options, client_program or server_program))
    return tunnel.server, tunnel.client


def run_table(table: Table, rounds: int, seconds: int) -> dict[str, dict[str, str]]:
    runs: dict[str, list[Figures]] = {contender: [] for contender in table.contenders.split()}
    for number in range(rounds):
        for contender, figures in runs.items():
            print(f"round {number + 1} of {rounds}: {contender}", file=sys.stderr)
            with Lab() as lab:
                server, client = table.link(lab)
                ends = start(contender, server, client)
                wait_for_ping(client, INNER_IP)
                figures.append(table.measure(Course(server, client, *ends, seconds)))
    return {contender: {name: spread([run[name] for run in figures], 2) for name in figures[0]}
            for contender, figures in runs.items()}


def print_table(title: str, rows: dict[str, dict[str, str]]) -> None:
    names = list(next(iter(rows.values())))
    print(f"\n{title}\n\n| {'':16} |" + "".join(f" {name:>26} |" for name in names))
    print(f"|{'-' * 18}|" + f"{'-' * 27}:|" * len(names))
    for contender, figures in rows.items():
        print(f"| {contender:16} |" + "".join(f" {figures[name]:>26} |" for name in names), flush=True)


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
    require_root_and_programs()
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        sys.exit(f"{', '.join(missing)}: not installed; --help lists the packages")

    for name in arguments.tables or TABLES:
        table = TABLES[name]
        table = replace(table, contenders=arguments.contenders or table.contenders)
        print_table(table.title, run_table(table, arguments.rounds, arguments.seconds))


main()
