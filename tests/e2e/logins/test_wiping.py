"""A password that has been checked is in the memory of none of a server's processes."""

import os
import signal
from pathlib import Path

import pytest

from harness import wait_until
from harness.memory import holders_of
from harness.tunnel import TLS

# A short string lies inside its object, and a long one on the heap, where freeing overwrites its start.
SHORT = "Zq7-xK2"
LONG = "a-long-way-in-" * 4 + SHORT


def assert_forgotten(server):
    assert "vpn-helper" in holders_of(server, "ca.crt"), "the search must find what is there"
    wait_until(lambda: holders_of(server, SHORT) == [], "the password to be wiped")


@pytest.mark.parametrize("method", ["via-env", "via-file"])
def test_a_script_leaves_no_password_behind(lab, server, admitted, method):
    lab.script("verify", f'[ -z "$1" ] || ln -f "$1" input; echo "$password" | cat - $1 | grep -q {SHORT}$')
    server.start(f"vpn {TLS.server} --script-security 3 --tmp-dir . --auth-user-pass-verify verify {method}") \
        .wait_ready()
    for password, is_right in ((SHORT, True), (LONG, True), (SHORT + "!", False)):
        assert admitted("al", password) == is_right
        assert_forgotten(server)
    if method == "via-file":
        assert set((lab.dir / "input").read_bytes()) == {0}


def test_a_plugin_that_is_started_for_a_login_keeps_no_password(server, admitted, probe):
    gateway = server.start(f"vpn {TLS.server} {probe('5')}").wait_ready()
    [plugin] = [pid for pid in server.pids() if Path(f"/proc/{pid}/comm").read_text() == "vpn-plugin\n"]
    os.kill(plugin, signal.SIGKILL)
    gateway.wait_for_log("it will be started again")
    for password in (LONG, SHORT):
        assert admitted("al", password)
        assert_forgotten(server)
