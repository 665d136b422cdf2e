"""The harness itself: its checks can fail, and it leaves nothing behind."""

import subprocess
import sys
from pathlib import Path

import pytest

from harness import (CLIENT_IP, CLIENT_TLS, SERVER_IP, SERVER_IP6, SERVER_TLS, Capture, Lab, Pinger, ping, transfer,
                     transfer_datagrams, wait_for_ping, wait_until)


def test_stock_openvpn_carries_traffic_and_restores_the_host(server, client):
    before = client.state()
    server.start(f"openvpn --dev tun --server 10.8.0.0 255.255.255.0 {SERVER_TLS} --tls-crypt key").wait_ready()
    tunnel = client.start(f"openvpn --dev tun --client --remote {SERVER_IP} {CLIENT_TLS} --tls-crypt key").wait_ready()
    wait_for_ping(client, "10.8.0.1")
    with Capture(client) as outside, Pinger(client, "10.8.0.1") as pinger:
        assert transfer(client, server, "10.8.0.1", 100_000) in client.addresses("tun0")
        transfer_datagrams(client, server, "10.8.0.1", segmented=True)
    assert pinger.lost == 0
    assert {(p.protocol, p.destination_port) for p in outside.packets if p.outgoing} == {("udp", 1194)}
    assert client.state() != before
    assert tunnel.stop() == 0
    assert client.state() == before


def test_routers_forward_and_loss_is_noticed(lab, server, client):
    far = lab.behind(client, "far", 1)
    server.run(f"ip route add default via {CLIENT_IP} && ip route add default via 2001:db8::2")
    assert ping(far, SERVER_IP, 4000) and ping(far, SERVER_IP6, 4000)
    server.drop_incoming("ip protocol icmp")
    assert not ping(far, SERVER_IP, timeout=0.2)
    server.stop_dropping()
    assert ping(far, SERVER_IP)


def test_altered_data_fails_a_transfer(server, client):
    client.run("nft -f -", stdin="""table ip damage { chain out { type filter hook output priority 0;
        meta l4proto tcp meta length > 1000 @th,4000,32 set 0\n}\n}\n""")
    with pytest.raises(AssertionError, match="corrupt data"):
        transfer(client, server, SERVER_IP, 10_000, timeout=5)


def test_a_host_has_its_own_resolv_conf(server, client):
    server.run("echo nameserver 192.0.2.53 >/etc/new && mv /etc/new /etc/resolv.conf")
    assert "192.0.2.53" in server.state()["dns"]
    assert "192.0.2.53" not in client.state()["dns"] + Path("/etc/resolv.conf").read_text()


def test_a_host_has_its_own_tmp_and_shares_the_labs_folder(lab, server, client):
    made = server.run("touch shared && setpriv --reuid nobody mktemp -p /tmp").stdout.strip()
    assert server.path(made).exists() and not client.path(made).exists() and not Path(made).exists()
    assert (lab.dir / "shared").exists()


@pytest.mark.parametrize("command", ["ulimit -c 0; kill -SEGV $$", "echo ERROR: Address''Sanitizer: heap-use"])
def test_a_crash_fails_the_test(command):
    with pytest.raises(AssertionError, match="crashed"), Lab() as lab:
        lab.host("host").start(command).wait()


def test_nothing_outlives_a_killed_run():
    program = """if True:
        import harness, os
        lab = harness.Lab()
        host = lab.host("host")
        host.run("setsid -f sleep 600")
        print(lab.dir, *(f"/proc/{pid}/ns/net" for pid in [host.pid, *host.pids()]), flush=True)
        os.kill(os.getpid(), 9)"""
    run = subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parent, stdout=subprocess.PIPE)
    traces = [Path(word) for word in run.stdout.decode().split()]
    assert len(traces) == 3
    wait_until(lambda: not any(trace.exists() for trace in traces), "the folder and the processes to go")
