"""A long, slow line between two hosts, made by tests/benchmarks/slow_line.cpp, built beside the binary."""

import os
import statistics
import sys

from .host import Host
from .lab import CLIENT_IP, SERVER_IP, VPN, Lab
from .process import Process

SLOW_LINE = VPN.with_name("slow_line")


def require_root_and_programs() -> None:
    """Ends a benchmark that could not make a line or a tunnel."""
    if os.geteuid() != 0:
        sys.exit("namespaces need root; run this with sudo")
    for program in (VPN, SLOW_LINE):
        if not program.exists():
            sys.exit(f"{program} is missing; tests/compare.py --help says how to build it")


def spread(values: list[float], decimals: int = 1) -> str:
    """A benchmark's figure: the median of its rounds, and their range."""
    return f"{statistics.median(values):.{decimals}f} ({min(values):.{decimals}f} to {max(values):.{decimals}f})"


def slow_pair(lab: Lab, line: str) -> tuple[Host, Host, Process]:
    """The hosts `server` and `client`, and the line between them. `line` is slow_line's arguments."""
    server, client, middle = lab.host("server"), lab.host("client"), lab.host("line")
    process = middle.start(f"nice -n -20 {SLOW_LINE} {line}")
    process.wait_for_log("ready")
    for host, device, address in ((server, "near", SERVER_IP), (client, "far", CLIENT_IP)):
        middle.run(f"ip link set {device} netns {host.pid} name eth0 txqueuelen 10000")
        host.run(f"ip address add {address}/24 dev eth0 && ip link set eth0 up")
    return server, client, process
