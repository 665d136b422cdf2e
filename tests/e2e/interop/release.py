"""What a release stores and prints. To keep samples of one in tests/data/releases, run from tests/e2e:

    sudo VPN=PATH python3 -m interop.release COMMIT
"""

import re
import shutil
import socket
import sys
from pathlib import Path

from harness import SERVER_IP, Capture, Host, Lab, ping, wait_until
from harness.operating import Management, clients_of, tunnels

RELEASES = Path(__file__).resolve().parents[2] / "data/releases"
SITE = "/etc/vpn/site"
SERVER = f"vpn {SITE}/server.conf --ifconfig-pool-persist pool 1 --server-ipv6 fd00:8::/64"
COMMANDS = ["status", "down", "reload", "kick", "init", "bench", "client", "client add", "client renew", "client show",
            "client revoke", "client list", "server", "server renew"]
FAILURES = ["--no-such-flag", "--secret no-such-file", "status nobody", "down nobody", "client show nobody --dir site",
            "--secret secret.key --remote 192.0.2.99 --wait 1", "alice.ovpn --cipher NO-SUCH --check"]


def store(lab: Lab, server: Host, client: Host, folder: Path) -> None:
    """Makes keys, a site, profiles and a pool file. The certificates last as long as the CA allows."""
    server.run(f"""set -e; mkdir -p /etc/vpn
        vpn --genkey secret secret.key
        vpn --genkey auth-token token.key
        vpn --genkey tls-crypt-v2-server wrapping.key
        vpn --tls-crypt-v2 wrapping.key --genkey tls-crypt-v2-client wrapped.key
        vpn init {SITE} --host {SERVER_IP} --route 172.16.1.0/24
        vpn server renew --dir {SITE} --days 10000
        for name in alice bob mallory; do vpn client add $name --dir {SITE} --days 10000 >$name.ovpn; done
        vpn client revoke mallory --dir {SITE}""")
    daemon = server.start(SERVER).wait_ready()
    for name in "bob", "alice":  # so that only the pool file can give Alice her address again
        client.start(f"vpn {name}.ovpn").wait_ready().stop()
    daemon.stop()

    listener = server.start("vpn --secret secret.key").wait_ready()
    with Capture(client) as capture:
        client.start(f"vpn --secret secret.key --remote {SERVER_IP}").wait_ready().stop()
    listener.stop()
    opening = [packet.payload.hex() for packet in capture.packets if packet.outgoing and packet.protocol == "udp"][:2]

    shutil.copytree(server.path(SITE), folder / "site")
    for empty in [path for path in folder.glob("site/**") if not any(path.iterdir())]:
        (empty / ".keep").touch()  # or git would drop it
    (folder / "secret-opening.hex").write_text("\n".join([*opening, ""]))
    for name in "secret.key token.key wrapping.key wrapped.key alice.ovpn mallory.ovpn pool".split():
        shutil.copy(lab.dir / name, folder)


def restore(lab: Lab, server: Host, folder: Path) -> None:
    """Puts what `store` made where it was, with the modes that git does not keep."""
    shutil.copytree(folder, lab.dir, dirs_exist_ok=True)
    server.run(f"chmod -R go= site *.key *.ovpn && mkdir -p /etc/vpn && cp -a site {SITE}")


def accepted_directives(host: Host) -> str:
    """A line for each directive that is not refused, and one for each further place where it may stand."""
    reference = host.run("vpn --help markdown").stdout.partition("\n## Refused")[0]
    lines = set()
    for row in re.findall(r"(?m)^\| (`.*) \|$", reference):
        names, _, *marks = row.split(" | ")
        for name in re.findall(r"(?:^|, )`([\w*-]+)", names):
            lines |= {name, *(f"{name} {mark}" for mark in re.findall("inline|block|push|ccd", "".join(marks)))}
    return "\n".join([*sorted(lines), ""])


def printed_without_a_tunnel(host: Host) -> dict[str, str]:
    def names_in_help(command: str) -> list[str]:
        text = host.run(f"vpn {command} --help").stdout
        return sorted(set(re.findall(r"(?m)^ +(?:-\w, *)?(--[\w-]+|[a-z]+(?=  ))", text)))

    return {
        "version.txt": host.run("vpn --version").stdout.splitlines()[0] + "\n",
        "directives.txt": accepted_directives(host),
        "commands.txt": "".join(f"{command} {name}\n" for command in COMMANDS for name in names_in_help(command)),
        "exit-codes.txt": "".join(f"vpn {flags}: exit_{host.run(f'vpn {flags}', check=False).status}\n"
                                  for flags in FAILURES),
        "client-list.json": host.run(f"vpn client list --json --dir {SITE}").stdout,
    }


def conversation(path: Path, commands: list[str]) -> str:
    management = Management.at_path(path)
    return "".join(f"{line}\n" for command in commands for line in [f"$ {command}", *management.ask(command)])


def has_measured(server: Host, client: Host) -> bool:
    """Until then, some fields are null and some metrics are left out."""
    ends = tunnels(client)[0], clients_of(server)["alice"]
    return all(end.get(name, 0) is not None for end in ends for name in ("rtt_ms", "loss_in", "loss_out", "path_mtu"))


def printed_by_tunnels(lab: Lab, server: Host, client: Host) -> dict[str, str]:
    def watched(side: str) -> str:
        return f"--status {side}.status 1 --management {side}.sock unix --script-security 2 --up './names {side}-up'"

    lab.script("names", "env | cut -d= -f1 | sort >$1.txt")
    lab.write("server-connect.txt", "", 0o666)
    server.start(f"{SERVER} {watched('server')} --metrics 9176 --client-connect './names server-connect'").wait_ready()
    client.start(f"vpn alice.ovpn --lport 5000 {watched('client')}").wait_ready()
    wait_until(lambda: ping(client, "10.8.0.1") and has_measured(server, client), "both ends to measure the line")
    wait_until(lambda: "::1001,alice" in (lab.dir / "server.status").read_text(), "the server's status file")
    wait_until(lambda: "END" in (lab.dir / "client.status").read_text(), "the client's status file")

    both = ["pid", "version", "state", "load-stats", "hold", "bytecount 0", "log off", "no-such-command"]
    printed = {name: (lab.dir / name).read_text()
               for name in ("server.status", "client.status", "server-up.txt", "client-up.txt", "server-connect.txt")}
    printed["server-status.json"] = server.run("vpn status --json").stdout
    printed["client-status.json"] = client.run("vpn status --json").stdout
    with server.open_socket(kind=socket.SOCK_STREAM) as monitor:
        monitor.connect(("127.0.0.1", 9176))
        monitor.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
        scrape = monitor.makefile().read()
    printed["metrics.txt"] = "".join(sorted(re.findall(r"(?m)^(?:vpn_|# TYPE).*\n", scrape)))
    printed["client-management.txt"] = conversation(lab.dir / "client.sock", [*both, "status", "signal SIGUSR2"])
    printed["server-management.txt"] = conversation(
        lab.dir / "server.sock", [*both, "status 1", "status 2", "status 3", "kill nobody", "kill alice"])
    return printed


if __name__ == "__main__":
    samples = RELEASES / sys.argv[1]
    (samples / "printed").mkdir(parents=True)
    with Lab() as first:
        store(first, *first.pair(), samples / "stored")
    with Lab() as second:
        hosts = second.pair()
        restore(second, hosts[0], samples / "stored")
        for file, text in (printed_without_a_tunnel(hosts[0]) | printed_by_tunnels(second, *hosts)).items():
            (samples / "printed" / file).write_text(text)
