"""Searching the memory of a host's processes."""

from pathlib import Path

import pytest

from .host import Host


def holders_of(host: Host, secret: str) -> list[str]:
    """The names of the processes of `vpn` that have this text anywhere in their writable memory."""
    holders = []
    for pid in host.pids():
        try:
            name = Path(f"/proc/{pid}/comm").read_text().strip()
            if name.startswith("vpn") and holds(pid, secret.encode()):
                holders.append(name)
        except (FileNotFoundError, ProcessLookupError):
            continue  # it has ended
    return holders


def holds(pid: int, secret: bytes) -> bool:
    maps = Path(f"/proc/{pid}/maps").read_text()
    if "san.so" in maps:
        pytest.skip("a sanitizer keeps what is freed")
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for span, rights, *_ in map(str.split, maps.splitlines()):
            start, end = (int(address, 16) for address in span.split("-"))
            try:
                if rights.startswith("rw") and memory.seek(start) and secret in memory.read(end - start):
                    return True
            except OSError:
                continue  # it has been unmapped since
    return False
