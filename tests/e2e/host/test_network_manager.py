"""The real NetworkManager and its OpenVPN plugin, set up as docs/containers.md says, with `vpn` as their `openvpn`."""

import contextlib
import json
import os
import re
import signal
from pathlib import Path

import pytest

from harness import SERVER_IP, Capture, wait_until
from harness.world import FULL, LAPTOP_IP, ROUTER_IP, in_clear, look_up, start_dns
from host.resolvers import DNS, HOME_ANSWER, TUNNEL_ANSWER, UNPACKED, lay_over

MANUAL = Path(__file__).parents[3] / "docs/containers.md"
PROFILE = f"client\ndev tun\nremote {SERVER_IP}\nnobind\nremote-cert-tls server\nca ca.crt\n"


def follow_manual(host, heading):
    """Runs the first block of commands under a heading."""
    commands = re.search(rf"^#+ {heading}\n.*?^```sh\n(.*?)^```", MANUAL.read_text(), re.MULTILINE | re.DOTALL)[1]
    host.run("set -e\n" + commands.replace("sudo ", ""))


def install(host):
    lay_over(host, "network-manager")
    host.run(f"""set -e
        cp -r {UNPACKED}/network-manager-openvpn/usr /
        mkdir /run/.var /run/.var-work
        mount -t overlay -o lowerdir=/var,upperdir=/run/.var,workdir=/run/.var-work overlay /var
        echo nm-openvpn:x:4244:4244::/:/bin/false >>/etc/passwd
        echo nm-openvpn:x:4244: >>/etc/group
        [ -s /etc/machine-id ] || echo 0123456789abcdef0123456789abcdef >/etc/machine-id
        mkdir -p /run/dbus /usr/local/bin
        install $VPN /usr/local/bin/vpn""")
    host.environment |= {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin"}
    del host.environment["VPN_RUNTIME_DIR"]


def start_daemons(host):
    host.run("""set -e
        # The real machine's modules, radios, connections and hooks stay out of reach.
        rm -rf /usr/sbin/modprobe /etc/NetworkManager/* /var/lib/NetworkManager /usr/lib/*/NetworkManager/[0-9]*
        [ ! -e /dev/rfkill ] || mount --bind /dev/null /dev/rfkill
        printf '[main]\\nauth-polkit=false\\ndns=default\\nrc-manager=file\\nno-auto-default=*\\n' \\
            >/etc/NetworkManager/NetworkManager.conf
        # Or it would wait for udev to announce each device.
        mount -o remount,bind,ro /sys""")
    host.start("dbus-daemon --system --nofork --nopidfile --print-address").wait_for_log("unix:")
    unit = host.path("/usr/lib/systemd/system/NetworkManager.service").read_text()
    granted = re.findall(r"CAP_(\w+)", re.search("^CapabilityBoundingSet=.*", unit, re.MULTILINE)[0])
    capabilities = "".join(f",+{name.lower()}" for name in granted if name != "SYS_MODULE")
    host.start(f"setpriv --bounding-set -all{capabilities} NetworkManager --debug").wait_for_log("startup complete")
    host.run(f"""set -e
        nmcli connection add con-name home type ethernet ifname eth0 autoconnect no ipv6.method disabled \\
            ipv4.method manual ipv4.addresses {LAPTOP_IP}/24 ipv4.gateway {ROUTER_IP} ipv4.dns {ROUTER_IP}
        nmcli connection up home""")


@pytest.fixture
def laptop(world):
    install(world.laptop)
    follow_manual(world.laptop, "Setting it up")
    start_daemons(world.laptop)
    return world.laptop


def serve(world, flags=""):
    server = world.serve(FULL, DNS, "dhcp-option DOMAIN corp.example", flags=flags)
    start_dns(world.server, "10.8.0.1", TUNNEL_ANSWER)
    start_dns(world.router, ROUTER_IP, HOME_ANSWER)
    return server


def import_profile(world, login):
    """Returns the laptop's state without a tunnel."""
    world.lab.write("work.ovpn", PROFILE + login)
    world.laptop.run("nmcli connection import type openvpn file work.ovpn")
    assert (world.seen_as(), look_up(world.laptop, "www.example")) == (LAPTOP_IP, HOME_ANSWER)
    return world.laptop.state()


def our_processes(host):
    found = []
    for pid in host.pids():
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/{pid}/exe") == "/usr/local/bin/vpn":
                found.append(pid)
    return found


def status(host):
    [tunnel] = json.loads(host.run("vpn status --json").stdout)["tunnels"]
    return tunnel


def assert_all_goes_through_vpn(world):
    # nmcli may return before NetworkManager has written the file.
    wait_until(lambda: "search corp.example" in world.laptop.path("/etc/resolv.conf").read_text(), "the pushed DNS")
    with Capture(world.laptop) as capture:
        assert (world.seen_as(), look_up(world.laptop, "www.example")) == (SERVER_IP, TUNNEL_ANSWER)
    assert not in_clear(capture)
    tunnel = status(world.laptop)
    assert tunnel["state"] == "connected" and tunnel["pid"] in our_processes(world.laptop)


def assert_nothing_is_left(world, before):
    laptop = world.laptop
    wait_until(lambda: not our_processes(laptop), "vpn and its helper to end")
    wait_until(lambda: laptop.state() == before, "the host to be as it was")
    assert laptop.run("find /run/vpn /run/NetworkManager/ -type s -o -path '/run/vpn/*' -type f").stdout == ""
    assert (world.seen_as(), look_up(laptop, "www.example")) == (LAPTOP_IP, HOME_ANSWER)


def test_a_certificate_then_a_crash_then_the_way_back_to_openvpn(world, laptop):
    serve(world)
    before = import_profile(world, "cert client.crt\nkey client.key\n")
    laptop.run("nmcli connection up work")
    assert_all_goes_through_vpn(world)
    laptop.run("nmcli connection down work")
    assert_nothing_is_left(world, before)

    follow_manual(laptop, "Keeping names inside the tunnel")
    laptop.run("nmcli connection up work")
    assert_all_goes_through_vpn(world)
    assert ROUTER_IP not in laptop.state()["dns"]
    os.kill(status(laptop)["pid"], signal.SIGKILL)
    assert_nothing_is_left(world, before)

    follow_manual(laptop, "Going back to OpenVPN")
    laptop.run(f"cmp /usr/sbin/openvpn /proc/{os.getpid()}/root/usr/sbin/openvpn")


def test_a_password_is_asked_for_through_the_management_interface(world, laptop):
    world.lab.script("verify", '[ "$username:$password" = "alice:correct horse" ]')
    server = serve(world, "--verb 3 --verify-client-cert none "
                          "--script-security 3 --auth-user-pass-verify verify via-env")
    before = import_profile(world, "auth-user-pass\n")
    laptop.run("nmcli connection modify work +vpn.data username=alice")
    world.lab.write("secrets", "vpn.secrets.password:correct horse\n")
    laptop.run("nmcli connection up work passwd-file secrets")
    assert "authentication succeeded for username 'alice'" in server.log
    assert_all_goes_through_vpn(world)
    laptop.run("nmcli connection down work")
    assert_nothing_is_left(world, before)
