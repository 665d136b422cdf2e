"""A test's whole world: a folder, hosts and the links between them."""

import os
import signal
import subprocess
import tempfile
import textwrap
from pathlib import Path

from .host import Host
from .peers import launcher
from .pki import standard_files
from .process import Process, crashed
from .waiting import wait_until

VPN = Path(os.environ.get("VPN") or Path(__file__).parents[3] / "build/dev/vpn").resolve()

SERVER_IP, SERVER_IP6 = "192.0.2.1", "2001:db8::1"
CLIENT_IP, CLIENT_IP6 = "192.0.2.2", "2001:db8::2"


class Lab:
    """Use it in a `with` block. On its hosts, `vpn` is the binary under test, and the files of pki.py are at hand."""

    def __init__(self) -> None:
        self.dir = Path(tempfile.mkdtemp(prefix="vpn-lab-"))
        # It acts when its input closes, so the folder goes even if this process is killed.
        self._janitor = subprocess.Popen(["sh", "-c", 'read -r _; rm -rf "$0" || { sleep 1; rm -rf "$0"; }', self.dir],
                                         stdin=subprocess.PIPE, start_new_session=True)
        self.hosts: list[Host] = []
        self.dir.chmod(0o755)
        (self.dir / "bin").mkdir()
        (self.dir / "bin/vpn").symlink_to(VPN)
        (self.dir / "bin/openvpn").symlink_to("/usr/sbin/openvpn")
        self.script("bin/openvpn-2.7", launcher("/usr/sbin/openvpn"))
        for name, content in standard_files().items():
            self.write(name, content, 0o600)

    def __enter__(self) -> "Lab":
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._stop_tunnels()
        finally:
            for host in self.hosts:
                host.close()
            self._janitor.communicate()
        for process in self.processes:
            assert not crashed(process.wait(), process.log), f"`{process.title}` crashed:\n{process.log_tail(120)}"

    def _stop_tunnels(self) -> None:
        """Every test also checks that `vpn` can stop, and under a sanitizer that it leaks nothing."""
        tunnels = [process for process in self.processes if "$ vpn " in process.title]
        for process in tunnels:
            process.signal(signal.SIGTERM)
            process.signal(signal.SIGCONT)
        for process in tunnels:
            process.wait()

    @property
    def processes(self) -> list[Process]:
        return [process for host in self.hosts for process in host.processes]

    def write(self, name: str, content: str | bytes, mode: int = 0o644) -> Path:
        """Writes a file into the lab's folder. Text loses its common indentation."""
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(textwrap.dedent(content).encode() if isinstance(content, str) else content)
        path.chmod(mode)
        return path

    def script(self, name: str, body: str) -> Path:
        """Writes an executable shell script. It has a PATH, which hooks are not given."""
        return self.write(name, f"#!/bin/sh\nPATH=/usr/sbin:/usr/bin:/sbin:/bin\n{textwrap.dedent(body)}\n", 0o755)

    def host(self, name: str) -> Host:
        """A new host with only a loopback device."""
        environment = {variable: value for variable, value in os.environ.items() if variable.endswith("SAN_OPTIONS")}
        environment |= {"PATH": f"{self.dir}/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": str(self.dir),
                        "LANG": "C.UTF-8", "VPN": str(VPN)}
        self.hosts.append(Host(name, self.dir, environment))
        return self.hosts[-1]

    def link(self, a: Host, a_addresses: str, b: Host, b_addresses: str, mtu: int = 1500) -> tuple[str, str]:
        """Joins two hosts by a cable, and returns its device on each: the first free one of eth0, eth1...

        Addresses are separated by spaces, as in "192.0.2.1/24 2001:db8::1/64".
        """
        a_device, b_device = _free_device(a), _free_device(b)
        a.run(f"ip link add {a_device} mtu {mtu} type veth peer name {b_device} mtu {mtu} netns {b.pid}")
        ends = ((a, a_device, a_addresses), (b, b_device, b_addresses))
        for host, device, addresses in ends:
            commands = [f"address add {address} dev {device}" for address in addresses.split()]
            host.run("ip -batch -", stdin="\n".join([*commands, f"link set {device} up\n"]))
        if mtu >= 1280:  # or there is no IPv6
            for host, device, _ in ends:
                _wait_for_link_local(host, device)
        return a_device, b_device

    def pair(self) -> tuple[Host, Host]:
        """The hosts `server` and `client` on one link, with no default route."""
        server, client = self.host("server"), self.host("client")
        self.link(server, f"{SERVER_IP}/24 {SERVER_IP6}/64", client, f"{CLIENT_IP}/24 {CLIENT_IP6}/64")
        return server, client

    def behind(self, router: Host, name: str, network: int) -> Host:
        """A new host at 172.16.N.2 and fd00:16:N::2, whose default routes lead to `router` at .1 and ::1."""
        host = self.host(name)
        v4, v6 = f"172.16.{network}.", f"fd00:16:{network}::"
        self.link(router, f"{v4}1/24 {v6}1/64", host, f"{v4}2/24 {v6}2/64")
        router.forward()
        host.run(f"ip route add default via {v4}1 && ip route add default via {v6}1")
        return host


def _free_device(host: Host) -> str:
    taken = os.listdir(host.path("/sys/class/net"))
    return next(name for number in range(len(taken) + 1) if (name := f"eth{number}") not in taken)


def _wait_for_link_local(host: Host, device: str) -> None:
    """The kernel adds this address a moment after the link comes up, which would spoil an early Host.state()."""

    def settled() -> bool:
        if not _ipv6_disabled(host, device):
            rows = (line.split() for line in Path(f"/proc/{host.pid}/net/if_inet6").read_text().splitlines())
            return any(row[0].startswith("fe80") and row[4:] == ["80", device] for row in rows)  # 80: not tentative
        return True

    wait_until(settled, f"{device} of {host.name} to come up")


def _ipv6_disabled(host: Host, device: str) -> bool:
    with host.entered():
        return Path(f"/proc/sys/net/ipv6/conf/{device}/disable_ipv6").read_text() == "1\n"
