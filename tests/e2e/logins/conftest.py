"""Fixtures for logins: a plugin that a script steers, and a way to try one login."""

import subprocess
from pathlib import Path

import pytest

from harness import READY, SERVER_IP, client_tls


@pytest.fixture
def probe(lab):
    """Gives the flag for probe_plugin.cpp. `cases` are those of a shell's `case $1`. Each event goes to `events`."""

    def make(events, cases="", version=3):
        subprocess.run(["c++", "-shared", "-fPIC", f"-DINTERFACE_VERSION={version}", "-o", lab.dir / "probe.so",
                        Path(__file__).with_name("probe_plugin.cpp"), "-lcrypto"], check=True)
        lab.write("events", "", 0o666)
        script = lab.script("probe", f'echo "$1 $(id -un) $2 $3 $4" >>events\ncase $1 in\n{cases}\nesac')
        return f"--plugin ./probe.so '{script} {events}'"

    return make


@pytest.fixture
def admitted(lab, client):
    """Whether a stock client gets in with this login. It has left again by then."""

    def attempt(user, password):
        lab.write("login", b"%s\n%s\n" % (user if isinstance(user, bytes) else user.encode(), password.encode()), 0o600)
        process = client.start(f"openvpn --client --dev tun --nobind --remote {SERVER_IP} {client_tls('alice')} "
                               "--route-nopull --auth-user-pass login")
        outcome = process.wait_for_log(f"{READY}|AUTH_FAILED")[0]
        process.kill()
        return outcome == READY

    return attempt
