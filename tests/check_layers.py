#!/usr/bin/python3
"""Checks that each layer includes only what docs/architecture.md allows it. Takes the root of a source tree."""

import re
import sys
from pathlib import Path
from typing import Iterator

# The first folder that a file lies in decides which of our own headers it may include.
MAY_INCLUDE = {
    "core/base/": ("core/base/",),
    "crypto/": ("crypto/", "core/base/"),
    "core/": ("core/", "crypto/"),
    "platform/": ("platform/", "core/base/"),
    "app/": ("app/", "core/", "crypto/", "platform/"),
}

# A folder of app/ may include only itself and those before it.
APP_FOLDERS = ("engine", "names", "ops", "plugins", "tunnel", "doctor", "exec", "site", "bench", "cli")

# Outside headers, and the only folders that may include them.
CONFINED = {
    r"asio": ("app/",),
    r"CLI/": ("app/cli/",),
    r"openssl/|sodium|intel-ipsec-mb": ("crypto/",),
    r"isa-l/": ("core/line/",),
    r"seccomp": ("platform/",),
    r"sys/mman": ("crypto/", "platform/", "app/"),
    r"sys/(?!mman)|linux/|net/|unistd|fcntl|poll|netdb|c?signal|fstream|thread": ("platform/", "app/"),
}

CLOCK_READ = re.compile(r"_clock::now\b|\bclock_gettime\b|\btime\((nullptr|NULL|0)\)")
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)')


def objection(path: str, line: str) -> str | None:
    if path.startswith(("core/", "crypto/")) and CLOCK_READ.search(line):
        return "reads the clock; take the time as an argument"
    if not (include := INCLUDE.match(line)):
        return None
    bracket, header = include.groups()
    if bracket == '"':
        layer = next(folder for folder in MAY_INCLUDE if path.startswith(folder))
        if not header.startswith(MAY_INCLUDE[layer]):
            return f"{layer} may include only {', '.join(MAY_INCLUDE[layer])}, not {header}"
        ranks = [APP_FOLDERS.index(name.split("/")[1]) for name in (path, header) if re.match(r"app/\w+/", name)]
        if len(ranks) == 2 and ranks[0] < ranks[1]:
            return f"{header} lies above it; the order is {', '.join(APP_FOLDERS)}"
    for pattern, folders in CONFINED.items():
        if re.match(pattern, header) and not path.startswith(folders):
            return f"<{header}> belongs in {' or '.join(folders)}"
    return None


def problems(root: Path) -> Iterator[str]:
    for file in sorted({file for folder in MAY_INCLUDE for file in (root / folder).rglob("*.[ch]pp")}):
        path = file.relative_to(root).as_posix()
        for number, line in enumerate(file.read_text().splitlines(), 1):
            if reason := objection(path, line):
                yield f"{path}:{number}: {reason}"


if __name__ == "__main__":
    sys.exit("\n".join(problems(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1])) or 0)
