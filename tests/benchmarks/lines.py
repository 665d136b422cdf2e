#!/usr/bin/python3
"""Measures loss repair and the shaper on emulated lines, against no tunnel and against vpn with both off.

    sudo tests/lines.py                         # everything, in about half an hour
    sudo tests/lines.py --rounds 1 lossy        # one table
    sudo tests/lines.py --svg docs/lines.svg lossy modem

A line is MBIT ROUND_TRIP_MS QUEUE_MS LOSS_PERCENT. Transfers are one CUBIC stream. Rounds alternate between the two
directions, and a figure is their median and range. It needs iperf3, and slow_line as for tests/compare.py.
"""

import argparse
import json
import os
import re
import signal
import statistics
import struct
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Callable

os.environ.setdefault("VPN", str(Path(__file__).resolve().parents[2] / "build/release/vpn"))
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness import CLIENT_IP, SERVER_IP, Host, Lab, Process, wait_for_ping  # noqa: E402
from harness.line import require_root_and_programs, slow_pair, spread  # noqa: E402
from harness.tunnel import INNER_IP, SECRET, Tunnel, both  # noqa: E402

SECONDS = 15
STEP = 0.25
CONTENDERS = {"no tunnel": None, "vpn, both off": SECRET + both("--loss-repair off --shaper off"), "vpn": SECRET}
Figures = dict[str, float]


@dataclass(frozen=True)
class Course:
    sender: Host
    receiver: Host
    sender_address: str
    outer_sender_address: str
    line: Process
    one_way_ms: float

    def transfer(self, seconds: int = SECONDS, after: float = 0, outside: bool = False) -> list[float]:
        """The Mbit/s that arrive in each STEP."""
        port, address = (5202, self.outer_sender_address) if outside else (5201, self.sender_address)
        self.sender.start(f"iperf3 --server --one-off --port {port}")
        self.sender.wait_for_port(port, "tcp")
        report = self.receiver.run(f"sleep {after}; iperf3 --json --client {address} --port {port} --reverse "
                                   f"--congestion cubic --time {seconds} --interval {STEP}", timeout=seconds + 60)
        steps = json.loads(report.stdout)["intervals"][:int(seconds / STEP)]
        return [step["sum"]["bits_per_second"] / 1e6 for step in steps]

    def loaded_pings(self, load: Callable[[], list[float]]) -> tuple[list[float], list[tuple[float, float]]]:
        """What `load` returns, and the second at which each ping beside it was sent, with its milliseconds."""
        start = time.time()
        pings = self.receiver.start(f"ping -n -D -i 0.05 {self.sender_address}")
        rates = load()
        pings.stop()
        answers = re.findall(r"\[([\d.]+)\].* time=([\d.]+)", pings.log)
        return rates, [(float(at) - start - float(ms) / 1e3, float(ms)) for at, ms in answers]


def transfer(course: Course) -> Figures:
    rates, pings = course.loaded_pings(course.transfer)
    return {"Mbit/s": statistics.mean(rates), "ping ms": statistics.median(ms for at, ms in pings if at > SECONDS / 3)}


def call(course: Course) -> Figures:
    count = 50 * SECONDS
    delays = []
    with course.sender.open_socket() as out, course.receiver.open_socket() as into, ThreadPoolExecutor() as pool:
        out.bind((course.sender_address, 7000))
        into.connect(out.getsockname())

        def speak() -> None:
            for _ in range(count):
                out.sendto(struct.pack("d152x", time.monotonic()), into.getsockname())
                time.sleep(0.02)

        speaking = pool.submit(speak)
        into.settimeout(1)
        try:
            while packet := into.recv(200):
                delays.append((time.monotonic() - struct.unpack_from("d", packet)[0]) * 1e3 - course.one_way_ms)
        except TimeoutError:
            speaking.result()
    return {"lost %": 100 - 100 * len(delays) / count, "99% within ms": statistics.quantiles(delays, n=100)[-1]}


def beside_rival(rival_lead: float, course: Course) -> Figures:
    """Both run for SECONDS from the later start."""
    seconds = SECONDS + abs(int(rival_lead))
    with ThreadPoolExecutor() as pool:
        rival = pool.submit(course.transfer, seconds if rival_lead > 0 else SECONDS, max(0, -rival_lead), True)
        ours = course.transfer(seconds if rival_lead < 0 else SECONDS, max(0, rival_lead))
    steps = int(SECONDS / STEP)
    return {"ours Mbit/s": statistics.mean(ours[-steps:]), "rival Mbit/s": statistics.mean(rival.result()[-steps:])}


def changing_rate(course: Course) -> Figures:
    """Followed means that for a second, 76% of the line's rate arrives and pings take at most 60 ms."""
    spell = 8

    def change() -> None:
        for halve_or_double in (signal.SIGUSR1, signal.SIGUSR2):
            time.sleep(spell)
            course.line.signal(halve_or_double)

    with ThreadPoolExecutor() as pool:
        pool.submit(change)
        rates, pings = course.loaded_pings(partial(course.transfer, 3 * spell))

    def seconds_to_follow(since: int, mbit: float) -> float:
        for step in range(int((spell - 1) / STEP)):
            start = since + step * STEP
            rate = statistics.mean(rates[int(start / STEP):int((start + 1) / STEP)])
            if rate >= 0.76 * mbit and max(ms for at, ms in pings if start <= at < start + 1) <= 60:
                return step * STEP
        return spell

    return {"halved, s": seconds_to_follow(spell, 25), "doubled, s": seconds_to_follow(2 * spell, 50)}


@dataclass(frozen=True)
class Row:
    line: str
    measure: Callable[[Course], Figures] = transfer
    remark: str = ""
    contenders: tuple[str, ...] = tuple(CONTENDERS)


TUNNELS = tuple(CONTENDERS)[1:]
STARTS = {0: "together", 3: "rival 3 s earlier", -3: "rival 3 s later"}
TABLES = {
    "lossy": [Row("100 60 30 1"), Row("100 60 30 5")],
    "modem": [Row("50 30 300 0")],
    "call": [Row("100 60 30 5", call)],
    "clean": [Row(line, contenders=TUNNELS) for line in ("100 30 30 0", "100 60 30 0", "100 60 100 0")],
    "rival": [Row(line, partial(beside_rival, lead), remark, TUNNELS)
              for line in ("50 30 30 0", "50 30 300 0") for lead, remark in STARTS.items()],
    "change": [Row("50 30 300 0", changing_rate, contenders=("vpn",))],
}


def run(row: Row, contender: str, upward: bool) -> Figures:
    with Lab() as lab:
        server, client, line = slow_pair(lab, row.line)
        wait_for_ping(client, SERVER_IP)  # A lost ARP request would cost the first second.
        outer = inner = CLIENT_IP if upward else SERVER_IP
        if flags := CONTENDERS[contender]:
            Tunnel(server, client, flags).up()
            inner = "10.8.0.2" if upward else INNER_IP
        sender, receiver = (client, server) if upward else (server, client)
        return row.measure(Course(sender, receiver, inner, outer, line, float(row.line.split()[1]) / 2))


def chart(panels: dict[str, dict[str, float]]) -> str:
    """A group of bars for each panel, to its own scale."""
    parts, y = [], 0
    for title, bars in panels.items():
        y += 30
        parts.append(f'<text x="10" y="{y}" font-weight="bold">{title}</text>')
        for name, value in bars.items():
            y += 22
            width = 440 * value / max(bars.values())
            colour = "#1f77b4" if name == "vpn" else "#aaaaaa"
            parts.append(f'<text x="10" y="{y}">{name}</text><text x="{126 + width:.0f}" y="{y}">{value:.1f}</text>'
                         f'<rect x="120" y="{y - 13}" width="{width:.0f}" height="16" fill="{colour}"/>')
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" width="620" height="{y + 16}" font-family="sans-serif" '
                      'font-size="13"><rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of: {', '.join(TABLES)}")
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--jobs", type=int, default=2, help="lines at once; each needs about a third of a core")
    parser.add_argument("--only", choices=CONTENDERS, help="one contender")
    parser.add_argument("--svg", type=Path, help="draw the lone transfers' medians")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.tables if name not in TABLES]:
        parser.error(f"there is no table '{unknown[0]}'; choose from {', '.join(TABLES)}")
    if min(arguments.rounds, arguments.jobs) < 1:
        parser.error("--rounds and --jobs must be at least 1")
    require_root_and_programs()

    panels: dict[str, dict[str, float]] = {}
    with ProcessPoolExecutor(arguments.jobs) as pool:
        jobs = [(row, contender, [pool.submit(run, row, contender, turn % 2 == 0) for turn in range(arguments.rounds)])
                for table in arguments.tables or TABLES for row in TABLES[table]
                for contender in row.contenders if arguments.only in (None, contender)]
        for row, contender, rounds in jobs:
            figures = {name: [each.result()[name] for each in rounds] for name in rounds[0].result()}
            cells = [f"{name} {spread(values)}" for name, values in figures.items()]
            print(f"| {row.line} {row.remark} | {contender} | {' | '.join(cells)} |", flush=True)
            if row.measure is transfer:
                mbit, round_trip, queue, loss = row.line.split()
                name = "ping ms" if loss == "0" else "Mbit/s"
                title = f"{name}: {mbit} Mbit/s, {round_trip} ms round trip, {queue} ms of queue, {loss}% loss"
                panels.setdefault(title, {})[contender] = statistics.median(figures[name])
    if arguments.svg:
        arguments.svg.write_text(chart(panels))


if __name__ == "__main__":
    main()
