"""examples/failover: two servers on one site's credentials, behind HAProxy or as two `remote` lines."""

import re
import shutil
from pathlib import Path

import pytest

from harness import CLIENT_IP, SERVER_IP, ping, wait_for_ping

EXAMPLE = Path(__file__).parents[3] / "examples/failover"
REMOTES = {"tcp": f"remote {SERVER_IP} 1194 tcp", "udp": "remote 172.16.1.2 1194 udp\nremote 172.16.2.2 1194 udp"}


@pytest.mark.parametrize("program, proto", [("vpn", "tcp"), ("vpn", "udp"), ("openvpn", "tcp"), ("openvpn", "udp")])
def test_a_client_moves_over_when_its_server_is_killed_and_needs_no_new_password(lab, program, proto):
    front, client = lab.pair()
    client.run(f"ip route add default via {SERVER_IP} src {CLIENT_IP}")
    shutil.copytree(EXAMPLE, lab.dir, dirs_exist_ok=True)
    lab.script("check-password", "echo asked >>passwords; mkdir password-used")  # good only once
    lab.write("login", "alice\n123456\n", 0o600)
    front.run(f"vpn init site --host {SERVER_IP} && vpn --genkey auth-token token.key")
    profile = front.run("vpn client add alice --dir site").stdout
    lab.write("alice.ovpn", re.sub(r"(?m)^remote .*", REMOTES[proto], profile))
    # Stock OpenVPN learns of a dead UDP server only from its keepalive.
    keepalive = "--keepalive 1 2" if (program, proto) == ("openvpn", "udp") else ""
    servers = {number: lab.behind(front, name, number).start(f"vpn {name}.conf {keepalive}").wait_ready()
               for number, name in ((1, "a"), (2, "b"))}
    front.start("haproxy -db -f haproxy.cfg")
    front.wait_for_port(1194, "tcp")

    dialer = client.start(f"{program} --config alice.ovpn --auth-user-pass login --auth-nocache --connect-retry 1"
                          " --connect-timeout 2").wait_ready()
    first = int(client.addresses("tun0")[0].split(".")[2])
    wait_for_ping(client, f"10.8.{first}.1")
    servers[first].kill()
    ping(client, f"10.8.{first}.1", timeout=0)  # unanswered traffic makes vpn look for its server at once
    dialer.wait_ready(2)
    wait_for_ping(client, f"10.8.{3 - first}.1")
    assert (lab.dir / "passwords").read_text() == "asked\n"
    assert "warning" not in servers[3 - first].log, "health checks must not fill the log"
