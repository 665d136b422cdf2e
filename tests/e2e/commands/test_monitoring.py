"""Status files, the management interface as monitors use it, and metrics."""

import csv
import re
import signal
import socket

import pytest

from harness import CLIENT_IP, pki, transfer, wait_until
from harness.operating import SERVER, Management, clients_of, connect
from harness.tunnel import INNER_IP


def status_naming(path, name):
    return wait_until(lambda: path.exists() and name in (text := path.read_text()) and text, f"{name} in {path.name}")


def shape(status):
    """The text without what differs from one run, or one program, to the next."""
    return re.sub(r"\d+", "N", re.sub(r"TITLE.*", "TITLE", status))


@pytest.mark.parametrize("version", [1, 2, 3])
def test_the_status_file_reads_like_that_of_openvpn(lab, server, client, version):
    shapes = []
    for program in ("vpn", "openvpn"):
        flags = f"--status {program}.status 1 --status-version {version} --local 192.0.2.1"
        listener = server.start(f"{program} {SERVER} {flags}").wait_ready()
        dialer = connect(client, "alice")
        shapes.append(shape(status_naming(lab.dir / f"{program}.status", "10.8.0.2")))
        dialer.stop()
        listener.stop()
    assert shapes[0] == shapes[1]


def test_a_client_writes_its_counters_and_logs_them_on_usr2(lab, server, client):
    server.start(f"vpn {SERVER}").wait_ready()
    process = connect(client, flags="--status status 1")
    transfer(client, server, INNER_IP, 100_000)
    wait_until(lambda: re.search(r"^TUN/TAP read bytes,\d{6}$", (lab.dir / "status").read_text(), re.M))
    process.signal(signal.SIGUSR2)
    process.wait_for_log(r"TCP/UDP write bytes,\d{6}\n")


def test_a_hostile_common_name_forges_no_row_or_field(lab, server, client):
    for name, content in pki.issue('>x,"1,2\u2028END', pki.identities()["ca"]).files("odd").items():
        lab.write(name, content, 0o600)
    server.start(f"vpn {SERVER} --status status 1 --status-version 2").wait_ready()
    connect(client, "odd")
    rows = list(csv.reader(status_naming(lab.dir / "status", "10.8.0.2").splitlines()))
    assert [(row[0], len(row)) for row in rows[2:]] == [
        ("HEADER", 14), ("CLIENT_LIST", 13), ("HEADER", 7), ("ROUTING_TABLE", 6), ("GLOBAL_STATS", 3),
        ("GLOBAL_STATS", 3), ("END", 1)]
    assert len(clients_of(server)) == 1
    server.run(f"vpn kick '{rows[3][1]}'")


def test_a_status_file_that_cannot_be_written_is_a_warning_until_it_can(lab, server):
    server.start(f"vpn {SERVER} --status later/status 1").wait_ready().wait_for_log("warning: status: .*later")
    (lab.dir / "later").mkdir()
    status_naming(lab.dir / "later/status", "END")


def test_the_status_file_is_private_until_its_owner_says_otherwise(lab, server, client):
    server.start(f"vpn {SERVER} --status status 1").wait_ready()
    status = lab.dir / "status"
    assert status.stat().st_mode & 0o777 == 0o600
    server.run("chmod 640 status")
    connect(client, "alice")
    status_naming(status, "alice")
    assert status.stat().st_mode & 0o777 == 0o640


def test_a_monitor_and_a_revocation_script_share_a_password_protected_port(lab, server, client):
    lab.write("password", "sesame\n", 0o600)
    server.start(f"vpn {SERVER} --management 127.0.0.1 7505 password").wait_ready()
    connect(client, "alice")
    stranger, monitor, script = (Management.at_port(server, 7505) for _ in range(3))
    stranger.send("kill alice")
    assert stranger.rest() == "ENTER PASSWORD:ERROR: bad password\r\n"
    for front_end in (monitor, script):
        front_end.send("sesame")
        front_end.expect(">INFO:")

    assert monitor.ask("load-stats")[0].startswith("SUCCESS: nclients=1,")
    assert monitor.ask("state")[0].split(",")[1:4] == ["CONNECTED", "SUCCESS", INNER_IP]
    [row] = (line.split("\t") for line in monitor.ask("status 3") if line.startswith("CLIENT_LIST"))
    assert row[1] == "alice" and row[2].startswith(CLIENT_IP)
    monitor.ask("bytecount 1")
    assert monitor.expect(">BYTECOUNT_CLI:").startswith(f">BYTECOUNT_CLI:{row[10]},")

    assert script.ask(f"kill {row[2]}")[0].startswith("SUCCESS")
    assert script.ask(f"client-kill {row[10]}")[0].startswith("ERROR")
    script.send("quit")
    assert script.rest() == ""


@pytest.mark.parametrize("flags, welcome", [
    ("", False), ("--management-client-user root", False), ("--management-client-group root", False),
    ("--management-client-user nobody --management-client-group nogroup", True)])
def test_who_may_use_a_unix_management_socket(server, flags, welcome):
    server.start(f"vpn --secret key --management /run/management unix {flags}").wait_ready()
    result = server.run("setpriv --reuid=nobody --regid=nogroup --clear-groups socat -t 30 - UNIX:/run/management",
                        check=False, stdin="pid\nquit\n")
    assert ("SUCCESS" in result.stdout) == welcome


def scrape(host, path="/metrics", address="127.0.0.1"):
    with host.open_socket(kind=socket.SOCK_STREAM) as connection:
        connection.connect((address, 9176))
        connection.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        head, _, body = connection.makefile(newline="").read().partition("\r\n\r\n")
    return int(head.split()[1]), body


def samples(text):
    return {name: float(value) for name, value in re.findall(r"^(vpn_.*) (\S+)$", text, re.M)}


def test_metrics_pass_promtool_and_keep_counting_after_a_client_has_left(server, client):
    server.start(f"vpn {SERVER} --crl-verify crl.pem --metrics 127.0.0.1:9176").wait_ready()
    idle = samples(scrape(server)[1])
    stalled = [Management.at_port(server, 9176) for _ in range(40)]
    process = connect(client, flags="--explicit-exit-notify")
    transfer(client, server, INNER_IP, 100_000)

    status, text = scrape(server)
    assert status == 200 and scrape(server, "/")[0] == 404 and stalled[0].rest() == ""
    assert server.run("promtool check metrics", stdin=text).output == ""
    busy = samples(text)
    assert {name.split("{")[0] for name in busy.keys() ^ idle.keys()} == {"vpn_loss_ratio", "vpn_rtt_seconds"}
    assert busy["vpn_clients"] == 1
    assert sum(name.startswith("vpn_expiry") for name in busy) == 3

    process.stop()
    wait_until(lambda: samples(scrape(server)[1])["vpn_clients"] == 0, "the client to be gone")
    received = 'vpn_link_bytes_total{direction="received"}'
    after = samples(scrape(server)[1])
    assert after.keys() == idle.keys() and after[received] >= busy[received] > 100_000


def test_metrics_may_listen_on_the_tunnels_own_address(server, client):
    server.start(f"vpn {SERVER} --metrics {INNER_IP}:9176").wait_ready()
    connect(client, "alice")
    assert scrape(client, address=INNER_IP)[0] == 200


def test_client_kill_can_order_a_client_to_halt(server, client):
    server.start(f"vpn {SERVER} --management 127.0.0.1 7505").wait_ready()
    stock = connect(client, "alice", program="openvpn")
    script = Management.at_port(server, 7505)
    script.expect(">INFO:")
    assert script.ask("client-kill 0 HALT")[0].startswith("SUCCESS")
    stock.wait()
    assert "server-pushed-halt" in stock.log


def test_a_bind_mounted_status_file_is_written_in_place(lab):
    host = lab.host("container")
    host.run("touch status outside && mount --bind outside status")
    host.start("vpn --secret key --status status 1").wait_ready()
    wait_until(lambda: "END" in (lab.dir / "outside").read_text(), "the status")
