"""The units under a real systemd, which is PID 1 of namespaces of its own."""

import contextlib
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import SERVER_IP, wait_for_ping, wait_until

PACKAGING = Path(__file__).parents[3] / "app/packaging"
BOOT = Path(__file__).with_name("boot.sh")
SERVER_UNIT, CLIENT_UNIT = "vpn-server@office.service", "vpn-client@work.service"

# It says that it has begun, and goes on when the test lets it.
DOWN_SCRIPT = """#!/bin/sh
echo begun >>/run/down
until [ -e /run/go-on ]; do /bin/sleep 0.05; done
echo ended >>/run/down
"""

# It acts when its input closes, so the group goes even if the test run is killed.
GROUP_JANITOR = """read -r _
echo 1 >"$0/cgroup.kill"
for _ in $(seq 300); do find "$0" -depth -type d -delete 2>/dev/null && exit; sleep 0.1; done"""


@contextlib.contextmanager
def control_group(name):
    """A new group under our own. As the root of a cgroup namespace, it is all that a systemd sees."""
    mounted = re.search(r"^\S+ (\S+) cgroup2 rw", Path("/proc/mounts").read_text(), re.MULTILINE)
    if not mounted:
        pytest.skip("systemd needs a cgroup2 hierarchy that can be written to")
    own = re.search(r"^0::/(.*)", Path("/proc/self/cgroup").read_text(), re.MULTILINE)[1]
    group = Path(mounted[1], own, name)
    group.mkdir()
    with subprocess.Popen(["sh", "-c", GROUP_JANITOR, group], stdin=subprocess.PIPE, start_new_session=True):
        yield group


class Service:
    """One of our units, on a host that runs systemd."""

    def __init__(self, host, unit, group):
        self.host, self.unit = host, unit
        host.run(f"mkdir /run/units && cp {PACKAGING}/*.service /run/units")
        members = f"/proc/{os.getpid()}/root{group}/cgroup.procs"  # the host's own /sys has no groups
        outer = host.start(f"echo $$ >{members} && exec unshare --pid --fork --mount --ipc --cgroup {BOOT}")
        outer.wait_for_log("Startup finished")
        self._enter = f"nsenter --target {outer.children()[0]} --pid --mount --cgroup"

    def systemctl(self, arguments):
        return self.host.run(f"{self._enter} systemctl {arguments} {self.unit}").stdout.strip()

    def show(self, name):
        return self.systemctl(f"show --value --property {name}")

    def override(self, settings):
        self.host.run(f"mkdir /run/units/{self.unit}.d && cat >/run/units/{self.unit}.d/test.conf && "
                      f"{self._enter} systemctl daemon-reload", stdin=f"[Service]\n{settings}\n")

    def wait_for(self, name, value):
        wait_until(lambda: self.show(name) == value, f"{name} of {self.unit} to be {value}")

    def down_script(self):
        return self.host.run("cat /run/down", check=False).stdout.split()

    def release_down_script(self):
        self.host.run("touch /run/go-on")


@pytest.fixture(params=[SERVER_UNIT, CLIENT_UNIT])
def service(request, lab, server, client):
    """Its peer runs without systemd. Both ends change more than what would vanish with their device."""
    server.run(f"vpn init /etc/vpn/office --host {SERVER_IP} --nat --full-tunnel --dns 10.8.0.1 && "
               "vpn client add alice --dir /etc/vpn/office >work.ovpn")
    client.run("install -D -m 600 work.ovpn /etc/vpn/work.ovpn")
    if request.param == SERVER_UNIT:
        host, config = server, "office/server.conf"
    else:
        host, config = client, "work.ovpn"
        server.start("vpn --cd /etc/vpn/office --config server.conf").wait_ready()
    host.run("cat >/etc/vpn/down && chmod +x /etc/vpn/down", stdin=DOWN_SCRIPT)
    host.run(f"cat >>/etc/vpn/{config}", stdin="script-security 2\ndown /etc/vpn/down\n")
    with control_group(lab.dir.name) as group:
        yield Service(host, request.param, group)


def start(service):
    """Returns the host's state from before."""
    before = service.host.state()
    service.systemctl("start")
    wait_for_ping(service.host, "10.8.0.1")
    changed = "firewall" if service.unit == SERVER_UNIT else "dns"
    wait_until(lambda: service.host.state()[changed] != before[changed], f"the tunnel to change the {changed}")
    return before


def test_after_a_crash_the_host_is_restored_before_the_next_start(service):
    service.override("RestartSec=0")
    before = start(service)
    service.systemctl("kill --kill-who=main --signal=KILL")
    wait_until(service.down_script, "the down script to begin")
    service.wait_for("SubState", "stop-post")
    assert service.host.state() == before
    assert (service.show("SubState"), service.show("NRestarts")) == ("stop-post", "0")

    service.release_down_script()
    service.wait_for("SubState", "running")
    assert service.down_script() == ["begun", "ended"]
    wait_for_ping(service.host, "10.8.0.1")
    service.systemctl("stop")
    assert (service.show("Result"), service.host.state()) == ("success", before)


def test_a_stop_that_systemd_ends_by_force_spares_the_helper_and_its_script(service):
    service.override("TimeoutStopSec=500ms")
    before = start(service)
    service.systemctl("stop --no-block")
    service.wait_for("Result", "timeout")
    service.wait_for("MainPID", "0")
    service.release_down_script()
    wait_until(lambda: "ended" in service.down_script(), "the down script to end")
    wait_until(lambda: service.host.state() == before, "the host to be as it was")
