"""--daemon, --wait, --writepid and the log: what lets a script do without `sleep`."""

import os
import pty
import re
import select
import signal
import socket
import subprocess

import pytest

from harness import PATIENCE, READY, SERVER_IP, ping, wait_until
from harness.operating import SERVER, Management, client_flags, tunnels
from harness.tunnel import INNER_IP, STATIC

DIAL = f"vpn --remote {SERVER_IP} --secret key"


def test_wait_returns_once_traffic_flows_and_down_once_the_host_is_restored(lab, server, client):
    before = client.state()
    server.run("vpn --secret key --daemon --wait")
    lab.script("slow-down", "sleep 0.5; touch down-ran")
    client.run(f"{DIAL} --redirect-gateway --daemon --wait 20 --writepid pid --log log --script-security 2"
               " --down slow-down")
    assert ping(client, INNER_IP)
    assert READY in (lab.dir / "log").read_text()
    assert (lab.dir / "pid").read_text() == f"{tunnels(client)[0]['pid']}\n"

    client.run("vpn down")
    assert (lab.dir / "down-ran").exists() and not (lab.dir / "pid").exists()
    assert client.state() == before
    wait_until(lambda: not client.pids(), "the processes to be gone")


def test_a_daemon_lets_go_of_its_starters_pipes(server):
    done = subprocess.run(server.argv("vpn --secret key --daemon"), env=server.environment, input=b"",
                          capture_output=True, timeout=PATIENCE)
    assert (done.returncode, done.stdout) == (0, b"")
    assert os.getsid(pid := tunnels(server)[0]["pid"]) == pid


def test_a_daemon_without_wait_returns_before_any_peer_answers(client):
    client.run(f"{DIAL} --daemon")
    assert tunnels(client)[0]["state"] != "connected"


@pytest.mark.parametrize("flags, status, reason", [
    ("--secret key --remote 192.0.2.1 --port 9 --redirect-gateway --kill-switch --wait 1", 4, "no tunnel within 1 s"),
    (f"{client_flags()} --auth-user-pass login --wait", 3, "AUTH_FAILED"),
    ("--secret missing --wait", 2, "missing"),
    ("--secret key --log no/such/folder", 1, "no/such/folder"),
    ("--secret key --writepid no/such/folder", 1, "no/such/folder"),
    ("--secret key --script-security 2 --up /bin/false --wait", 1, "up"),
], ids=["unreachable", "password", "config", "log", "pid-file", "script"])
def test_a_failed_start_gives_its_reason_and_code_and_leaves_nothing(lab, server, client, flags, status, reason):
    lab.write("login", "user\nwrong\n", 0o600)
    if status == 3:
        server.start(f"vpn {SERVER} --script-security 2 --auth-user-pass-verify /bin/false via-file").wait_ready()
    before = client.state()
    result = client.run(f"vpn --daemon --writepid pid {flags}", check=False)
    assert client.pids() == []
    assert result.status == status and reason in result.stderr.splitlines()[-1]
    assert client.state() == before and not (lab.dir / "pid").exists()


@pytest.mark.parametrize("theirs, ours", [("--comp-lzo no", ""), ("", "--comp-lzo no"), ("", "--fragment 1300")])
def test_wait_is_not_satisfied_by_a_static_key_peer_whose_framing_differs(server, client, theirs, ours):
    peer = server.start(f"openvpn {STATIC.server} {theirs} --ping 1")
    server.wait_for_port(1194, "udp", peer)
    result = client.run(f"vpn {STATIC.client} {ours} --remote {SERVER_IP} --daemon --wait 4", check=False)
    assert result.status == 4 and "comp-lzo" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("program", ["vpn", "openvpn"])
@pytest.mark.parametrize("theirs, ours, said", [
    ("--comp-lzo no", "", "comp-lzo"), ("", "--fragment 1300", "fragment"), ("", "--dev tap", "dev tun"),
    ("--compress stub-v2", "", None)])
def test_wait_returns_only_if_a_difference_in_settings_is_harmless(server, client, program, theirs, ours, said):
    server.start(f"{program} {SERVER} {theirs}").wait_ready()
    result = client.run(f"vpn {client_flags()} {ours} --wait {3 if said else 30}", check=False)
    if said:
        assert result.status == 4 and said in result.stderr.splitlines()[-1]
    else:
        assert result.status == 0 and ping(client, INNER_IP)


def test_a_lack_of_privilege_has_its_own_code(client):
    result = client.run("setpriv --bounding-set=-net_admin vpn --secret key --daemon --wait", check=False)
    assert result.status == 5 and "sudo" in result.stderr
    assert client.pids() == []


def test_interrupting_the_wait_stops_the_tunnel(client):
    waiting = client.start(f"{DIAL} --daemon --wait 60")
    wait_until(lambda: tunnels(client), "the daemon to start")
    assert waiting.stop(signal.SIGINT) == 1 and "interrupted" in waiting.log
    assert client.pids() == []


def test_a_daemon_asks_for_its_password_at_the_terminal(lab, server, client):
    lab.script("verify", '[ "$username:$password" = al:sesame ]')
    server.start(f"vpn {SERVER} --script-security 3 --auth-user-pass-verify verify via-env").wait_ready()
    keyboard, terminal = pty.openpty()
    command = client.argv(f"setsid --ctty vpn {client_flags()} --auth-user-pass --daemon --wait")
    starter = subprocess.Popen(command, env=client.environment, stdin=terminal, stdout=terminal, stderr=terminal)
    screen = b""
    for prompt, typed in ((b"name", b"al\n"), (b"assword", b"sesame\n")):
        while prompt not in screen:
            assert select.select([keyboard], [], [], PATIENCE)[0], screen
            screen += os.read(keyboard, 1000)
        os.write(keyboard, typed)
    assert starter.wait(PATIENCE) == 0
    os.close(terminal)
    os.close(keyboard)
    assert ping(client, INNER_IP), "the tunnel must outlive the terminal"


def test_a_second_start_that_fails_leaves_the_first_ones_pid_file(lab, server):
    server.run("vpn --secret key --daemon --writepid pid")
    assert "in use" in server.run("vpn --secret key --daemon --writepid pid", check=False).stderr
    assert (lab.dir / "pid").read_text() == f"{tunnels(server)[0]['pid']}\n"


@pytest.mark.parametrize("flag, kept", [("--log", False), ("--log-append", True)])
def test_the_log_file_takes_our_lines_and_those_of_scripts(lab, server, flag, kept):
    log = lab.write("log", "earlier\n")
    result = server.run(f"vpn --secret key --daemon --wait {flag} log --script-security 2 --up '/bin/echo said'")
    text = log.read_text()
    assert result.output == "" and text.startswith("earlier\n") == kept
    assert re.search(rf"^\d{{4}}-\d\d-\d\d \d\d:\d\d:\d\d {READY}$", text, re.M) and "said tun0" in text


def test_a_fatal_error_reaches_stderr_as_well_as_the_log(lab, server):
    result = server.run("vpn --secret key --local 192.0.2.99 --log log", check=False)
    assert "192.0.2.99" in result.stderr and "192.0.2.99" in (lab.dir / "log").read_text()


def test_repeats_are_limited_and_counted(lab, server):
    tunnel = server.start("vpn --secret key --management m unix --management-client-user nobody --mute 3").wait_ready()
    for _ in range(50):
        assert Management.at_path(lab.dir / "m").rest() == ""
    tunnel.stop()
    assert tunnel.count_in_log("warning: refused a management client") == 3
    assert "7 more like the last line muted" in tunnel.log and "40 more like this suppressed" in tunnel.log


def test_a_closed_stdout_does_not_end_the_tunnel(server, client):
    server.start("vpn --secret key 2>&1 | true")
    client.run(f"{DIAL} --daemon --wait")
    assert ping(client, INNER_IP)


def test_syslog_works_from_the_sandbox_and_after_the_service_restarts(lab, server, client):
    server.run("mkdir -p /run/dev/upper /run/dev/net && cp -a /dev/{null,urandom} /run/dev"
               f" && cp -a /dev/net/tun /run/dev/net && ln -s {lab.dir}/syslog /run/dev/log"
               " && mount --bind /run/dev /dev")

    def listen():
        (lab.dir / "syslog").unlink(missing_ok=True)
        service = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        service.bind(str(lab.dir / "syslog"))
        (lab.dir / "syslog").chmod(0o666)
        service.settimeout(PATIENCE)
        return service

    with listen() as service:
        tunnel = server.start("vpn --secret key --syslog office")
        while READY not in (message := service.recv(4096).decode()):
            pass
        assert message == f"<29>office[{tunnel.pid}]: {READY}"
    with listen() as service:
        tunnel.signal(signal.SIGUSR2)
        while "CLIENT LIST" not in service.recv(4096).decode():
            pass
    assert tunnel.log == ""


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-"])
def test_a_daemon_starts_with_a_standard_descriptor_closed(server, closed):
    server.run(f"vpn --secret key --daemon --wait {closed}")
    assert tunnels(server)[0]["state"] == "connected"


@pytest.mark.parametrize("flags", ["--daemon {}", "--wait {}", "--verb 4 {} --wait", "--nobind {} --daemon"])
def test_a_profile_may_follow_a_flag_and_its_name_stops_the_tunnel(lab, client, flags):
    stem = "My Wörk (1) us-nyc.prod.example.com_udp_1194"
    lab.write(f"{stem}.ovpn", "secret key\n" + f"remote {SERVER_IP}\n" * ("nobind" in flags))
    client.run("vpn " + flags.format(f"'{stem}.ovpn'"))
    assert tunnels(client)[0]["name"] == "My_W__rk__1__us-nyc.prod.example"
    client.run(f"vpn down '{stem}'")
