"""Whatever may be in charge of a host's DNS. The real programs are laid over the host's own /usr."""

import shutil
from pathlib import Path

import pytest

from harness import wait_until
from harness.world import ROUTER_IP, start_dns

UNPACKED = Path(__file__).parents[3] / "build/unpacked"
HOME_ANSWER, TUNNEL_ANSWER = "203.0.113.1", "203.0.113.2"
HOME = f"nameserver {ROUTER_IP}\n"
DNS = "dhcp-option DNS 10.8.0.1"
# Each back end, and what the log calls it.
BACK_ENDS = {"file": "resolv.conf", "resolvconf": "resolvconf", "openresolv": "resolvconf",
             "resolved": "systemd-resolved"}


def lay_over(host, package):
    if not (UNPACKED / package).is_dir():
        pytest.skip(f"{package} has not been unpacked: run tests/setup/unpack.sh")
    host.run(f"""set -e
        mkdir /run/.usr /run/.usr-work
        mount -t overlay -o lowerdir=/usr,upperdir=/run/.usr,workdir=/run/.usr-work overlay /usr
        cd {UNPACKED / package}
        cp -r etc usr /
        for folder in lib sbin; do [ ! -d $folder ] || cp -r $folder /usr; done""")


def use_plain_file(host):
    host.path("/etc/resolv.conf").write_text(HOME)


def use_resolvconf(host):
    lay_over(host, "resolvconf")
    host.run("mkdir -p /run/resolvconf/interface && ln -sf ../run/resolvconf/resolv.conf /etc/resolv.conf && "
             "resolvconf --enable-updates && resolvconf -a eth0.dhcp", stdin=HOME)


def use_openresolv(host):
    lay_over(host, "openresolv")
    host.run("rm /etc/resolv.conf && resolvconf -a eth0.dhcp", stdin=HOME)


def use_resolved(host, settings=""):
    if not shutil.which("dbus-daemon"):
        pytest.skip("systemd-resolved needs dbus-daemon")
    lay_over(host, "systemd-resolved")
    host.run("""set -e
        id systemd-resolve || echo systemd-resolve:x:4243:4243::/:/bin/false >>/etc/passwd
        printf '[Resolve]\\nLLMNR=no\\nMulticastDNS=no\\nFallbackDNS=\\nCache=no\\n' >/etc/systemd/resolved.conf
        cat >>/etc/systemd/resolved.conf
        [ -s /etc/machine-id ] || echo 0123456789abcdef0123456789abcdef >/etc/machine-id
        mkdir -p /run/dbus /run/systemd
        ln -sf ../run/systemd/resolve/stub-resolv.conf /etc/resolv.conf""", stdin=settings)
    host.start("dbus-daemon --system --nofork --nopidfile --print-address").wait_for_log("unix:")
    host.start("/usr/lib/systemd/systemd-resolved", env={"SYSTEMD_LOG_TARGET": "console"})
    wait_until(lambda: host.run(f"resolvectl dns eth0 {ROUTER_IP}", check=False).status == 0, "systemd-resolved")


def use_back_end(host, name):
    """Puts one of BACK_ENDS in charge, with the router as the host's DNS server."""
    {"file": use_plain_file, "resolvconf": use_resolvconf, "openresolv": use_openresolv,
     "resolved": use_resolved}[name](host)


def serve_with_dns(world, *pushes):
    """Returns the DNS servers of the tunnel and of the LAN, which log their queries."""
    world.serve(*pushes)
    return start_dns(world.server, "10.8.0.1", TUNNEL_ANSWER), start_dns(world.router, ROUTER_IP, HOME_ANSWER)
