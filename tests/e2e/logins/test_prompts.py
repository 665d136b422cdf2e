"""Passwords, passphrases and challenges, typed on a real terminal."""

import base64
import os
import select
import signal
import subprocess
import termios

import pytest

from harness import PATIENCE, READY, SERVER_IP, Capture, ping, wait_for_ping, wait_until
from harness.operating import Management, tunnels
from harness.stock import CLIENT, INNER, start_stock

ASKING = f"{CLIENT} --remote {SERVER_IP} --auth-user-pass"


class Console:
    """A command on a terminal of its own."""

    def __init__(self, host, command):
        self.screen = ""
        self._seen = 0
        self._keyboard, self._device = os.openpty()
        self.child = subprocess.Popen(["setsid", "--ctty", *host.argv(command)], env=host.environment,
                                      stdin=self._device, stdout=self._device, stderr=self._device)

    def expect(self, text):
        def shown():
            while select.select([self._keyboard], [], [], 0)[0]:
                self.screen += os.read(self._keyboard, 4096).decode()
            return text in self.screen[self._seen:]

        wait_until(shown, f"{text!r} on the terminal")
        self._seen = self.screen.index(text, self._seen) + len(text)
        return self

    def answer(self, prompt, line):
        self.expect(prompt)
        os.write(self._keyboard, f"{line}\n".encode())
        return self

    def log_in(self, password="hunter 2"):
        return self.answer("Username:", "alice").answer("Password:", password)

    @property
    def echoes(self):
        return bool(termios.tcgetattr(self._device)[3] & termios.ECHO)

    def close(self):
        print(self.screen)
        self.child.terminate()
        self.child.wait(PATIENCE)
        os.close(self._keyboard)
        os.close(self._device)


@pytest.fixture
def console(client):
    opened = []

    def start(command):
        opened.append(Console(client, command))
        return opened[-1]

    yield start
    for each in opened:
        each.close()


def start_checking_server(lab, server, check='[ "$password" = "hunter 2" ]'):
    lab.script("check", f'password=$(tail -n 1 "$1")\n[ "$(head -n 1 "$1")" = alice ] || exit 1\n{check}')
    return start_stock(server, "--auth-user-pass-verify ./check via-file")


def test_a_password_is_typed_unseen_and_only_once(lab, server, client, console):
    start_checking_server(lab, server)
    terminal = console(ASKING).log_in().expect(READY)
    terminal.child.send_signal(signal.SIGUSR1)
    terminal.expect(READY)
    wait_for_ping(client, INNER)
    assert "alice" in terminal.screen and "hunter" not in terminal.screen and terminal.echoes


def test_auth_nocache_asks_again(lab, server, console):
    start_checking_server(lab, server)
    terminal = console(f"{ASKING} --auth-nocache").log_in().expect(READY)
    terminal.child.send_signal(signal.SIGUSR1)
    terminal.log_in().expect(READY)


def test_a_daemon_asks_before_it_lets_the_shell_go(lab, server, client, console):
    start_checking_server(lab, server)
    assert console(f"{ASKING} --daemon --wait --log log").log_in().child.wait(PATIENCE) == 0
    assert ping(client, INNER)
    client.run("vpn down")


def test_a_rejected_password_is_status_3(lab, server, client, console):
    start_checking_server(lab, server)
    assert console(ASKING).log_in("wrong").expect("AUTH_FAILED").child.wait(PATIENCE) == 3
    lab.write("login", "alice\nwrong\n")
    result = client.run(f"{ASKING} login --daemon --wait", check=False)
    assert result.status == 3 and "AUTH_FAILED" in result.stderr and not client.pids()


def test_auth_retry_asks_again_or_tries_again(lab, server, client, console):
    start_checking_server(lab, server, '[ "$password" = "hunter 2" ] && [ ! -e locked ]')
    console(f"{ASKING} --auth-retry interact").log_in("wrong").expect("AUTH_FAILED").log_in().expect(READY)
    lab.write("login", "alice\nhunter 2\n")
    locked = lab.write("locked", "")
    tunnel = client.start(f"{ASKING} login --auth-retry nointeract --dev null")
    tunnel.wait_for_log("AUTH_FAILED")
    locked.unlink()
    tunnel.wait_ready()


def test_without_a_terminal_the_message_names_the_file_to_give(client):
    result = client.run(ASKING, check=False)
    assert result.status == 2 and "--auth-user-pass FILE" in result.stderr


def test_an_interrupted_prompt_restores_the_terminal(console):
    terminal = console(ASKING).answer("Username:", "alice").expect("Password:")
    assert not terminal.echoes
    terminal.child.send_signal(signal.SIGINT)
    assert terminal.child.wait(PATIENCE) == 0 and terminal.echoes


def test_a_passphrase_is_typed_or_read_from_a_file(lab, server, client, console):
    start_stock(server)
    client.run("openssl pkey -in client.key -aes128 -passout pass:sesame -out locked.key")
    command = f"{CLIENT} --remote {SERVER_IP} --key locked.key"
    terminal = console(command).answer("Key Password:", "wrong").answer("Key Password:", "sesame").expect(READY)
    terminal.child.send_signal(signal.SIGHUP)
    terminal.expect(READY)
    lab.write("phrase", "sesame\n")
    client.start(f"{command} --askpass phrase --dev null").wait_ready()
    lab.write("phrase", "wrong\n")
    assert client.run(f"{command} --askpass phrase", check=False).status == 2


def test_a_static_challenge_is_folded_into_the_password(lab, server, console):
    start_checking_server(lab, server, '[ "$password" = SCRV1:aHVudGVyIDI=:MTIzNDU2 ]')
    console(f"{ASKING} --static-challenge 'Your code' 1").log_in().answer("Your code", "123456").expect(READY)


def test_a_dynamic_challenge_is_answered_in_a_second_login(lab, server, console):
    user = base64.b64encode(b"alice").decode()
    start_checking_server(lab, server, f"""[ "$password" = CRV1::id7::123456 ] && exit 0
        printf 'CRV1:R,E:id7:{user}:Your code' > "$auth_failed_reason_file"; exit 1""")
    console(ASKING).log_in().answer("Your code", "123456").expect(READY)


def start_questioning_server(lab, server):
    lab.script("check", r"""printf '60\ncrtext\nCR_TEXT:E,R:Your code\n' > "$auth_pending_file"; exit 2""")
    lab.script("answered", '[ "$(base64 -d "$1")" = 123456 ] && echo 1 > "$auth_control_file"')
    start_stock(server, "--auth-user-pass-verify ./check via-file --client-crresponse ./answered")


def test_pending_authentication_waits_for_the_users_answer(lab, server, console):
    start_questioning_server(lab, server)
    console(ASKING).log_in().answer("Your code", "123456").expect(READY)


def test_a_front_end_answers_in_the_users_place(lab, server, client):
    start_questioning_server(lab, server)
    tunnel = client.start(f"{ASKING} --management {lab.dir}/manage unix --management-query-passwords")
    front = Management.at_path(lab.dir / "manage")
    front.expect(">PASSWORD:Need 'Auth'")
    front.send("username Auth alice\npassword Auth any")
    front.expect(">INFOMSG:CR_TEXT:E,R:Your code")
    front.send("cr-response MTIzNDU2")
    tunnel.wait_ready()


@pytest.mark.parametrize("proto", ["udp", "tcp"])
@pytest.mark.parametrize("login", ["used-code", "not-kept"])
def test_an_outage_is_survived_when_the_login_cannot_be_repeated(lab, server, client, console, proto, login):
    lab.script("check", "mkdir used")
    start_stock(server, f"--proto {proto} --auth-user-pass-verify ./check via-file")
    flags = "--auth-nocache" if login == "not-kept" else ""
    console(f"{ASKING} --proto {proto} {flags} --wait --log log").log_in().child.wait(PATIENCE)
    log = (lab.dir / "log").read_text

    port = tunnel_port(server, proto)
    server.drop_incoming(f"{proto} sport {port}")  # so that the new handshake gets through first
    client.start(f"ping -i 0.1 {INNER}")
    wait_until(lambda: "staying with the old session" in log(), "the new login to fail")
    server.stop_dropping()
    wait_until(lambda: "answers again" in log(), "the old session")
    assert ping(client, INNER) and tunnels(client)[0]["state"] == "connected"


def tunnel_port(server, proto):
    with Capture(server) as capture:
        ping(server, "10.8.0.2")
    return next(packet.destination_port for packet in capture.packets if packet.outgoing and packet.protocol == proto)


def test_a_login_that_cannot_be_repeated_is_fatal_once_the_old_session_stays_dead(lab, server, client):
    lab.write("login", "alice\n123456\n", 0o600)
    stock = start_checking_server(lab, server, "mkdir used")
    tunnel = client.start(f"{ASKING} login").wait_ready()
    stock.kill()
    start_checking_server(lab, server, "mkdir used")
    client.start(f"ping -i 0.1 {INNER}")
    tunnel.wait_for_log("staying with the old session")
    assert tunnel.wait(2 * PATIENCE) == 3


@pytest.mark.parametrize("flags, status, connections", [("", 0, 2), ("--auth-nocache", 2, 1)])
def test_a_daemon_outlives_a_reload_though_its_password_was_typed(lab, server, client, console, flags, status,
                                                                  connections):
    start_checking_server(lab, server)
    assert console(f"{ASKING} {flags} --wait --log log").log_in().child.wait(PATIENCE) == 0
    assert client.run("vpn reload", check=False).status == status
    wait_until(lambda: (lab.dir / "log").read_text().count(READY) == connections, "the tunnel")
    wait_for_ping(client, INNER)


def test_a_reload_takes_no_typed_password_to_another_server(lab, server, client, console):
    start_checking_server(lab, server)
    lab.write("work.conf", f"remote {SERVER_IP}")
    assert console(f"{CLIENT} --auth-user-pass --config work.conf --wait").log_in().child.wait(PATIENCE) == 0
    lab.write("work.conf", f"remote {SERVER_IP} 1195")
    assert "needs a new login" in client.run("vpn reload", check=False).stderr and ping(client, INNER)


def test_a_daemon_that_was_asked_for_a_code_refuses_to_reload(lab, server, client, console):
    start_questioning_server(lab, server)
    assert console(f"{ASKING} --wait").log_in().answer("Your code", "123456").child.wait(PATIENCE) == 0
    assert "needs a new login" in client.run("vpn reload", check=False).stderr and ping(client, INNER)
