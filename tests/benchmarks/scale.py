#!/usr/bin/python3
"""Measures a server with 100, 1,000 and 10,000 idle clients, in throwaway network namespaces.

    cmake --preset release -DVPN_TESTS=ON && cmake --build --preset release --target vpn load_generator
    sudo tests/scale.py [COUNT...]

The binary is $VPN, by default build/release/vpn, and load_generator must be beside it. It also needs iperf3.
"""

import argparse
import json
import os
import signal
import statistics
import sys
import time
from pathlib import Path

os.environ.setdefault("VPN", str(Path(__file__).resolve().parents[2] / "build/release/vpn"))
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness import CLIENT_TLS, SERVER_IP, SERVER_TLS, VPN, Host, Lab, Process, wait_for_ping  # noqa: E402

SERVER = ("vpn --server 10.8.0.0 255.255.0.0 --topology subnet --keepalive 10 120 --duplicate-cn "
          f"{SERVER_TLS} --tls-crypt key")
CLIENT = f"--client {CLIENT_TLS} --tls-crypt key --nobind"
# The generator does not read data packets, so it would never hear the server's pings.
CROWD = f"{CLIENT} --remote 127.0.0.1 --pull-filter ignore ping-restart --ping-restart 0"
IDLE_SECONDS = 10


def throughput(server: Host, client: Host) -> float:
    listener = server.start("iperf3 --server --one-off")
    server.wait_for_port(5201, "tcp")
    report = client.run("iperf3 --json --client 10.8.0.1 --time 2 --congestion cubic")
    listener.wait()
    return float(json.loads(report.stdout)["end"]["sum_received"]["bits_per_second"])


def crowded_share(lab: Lab, crowded: tuple[Host, Host], generator: Process, rounds: int) -> float:
    """One client's rate on the crowded server as a share of its rate on an empty one; the two take turns."""
    empty = lab.pair()
    empty[0].start(SERVER).wait_ready()
    for _, client in (empty, crowded):
        client.start(f"vpn {CLIENT} --remote {SERVER_IP}").wait_ready()
        wait_for_ping(client, "10.8.0.1")
    generator.signal(signal.SIGSTOP)  # it would compete for the cores; the server goes on pinging its clients
    return statistics.median(throughput(*crowded) / throughput(*empty) for _ in range(rounds))


def measure(count: int, rounds: int) -> str:
    with Lab() as lab:
        server, client = lab.pair()
        first = server.start(SERVER).wait_ready()
        generator = server.start(f"ulimit -n {count + 100}; exec {VPN.with_name('load_generator')} {count} {CROWD}")
        generator.wait_for_log("all connected", timeout=120)

        first.stop()
        began = time.monotonic()
        daemon = server.start(SERVER).wait_ready()
        empty_kib = daemon.memory_kib()
        generator.wait_for_log("all connected", count=2, timeout=120)
        reconnect_seconds = time.monotonic() - began
        handshake_cpu = daemon.cpu_seconds()

        time.sleep(IDLE_SECONDS)
        idle_share = (daemon.cpu_seconds() - handshake_cpu) / IDLE_SECONDS
        kib = (daemon.memory_kib() - empty_kib) / count
        share = crowded_share(lab, (server, client), generator, rounds)
        generator.kill()
    return (f"| {count:,} | {reconnect_seconds:.1f} | {handshake_cpu * 1e3 / count:.1f} | {kib:.0f} | "
            f"{idle_share:.1%} | {share:.0%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("counts", nargs="*", type=int, metavar="COUNT", default=[100, 1000, 10000])
    parser.add_argument("--rounds", type=int, default=5, help="of the throughput comparison")
    arguments = parser.parse_args()
    if os.geteuid() != 0:
        sys.exit("namespaces need root; run this with sudo")
    if not VPN.with_name("load_generator").exists():
        sys.exit(f"there is no load_generator beside {VPN}; --help says how to build it")
    print("| Clients | All back after a restart, s | Server CPU each, ms | Memory each, KiB | Idle CPU "
          "| One client's rate, against alone |\n|---:|---:|---:|---:|---:|---:|")
    for count in arguments.counts:
        print(measure(count, arguments.rounds), flush=True)


main()
