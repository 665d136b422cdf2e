"""One machine of a test network."""

import contextlib
import ctypes
import os
import re
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import Iterator, Mapping

from .process import Process, Result, crashed
from .waiting import PATIENCE, wait_until

CLONE_NEWNET = 0x40000000
LIBC = ctypes.CDLL(None, use_errno=True)

STATE_COMMANDS = {
    "links": "ip -brief link",
    "addresses": "ip -brief address",
    "routes": "ip -4 route show table all; ip -6 route show table all",
    "rules": "ip -4 rule; ip -6 rule",
    "firewall": "nft --stateless list ruleset",
    "dns": "stat -c %N /etc/resolv.conf; cat /etc/resolv.conf",
    "sysctls": "cd /proc/sys/net; grep . ipv?/conf/*/*forwarding ipv4/conf/*/src_valid_mark ipv6/conf/*/accept_ra",
}


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def _set_network_namespace(descriptor: int) -> None:
    if LIBC.setns(descriptor, CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "setns")


class Host:
    """Its network, /etc, /run, /tmp and VPN_RUNTIME_DIR are its own. Commands are bash, run in the lab's folder."""

    def __init__(self, name: str, folder: Path, environment: Mapping[str, str]) -> None:
        self.name = name
        self.processes: list[Process] = []
        self.runtime_dir = folder / f"run-{name}"
        self.environment = {**environment, "VPN_RUNTIME_DIR": str(self.runtime_dir)}
        self._folder = folder
        self._holder = subprocess.Popen(
            ["unshare", "--net", "--mount", "--uts", "sh", Path(__file__).with_name("host.sh"), name],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=folder, env=self.environment, start_new_session=True)
        self.pid = self._holder.pid
        assert self._holder.stdout and self._holder.stdout.readline(), "cannot make namespaces; the tests need root"

    def close(self) -> None:
        """Kills whatever still runs here and lets the namespaces go."""
        self._holder.communicate()

    def argv(self, command: str) -> list[str]:
        """The arguments that run `command` here, for a test that needs its own pipes or terminal."""
        return ["nsenter", f"--target={self.pid}", "--net", "--mount", "--uts",
                "env", f"--chdir={self._folder}", "bash", "-c", command]

    def run(self, command: str, check: bool = True, stdin: str = "", env: Mapping[str, str] | None = None,
            timeout: float = PATIENCE) -> Result:
        """Runs a command to its end. A crash fails the test, and so does a non-zero exit if `check` is set."""
        # Files rather than pipes: a daemon that inherits them does not hold us up.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            try:
                status = subprocess.run(self.argv(command), input=stdin.encode(), stdout=out, stderr=err,
                                        env={**self.environment, **(env or {})}, timeout=timeout,
                                        start_new_session=True).returncode
            except subprocess.TimeoutExpired:
                status = None
            out.seek(0)
            err.seek(0)
            stdout, stderr = (file.read().decode(errors="replace") for file in (out, err))
        story = f"{self.name}$ {command}\n{stdout}{stderr}"
        assert status is not None, f"no end after {timeout:g} s: {story}"
        assert not crashed(status, stdout + stderr), f"crash ({status}): {story}"
        assert status == 0 or not check, f"exit status {status}: {story}"
        return Result(status, stdout, stderr)

    def start(self, command: str, stdin: str = "", env: Mapping[str, str] | None = None) -> Process:
        """Starts a command in the background. For a simple command, the process is the program itself."""
        log_path = self._folder / f"{self.name}-{len(self.processes)}.log"
        with log_path.open("ab") as log, tempfile.TemporaryFile() as typed:
            os.pwrite(typed.fileno(), stdin.encode(), 0)
            child = subprocess.Popen(self.argv(command), stdin=typed, stdout=log, stderr=log,
                                     env={**self.environment, **(env or {})}, start_new_session=True)
        self.processes.append(Process(f"{self.name}$ {command}", child, log_path))
        return self.processes[-1]

    def path(self, absolute: str) -> Path:
        """A file as this host sees it, such as its /etc/resolv.conf. Absolute symbolic links lead out of the host."""
        return Path(f"/proc/{self.pid}/root{absolute}")

    def pids(self) -> list[int]:
        """Every live process that was started here, daemons and helpers included."""
        ours = os.readlink(f"/proc/{self.pid}/ns/uts")
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if os.readlink(process / "ns/uts") == ours and int(process.name) != self.pid:
                    found.append(int(process.name))
        return found

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Moves the calling thread into this host's network. Sockets made meanwhile stay there."""
        with open("/proc/thread-self/ns/net") as home, open(f"/proc/{self.pid}/ns/net") as here:
            _set_network_namespace(here.fileno())
            try:
                yield
            finally:
                _set_network_namespace(home.fileno())

    def open_socket(self, family: int = socket.AF_INET, kind: int = socket.SOCK_DGRAM,
                    protocol: int = 0) -> socket.socket:
        with self.entered():
            opened = socket.socket(family, kind, protocol)
        opened.settimeout(PATIENCE)
        return opened

    def sysctl(self, name: str, value: object) -> None:
        assert name.startswith("net."), "other settings belong to the real machine"
        with self.entered():
            Path("/proc/sys", name.replace(".", "/")).write_text(str(value))

    def forward(self) -> None:
        """Makes this host a router."""
        self.sysctl("net.ipv4.ip_forward", 1)
        self.sysctl("net.ipv6.conf.all.forwarding", 1)

    def disable_offloads(self, device: str) -> None:
        """Makes the device carry what a wire would: packets within the MTU, their checksums finished and checked."""
        self.run(f"ethtool -K {device} tx off rx off tso off gso off gro off tx-udp-segmentation off")

    def drop_incoming(self, match: str = "", percent: int = 100) -> None:
        """Loses a share of the arriving packets that fit an nftables match, such as `udp dport 1194`."""
        chance = f"numgen random mod 100 < {percent}" if percent < 100 else ""
        self.run("nft -f -", stdin="table inet loss { chain arriving { type filter hook prerouting priority -300;\n"
                                   f"{match} {chance} drop\n}}\n}}\n")

    def stop_dropping(self) -> None:
        self.run("nft delete table inet loss")

    def addresses(self, device: str) -> list[str]:
        """The device's global addresses, without prefix lengths; none if there is no such device."""
        return re.findall(r"inet6? ([0-9a-f.:]+)", self.run(f"ip address show {device} scope global", False).stdout)

    def counter(self, device: str, name: str) -> int:
        """One of the kernel's statistics for a device, such as rx_packets."""
        return int(self.path(f"/sys/class/net/{device}/statistics/{name}").read_text())

    def wait_for_port(self, port: int = 1194, proto: str = "udp", listener: Process | None = None) -> None:
        """Waits until something here listens on the port. Fails at once if `listener` ends."""
        listening = re.compile(rf":{port:04X} 0+:0000 {'0A' if proto == 'tcp' else '07'} ")
        tables = [Path(f"/proc/{self.pid}/net/{proto}{suffix}") for suffix in ("", "6")]

        def is_open() -> bool:
            assert listener is None or listener.running, f"`{listener.title}` has ended"
            return any(listening.search(table.read_text()) for table in tables)

        wait_until(is_open, f"{self.name} to listen on {proto} port {port}")

    def state(self) -> dict[str, str]:
        """Everything that a VPN may change and must put back. Compare one taken before with one taken after."""
        sections = self.run("; echo ---; ".join(STATE_COMMANDS.values())).stdout.split("---\n")
        return dict(zip(STATE_COMMANDS, sections))
