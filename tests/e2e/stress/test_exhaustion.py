"""Running out of descriptors, addresses or disk is survived and explained."""

import contextlib
import socket
import time

from harness import READY, SERVER_IP, Pinger, client_tls, ping, wait_for_ping, wait_until
from harness.tunnel import CERTIFICATES, INNER_IP, POOL, SECRET, TLS, TRANSPORTS, Flags, Tunnel


def test_descriptors(lab, server, client):
    tunnel = Tunnel(server, client, SECRET + TRANSPORTS["tcp"]).up()
    other = lab.behind(server, "other", 1)
    limit = tunnel.server.descriptors() + 10
    user, group = (tunnel.server.proc_status()[field].split()[0] for field in ("Uid", "Gid"))
    # As the server's own user, because root in a container may lack CAP_SYS_RESOURCE.
    server.run(f"setpriv --reuid {user} --regid {group} --clear-groups"
               f" prlimit --pid {tunnel.server.pid} --nofile={limit}")
    with Pinger(client, INNER_IP) as pinger, contextlib.ExitStack() as connections:
        for _ in range(40):
            with contextlib.suppress(ConnectionError):
                connections.enter_context(other.open_socket(kind=socket.SOCK_STREAM)).connect((SERVER_IP, 1194))
        tunnel.server.wait_for_log(r"(?i)descriptors|open files")
        before = tunnel.server.cpu_seconds()
        time.sleep(1)
        assert tunnel.server.cpu_seconds() - before < 0.2, "it spins on the listener"
    assert pinger.lost == 0
    assert tunnel.server.log.count("\n") < 50
    tunnel.start_client(other)
    wait_for_ping(other, INNER_IP)


def test_addresses(lab, server, client):
    one_address = Flags("--dev tun --server 10.8.0.0 255.255.255.0 nopool --topology subnet"
                        " --ifconfig-pool 10.8.0.2 10.8.0.2", f"{POOL.client} --explicit-exit-notify")
    tunnel = Tunnel(server, client, one_address + CERTIFICATES).up()
    other = lab.behind(server, "other", 1)
    waiting = tunnel.start_client(other, client_tls("bob"))
    for process in (tunnel.server, waiting):
        process.wait_for_log(r"(?i)no (free )?address|pool")
    assert READY not in waiting.log and ping(client, INNER_IP)
    tunnel.client.stop()
    wait_for_ping(other, INNER_IP)


def test_disk(lab, server, client):
    server.run("mkdir disk && mount -t tmpfs -o size=64k tmpfs disk")
    files = "--status disk/status 1 --ifconfig-pool-persist disk/pool 1"
    tunnel = Tunnel(server, client, TLS + Flags(files)).up()
    pool = server.path(f"{lab.dir}/disk/pool")
    wait_until(lambda: pool.exists() and "client,10.8.0.2" in pool.read_text(), "the pool file")
    server.run("cat /dev/zero >disk/filler", check=False)
    other = lab.behind(server, "other", 1)
    tunnel.start_client(other, client_tls("bob"))
    wait_for_ping(other, INNER_IP)
    tunnel.server.wait_for_log(r"(?i)disk/pool.*(space|full)")
    assert "client,10.8.0.2" in pool.read_text(), "the last good copy is kept"
    server.run("rm disk/filler")
    wait_until(lambda: "bob,10.8.0.3" in pool.read_text(), "the pool file to catch up")
    wait_until(lambda: "bob" in server.path(f"{lab.dir}/disk/status").read_text(), "the status file to catch up")


def test_a_log_on_a_full_disk(server, client):
    server.run("mkdir disk && mount -t tmpfs -o size=4k tmpfs disk && ! cat /dev/zero >disk/filler")
    Tunnel(server, client, SECRET + Flags("--log disk/log --verb 4")).check()
