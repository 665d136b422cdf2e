"""vpn status, down and kick."""

import json
import os
import re
import signal
import socket
import stat

import pytest

from harness import CLIENT_IP, SERVER_IP, ping, transfer, wait_until
from harness.operating import SERVER, client_flags, clients_of, connect, tunnels, write_config
from harness.tunnel import INNER_IP


def test_status_shows_both_ends(lab, server, client):
    write_config(lab, "office.conf", SERVER)
    server.start("vpn office.conf").wait_ready()
    process = connect(client, "alice", "--name work")
    transfer(client, server, INNER_IP, 100_000)

    [ours] = tunnels(client)
    assert {"name": "work", "pid": process.pid, "role": "client", "state": "connected", "device": "tun0",
            "addresses": ["10.8.0.2/24"], "peer": f"{SERVER_IP}:1194", "transport": "udp",
            "cipher": "AES-256-GCM"}.items() <= ours.items()
    assert "tso" in ours["offloads"] and min(ours["bytes_sent"], ours["bytes_received"]) > 100_000

    alice = clients_of(server)["alice"]
    assert alice["ipv4"] == "10.8.0.2" and alice["peer"].startswith(CLIENT_IP) and alice["bytes_received"] > 100_000
    text = server.run("vpn status").stdout
    assert text.startswith("office: server, connected") and "alice" in text and "10.8.0.2" in text

    assert not ping(server, "10.8.0.99", timeout=0)
    wait_until(lambda: tunnels(server)[0]["drops"]["no_route"] > 0, "the drop to be counted")


def test_status_shows_routes_dns_versions_and_failed_logins(lab, server, client):
    lab.write("ccd/bob", "disable")
    server.start(f"vpn {SERVER} --tun-mtu 1400 --client-config-dir ccd --push 'route 172.16.1.0 255.255.255.0'"
                 " --push 'dhcp-option DNS 10.8.0.1' --push 'dhcp-option DOMAIN corp.test'").wait_ready()
    connect(lab.behind(server, "other", 1), "client", "--route-nopull", program="openvpn")
    process = connect(client, "alice")
    [ours] = tunnels(client)
    assert (ours["mtu"], ours["routes"]) == (1400, ["172.16.1.0/24"])
    assert ours["dns"] == {"servers": ["10.8.0.1"], "domains": [], "search": ["corp.test"]}
    assert "10.8.0.1; search corp.test" in client.run("vpn status").stdout
    versions = {name: each["version"] for name, each in clients_of(server).items()}
    assert versions["alice"].startswith("vpn") and versions["client"].startswith("OpenVPN 2.")

    process.stop()
    assert tunnels(server)[0]["failed_logins"] == 0
    client.run(f"vpn {client_flags('expired')} --connect-retry-max 1", check=False)
    assert tunnels(server)[0]["failed_logins"] == 1
    assert client.run(f"vpn {client_flags('bob')}", check=False).status == 3
    assert re.search(r"2 failed, the last .* ago: bob .*disables it", server.run("vpn status").stdout)


@pytest.mark.parametrize("flags", ["", "--server-ipv6 fd00:8::/64", "--block-ipv6"])
def test_the_hosts_own_chatter_is_not_counted_as_drops(server, client, flags):
    server.start(f"vpn {SERVER} {flags}").wait_ready()
    connect(client, "alice", program="openvpn")
    before = clients_of(server)["alice"]["packets_received"]
    for host, address in (server, "fe80::99"), (client, "ff02::2"):
        host.run("ip address add fe80::5/64 dev tun0 nodad")
        assert "1 packets transmitted" in host.run(f"ping -c 1 -W 0.1 {address}%tun0", check=False).stdout
    assert ping(client, INNER_IP)
    [tunnel] = tunnels(server)
    assert tunnel["packets_received"] >= before + 2
    assert tunnel["drops"]["spoofed_source"] == tunnel["drops"]["no_route"] == 0


def test_with_nothing_running(client):
    assert tunnels(client) == []
    assert "no tunnel" in client.run("vpn status").stdout
    for command in ("status work", "down", "down work", "reload", "kick alice"):
        result = client.run(f"vpn {command}", check=False)
        assert result.status == 1 and "is running" in result.stderr


def test_a_tunnel_that_does_not_answer_is_not_taken_for_absent(server):
    stuck = server.start(f"vpn --secret key --name stuck --kill-switch --remote {CLIENT_IP}")
    stuck.wait_for_log("connecting to")
    other = server.start("vpn --secret key --name other --port 1 --server 10.9.0.0 255.255.255.0").wait_ready()
    stuck.signal(signal.SIGSTOP)
    commands = {words: server.start(f"vpn {words}") for words in ("status", "status stuck", "down", "down stuck")}
    named = server.start("vpn status other")
    for command in commands.values():
        assert command.wait() == 1 and f"pid {stuck.pid} does not answer" in command.log
        assert "not running" not in command.log and "lifted" not in command.log
    assert "other: server" in commands["status"].log and named.wait() == 0 and other.running
    stuck.signal(signal.SIGCONT)


def test_down_stops_only_the_tunnel_that_is_meant(server):
    first, second, third = (server.start(f"vpn --secret key --port {port} --server 10.{port}.0.0 255.255.255.0 {name}")
                            .wait_ready() for port, name in ((1, "--name a"), (2, ""), (3, "")))
    for ambiguous in ("", "default"):
        result = server.run(f"vpn down {ambiguous}", check=False)
        assert result.status == 2 and str(third.pid) in result.stderr
    server.run("vpn down tun1")
    assert second.wait() == 0 and first.running and third.running
    server.run("vpn down a")
    assert [tunnel["pid"] for tunnel in tunnels(server)] == [third.pid]


def test_namespaces_that_share_a_runtime_folder_keep_their_tunnels_apart(lab, server, client):
    for host in (server, client):
        host.environment["VPN_RUNTIME_DIR"] = str(lab.dir / "shared")
    listener = server.start("vpn --secret key --name same").wait_ready()
    client.start(f"vpn --secret key --name same --remote {SERVER_IP}").wait_ready()
    client.run("vpn down same")
    assert tunnels(client) == [] and [tunnel["pid"] for tunnel in tunnels(server)] == [listener.pid]


def test_the_control_socket_is_its_owners_alone_and_survives_bad_callers(server):
    process = server.start("vpn --secret key").wait_ready()
    [path] = server.runtime_dir.glob("*/*.sock")
    assert path.stat().st_uid == 0 and stat.S_IMODE(path.stat().st_mode) & 0o077 == 0
    result = server.run(f"echo down | setpriv --reuid=nobody --regid=nogroup --clear-groups socat - UNIX:{path}", False)
    assert "Permission denied" in result.stderr

    callers = [socket.socket(socket.AF_UNIX) for _ in range(100)]
    descriptors = process.descriptors()
    for caller, request in zip(callers, [b"x" * 20_000, b"\xff\0\n", b"json\n", b""] * 25):
        caller.connect(str(path))
        caller.send(request, socket.MSG_NOSIGNAL)
    assert tunnels(server)[0]["pid"] == process.pid and process.descriptors() <= descriptors + 16
    process.stop()
    assert not path.exists()


def test_down_lifts_the_kill_switch_that_a_crash_left(server, client):
    server.start("vpn --secret key").wait_ready()
    before = client.state()
    crashing = client.start(f"vpn --secret key --remote {SERVER_IP} --name work --redirect-gateway --kill-switch")
    for pid in crashing.wait_ready().children():
        os.kill(pid, signal.SIGKILL)
    crashing.kill()
    assert not ping(client, SERVER_IP, timeout=0.2)
    assert json.loads(client.run("vpn status --json").stdout)["left_kill_switches"] == ["work"]
    assert client.run("vpn down other", check=False).status == 1 and not ping(client, SERVER_IP, timeout=0.2)

    assert "lifted" in client.run("vpn down").stdout
    assert client.state() == before and not list(client.runtime_dir.glob("*/*.sock"))


def test_kick_drops_that_client_and_no_other(lab, server, client):
    server.start(f"vpn {SERVER}").wait_ready()
    alice = connect(client, "alice", "--connect-retry 1", "openvpn")
    connect(lab.behind(server, "other", 1), "bob")
    before = clients_of(server)
    assert "carol" in server.run("vpn kick carol", check=False).stderr

    server.run("vpn kick alice")
    assert clients_of(server).get("alice", {}).get("id") != before["alice"]["id"]
    alice.wait_ready(2)
    assert clients_of(server)["bob"]["id"] == before["bob"]["id"]
