"""Programs that a test runs, and what they wrote."""

import os
import re
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .waiting import PATIENCE, wait_until

READY = "Initialization Sequence Completed"

CRASH_REPORT = re.compile(r"(ERROR|WARNING): \w+Sanitizer|: runtime error: |terminate called|Assertion '.*' failed")
CRASH_SIGNALS = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGSYS)


def crashed(status: int | None, output: str) -> bool:
    return (status is not None and -status in CRASH_SIGNALS) or CRASH_REPORT.search(output) is not None


@dataclass(frozen=True)
class Result:
    """A command that has ended."""

    status: int
    stdout: str
    stderr: str

    @property
    def output(self) -> str:
        return self.stdout + self.stderr


class Process:
    """A program running in the background, with its stdout and stderr in one log."""

    def __init__(self, title: str, child: "subprocess.Popen[bytes]", log_path: Path) -> None:
        self.title = title
        self.pid = child.pid
        self._child = child
        self._log_file = log_path.open("rb")  # held open, so that the log can be shown after the lab is gone

    def __del__(self) -> None:
        self._log_file.close()

    @property
    def log(self) -> str:
        descriptor = self._log_file.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def log_tail(self, lines: int = 60) -> str:
        return "\n".join([*self.log.splitlines()[-lines:], f"[exit status: {self.status}]"])

    @property
    def status(self) -> int | None:
        """The exit status, minus the number of the signal that ended it, or None while it runs."""
        return self._child.poll()

    @property
    def running(self) -> bool:
        return self.status is None

    def count_in_log(self, pattern: str) -> int:
        return len(re.findall(pattern, self.log))

    def wait_for_log(self, pattern: str, count: int = 1, timeout: float = PATIENCE) -> "re.Match[str]":
        """Returns match number `count` of a regular expression. Fails at once if the process ends without it."""

        def find() -> "re.Match[str] | None":
            status = self.status
            matches = list(re.finditer(pattern, self.log))
            if len(matches) >= count:
                return matches[count - 1]
            assert status is None, f"`{self.title}` ended with status {status} before it logged {pattern!r}"
            return None

        return wait_until(find, f"{count} x {pattern!r} from `{self.title}`", timeout)

    def wait_ready(self, count: int = 1) -> "Process":
        self.wait_for_log(READY, count)
        return self

    def signal(self, number: int) -> None:
        self._child.send_signal(number)

    def wait(self, timeout: float = PATIENCE) -> int:
        wait_until(lambda: not self.running, f"`{self.title}` to end", timeout)
        return self._child.returncode

    def stop(self, number: int = 15) -> int:
        """Sends a signal, SIGTERM by default, and returns the exit status."""
        self.signal(number)
        return self.wait()

    def kill(self) -> None:
        self.stop(9)

    def children(self) -> list[int]:
        lists = Path(f"/proc/{self.pid}/task").glob("*/children")
        return [int(pid) for path in lists for pid in path.read_text().split()]

    def proc_status(self) -> dict[str, str]:
        """The fields of /proc/PID/status."""
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}

    def memory_kib(self) -> int:
        """Resident memory that is not backed by a file: what a leak would grow."""
        return int(self.proc_status()["RssAnon"].split()[0])

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def cpu_seconds(self) -> float:
        user, system = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
