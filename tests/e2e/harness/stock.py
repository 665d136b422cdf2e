"""A stock OpenVPN server, and networks for a client that moves about."""

from harness import CLIENT_TLS, SERVER_IP, SERVER_TLS, Host, Lab, Process, wait_for_ping

INNER = "10.8.0.1"
CLIENT = f"vpn --client {CLIENT_TLS}"


def start_stock(host: Host, flags: str = "", network: str = "10.8.0.0") -> Process:
    return host.start(f"openvpn --dev tun --server {network} 255.255.255.0 --topology subnet --keepalive 10 60 "
                      f"--script-security 2 --verb 3 {SERVER_TLS} {flags}").wait_ready()


def connect(host: Host, flags: str = "", remote: str = SERVER_IP) -> Process:
    tunnel = host.start(f"{CLIENT} --remote {remote} {flags}").wait_ready()
    wait_for_ping(host, INNER)
    return tunnel


def start_dns(host: Host, address: str, names: dict[str, str]) -> Process:
    records = " ".join(f"--host-record={name},{addresses}" for name, addresses in names.items())
    dns = host.start(f"dnsmasq --keep-in-foreground --conf-file= --pid-file= --no-resolv --no-hosts --local=/test/ "
                     f"--bind-interfaces --listen-address={address} {records}")
    host.wait_for_port(53)
    return dns


class Roaming:
    """A laptop on one of two networks, each with its own router, from both of which the server is at SERVER."""

    SERVER = "198.51.100.1"

    def __init__(self, lab: Lab) -> None:
        self.server, self.router, self.laptop = lab.host("server"), lab.host("router"), lab.host("laptop")
        lab.link(self.server, f"{self.SERVER}/24", self.router, "198.51.100.254/24")
        self.server.run("ip route add default via 198.51.100.254")
        self.router.forward()
        lab.link(self.router, "172.16.0.1/24", self.laptop, "172.16.0.2/24")
        lab.link(self.router, "172.16.1.1/24", self.laptop, "")
        self.laptop.run("ip route add default via 172.16.0.1")

    def leave(self) -> None:
        self.laptop.run("ip address flush dev eth0")

    def arrive(self) -> None:
        self.laptop.run("ip address add 172.16.1.2/24 dev eth1 && ip route add default via 172.16.1.1")
