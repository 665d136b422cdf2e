"""What an operator has at hand: `vpn status`, a management connection and a configuration file."""

import json
import socket
from typing import Any

from harness import PATIENCE, SERVER_IP, SERVER_TLS, Host, Lab, Process, client_tls, wait_until

SERVER = f"--dev tun --server 10.8.0.0 255.255.255.0 --topology subnet {SERVER_TLS}"


def client_flags(name: str = "client") -> str:
    return f"--client --dev tun --nobind --remote {SERVER_IP} {client_tls(name)}"


def connect(host: Host, name: str = "client", flags: str = "", program: str = "vpn") -> Process:
    return host.start(f"{program} {client_flags(name)} {flags}").wait_ready()


def write_config(lab: Lab, name: str, flags: str, *lines: str) -> None:
    """Writes the flags as the lines of a configuration file, and more lines after them."""
    lab.write(name, "\n".join([*(line.strip() for line in f" {flags}".split(" --")[1:]), *lines, ""]))


def tunnels(host: Host) -> list[dict[str, Any]]:
    return list(json.loads(host.run("vpn status --json").stdout)["tunnels"])


def clients_of(server: Host) -> dict[str, dict[str, Any]]:
    [tunnel] = tunnels(server)
    return {client["name"]: client for client in tunnel["clients"]}


class Management:
    """A front end. Notices that arrive while it waits for a reply are kept for expect()."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._lines = connection.makefile("r", encoding="utf-8", newline="\n")
        self._notices: list[str] = []

    @classmethod
    def at_path(cls, path: object) -> "Management":
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(PATIENCE)
        wait_until(lambda: connection.connect_ex(str(path)) == 0, "the management socket")
        return cls(connection)

    @classmethod
    def at_port(cls, host: Host, port: int) -> "Management":
        host.wait_for_port(port, "tcp")
        connection = host.open_socket(kind=socket.SOCK_STREAM)
        connection.connect(("127.0.0.1", port))
        return cls(connection)

    def send(self, line: str) -> None:
        self.socket.sendall(line.encode() + b"\n")

    def rest(self) -> str:
        """All that comes until the other end hangs up."""
        return self._lines.read()

    def _read(self) -> str:
        line = self._lines.readline()
        assert line.endswith("\r\n"), f"the management connection ended after {self._notices}"
        return line[:-2]

    def ask(self, command: str) -> list[str]:
        self.send(command)
        reply: list[str] = []
        while not reply or not (reply[0].startswith(("SUCCESS:", "ERROR:")) or reply[-1] == "END"):
            line = self._read()
            (self._notices if line.startswith(">") else reply).append(line)
        return reply

    def expect(self, text: str) -> str:
        """The next line that holds the text. Those before it are passed over."""
        while text not in (line := self._notices.pop(0) if self._notices else self._read()):
            pass
        return line
