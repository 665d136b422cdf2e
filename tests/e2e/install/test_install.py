"""`cmake --install` and the Debian package, from the build under test, on a host whose /usr and /var are its own."""

import re
import socket
from pathlib import Path

import pytest

from harness import PATIENCE, SERVER_IP, VPN, transfer

CHECKOUT = Path(__file__).resolve().parents[3]
BUILD = VPN.parent
SYSTEM_PATH = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}

INSTALLERS = {
    "/usr/local": f"cmake --install {BUILD}",
    "/usr": f"cpack --config {BUILD}/CPackConfig.cmake -D CPACK_DEBIAN_COMPRESSION_TYPE=gzip -B . && "
            "dpkg --no-triggers --path-include='*' --install vpn_*.deb",
}


def install(host, prefix):
    """Installs into overlays that vanish with the host, then hides the checkout."""
    for number, folder in enumerate(("/usr", "/var", BUILD)):
        scratch = f"/run/overlay{number}"
        host.run(f"mkdir -p {scratch}/upper {scratch}/work && mount -t overlay overlay {folder} "
                 f"-o lowerdir={folder},upperdir={scratch}/upper,workdir={scratch}/work")
    host.run(INSTALLERS[prefix], timeout=4 * PATIENCE)
    host.run(f"mount -t tmpfs tmpfs {BUILD} && mount -t tmpfs tmpfs {CHECKOUT}")
    host.environment |= SYSTEM_PATH
    assert host.run("command -v vpn").stdout == f"{prefix}/bin/vpn\n"


def start_as_unit(host, unit, instance):
    """Starts a unit's command with its capabilities and read-only folders, and waits for it as systemd would."""
    text = unit.read_text().replace("%i", instance)

    def setting(name):
        return " ".join(re.findall(f"^{name}=(.*)", text, re.MULTILINE))

    capabilities = "".join(f",+{name[4:].lower()}" for name in setting("CapabilityBoundingSet").split())
    mounts = [f"mount --bind {folder} {folder}" for folder in setting("ReadWritePaths").split()]
    mounts += [f"mount -o remount,bind,ro {folder}"
               for folder in {"yes": ["/usr"], "full": ["/usr", "/etc"]}[setting("ProtectSystem")]]
    command = (f"cd {setting('WorkingDirectory')} && "
               f"exec setpriv --no-new-privs --bounding-set -all{capabilities} {setting('ExecStart')}")
    with host.open_socket(socket.AF_UNIX) as manager:
        manager.bind("\0manager")
        process = host.start(f"unshare --mount sh -c '{' && '.join([*mounts, command])}'",
                             env={"NOTIFY_SOCKET": "@manager"})
        while b"READY=1" not in manager.recv(4096):
            pass
    return process, setting("ExecReload")


@pytest.mark.parametrize("prefix", INSTALLERS)
def test_an_installation_carries_a_tunnel_through_its_units(server, client, prefix):
    install(server, prefix)
    install(client, "/usr/local")
    units = f"{prefix}/lib/systemd/system"
    verified = server.run(f"systemd-analyze verify {units}/vpn-server@office.service {units}/vpn-client@work.service")
    assert "vpn" not in verified.output

    server.run(f"vpn init /etc/vpn/office --host {SERVER_IP} --nat --dns 10.8.0.1 && "
               "vpn client add alice --dir /etc/vpn/office >work.ovpn")
    client.run("install -D -m 600 work.ovpn /etc/vpn/work.ovpn")
    before = server.state(), client.state()
    daemon, reload = start_as_unit(server, server.path(f"{units}/vpn-server@.service"), "office")
    laptop, _ = start_as_unit(client, server.path(f"{units}/vpn-client@.service"), "work")
    laptop.wait_ready()
    server.run(reload)
    transfer(client, server, "10.8.0.1")
    assert "10.8.0.1" in client.path("/etc/resolv.conf").read_text()
    assert daemon.proc_status()["CapEff"].strip("0") == ""
    assert (laptop.stop(), daemon.stop()) == (0, 0)
    assert (server.state(), client.state()) == before
    if prefix == "/usr":
        assert "libssl3" in server.run("dpkg-query --show --showformat='${Depends}' vpn").stdout


def test_the_manual_page_and_the_completion_match_the_program(lab):
    host = lab.host("desk")
    install(host, "/usr/local")

    def complete(*words):
        return host.run(f"""source /usr/local/share/bash-completion/completions/vpn
                            COMP_WORDS=(vpn {' '.join(map(repr, words))}) COMP_CWORD={len(words)}
                            _vpn vpn "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}" """
                        ).stdout.split()

    commands = complete("")
    lab.write("stuff.ovpn", "")
    assert complete("st") == ["status", "stuff.ovpn"]
    assert complete("client", "re") == ["renew", "revoke"]
    assert complete("client", "add", "--da") == ["--days"]
    assert complete("init", "--fu") == ["--full-tunnel"]
    assert complete("a.ovpn", "--kill") == ["--kill-switch"]
    assert complete("--cipher", "CHA") == ["CHACHA20-POLY1305"]

    host.run("vpn init site --host 192.0.2.1 && vpn client add alice --dir site >alice.ovpn")
    assert complete("client", "revoke", "--dir", "site", "") == ["alice"]
    host.start("vpn site/server.conf --name office").wait_ready()
    lab.behind(host, "laptop", 1).start("vpn --remote 172.16.1.1 --config alice.ovpn").wait_ready()
    assert complete("down", "") == complete("kick", "--tunnel", "") == ["office"]
    assert complete("kick", "") == ["alice"]

    page = host.run("man --warnings --no-hyphenation --no-justification vpn", env={"MANWIDTH": "200", "LANG": "C"})
    assert not page.stderr
    verbs = [f"{noun} {verb}" for noun in ("client", "server") for verb in complete(noun, "")]
    known = " ".join(host.run(f"vpn {command} --help").stdout for command in [*commands, *verbs, ""])
    known += host.run("vpn --help flags").stdout
    assert set(re.findall(r"--[a-z][a-z-]+", page.stdout)) <= set(re.findall(r"--[a-z][a-z-]+", known))
    assert [command for command in commands if not re.search(rf"^ +{command}\b", page.stdout, re.MULTILINE)] == []
