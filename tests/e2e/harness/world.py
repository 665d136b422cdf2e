"""A laptop on a home network, a VPN server, and a web host that the laptop can reach with or without the tunnel."""

import os
import signal
from pathlib import Path

from harness import CLIENT_TLS, SERVER_IP, SERVER_TLS, Capture, Host, Lab, Process, transfer, wait_until
from harness.capture import Packet

LAPTOP_IP, ROUTER_IP = "192.168.1.2", "192.168.1.1"
WEB_IP, WEB_IP6 = "198.51.100.2", "2001:db8:2::2"
LAPTOP_IP6, SERVER_IP6 = "2001:db8:1::2", "2001:db8::1"

CLIENT = f"--client --dev tun --nobind --remote {SERVER_IP} {CLIENT_TLS}"
FULL = "redirect-gateway def1"
AS_USER = "setpriv --reuid 4242 --regid 4242 --clear-groups"


class World:
    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.laptop, self.router, self.server, self.web = map(lab.host, ("laptop", "router", "server", "web"))
        for host, ipv4, ipv6, gateway4, gateway6 in (
                (self.laptop, LAPTOP_IP, LAPTOP_IP6, ROUTER_IP, "2001:db8:1::1"),
                (self.server, SERVER_IP, SERVER_IP6, "192.0.2.254", "2001:db8::fe"),
                (self.web, WEB_IP, WEB_IP6, "198.51.100.1", "2001:db8:2::1")):
            lab.link(host, f"{ipv4}/24 {ipv6}/64", self.router, f"{gateway4}/24 {gateway6}/64")
            host.run(f"ip route add default via {gateway4} && ip route add default via {gateway6}")
        self.router.forward()

    def serve(self, *pushes: str, flags: str = "") -> Process:
        """A stock server that pushes these options and masquerades its clients."""
        self.server.forward()
        self.server.run("nft 'table inet nat { chain out { type nat hook postrouting priority 100; "
                        "iifname tun0 masquerade; }; }'")
        pushed = " ".join(f"--push '{option}'" for option in pushes)
        return self.server.start(f"openvpn --dev tun --server 10.8.0.0 255.255.255.0 --topology subnet --duplicate-cn "
                                 f"{SERVER_TLS} {pushed} {flags}").wait_ready()

    def connect(self, flags: str = "") -> Process:
        return self.laptop.start(f"vpn {CLIENT} {flags}").wait_ready()

    def seen_as(self, address: str = WEB_IP) -> str:
        """Where the web host thinks that the laptop is."""
        return transfer(self.laptop, self.web, address, 4096)

    def let_users_in(self) -> None:
        """Gives unprivileged users of the laptop what they have on most machines, and a copy of `vpn` to run."""
        self.laptop.run("mkdir -m 777 /run/user && install $VPN /run/vpn-binary && chmod a+r *.key *.crt && "
                        "mount -t tmpfs -o mode=755 tmpfs /dev/net && mknod -m 666 /dev/net/tun c 10 200")


def start_dns(host: Host, address: str, answer: str, *records: str) -> Process:
    """A DNS server at `address` that gives `answer` for every name but those of `records` (NAME/ADDRESS)."""
    special = " ".join(f"--address=/{record}" for record in records)
    dnsmasq = host.start(f"dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --no-hosts --log-queries --local=/#/ "
                         f"--bind-interfaces --listen-address={address} --address=/#/{answer} {special}")
    dnsmasq.wait_for_log("started")
    return dnsmasq


def look_up(host: Host, name: str) -> str:
    return host.run(f"/usr/bin/python3 -Sc 'import _socket; print(_socket.gethostbyname(\"{name}\"))'").stdout.strip()


def in_clear(capture: Capture) -> list[Packet]:
    """What the laptop sent outside the tunnel."""
    def is_tunnels(packet: Packet) -> bool:
        says_port_is_closed = packet.protocol == "icmp" and packet.payload.startswith(b"\3\3")
        return packet.destination == SERVER_IP and (
            packet.destination_port == 1194 or packet.protocol == "fragment" or says_port_is_closed)

    return [packet for packet in capture.packets if packet.outgoing and not is_tunnels(packet)]


def helpers(host: Host) -> list[int]:
    def name(pid: int) -> str:
        try:
            return Path(f"/proc/{pid}/comm").read_text()
        except OSError:
            return ""

    return [pid for pid in host.pids() if name(pid) == "vpn-helper\n"]


def kill_and_await_helper(host: Host, tunnel: Process) -> None:
    tunnel.kill()
    wait_until(lambda: not helpers(host), "the helper to finish")


def kill_with_helper(host: Host, tunnel: Process) -> None:
    """Leaves nobody to undo anything."""
    tunnel.signal(signal.SIGSTOP)
    for helper in tunnel.children():
        os.kill(helper, signal.SIGKILL)
    kill_and_await_helper(host, tunnel)
