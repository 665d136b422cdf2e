"""examples/company.sh, with stock clients."""

import re
import socket
from pathlib import Path

from harness import SERVER_IP, ping, transfer, wait_until
from harness.operating import clients_of, tunnels
from harness.world import look_up

EXAMPLE = Path(__file__).parents[3] / "examples/company.sh"
WIKI, PAYROLL, SHOP = "172.16.1.10", "172.16.1.2", "172.16.2.2"


def test_staff_a_contractor_and_a_branch_office(lab, server, client):
    office, shop = lab.behind(server, "office", 1), lab.behind(client, "shop", 2)
    office.run(f"ip address add {WIKI}/24 dev eth0")
    server.run("sysctl net.ipv4.ip_forward=0 net.ipv6.conf.all.forwarding=0")
    alice, bob, carol = laptops = [lab.host(name) for name in ("alice", "bob", "carol")]
    for number, laptop in enumerate(laptops):
        lab.link(server, f"198.51.{number}.1/24", laptop, f"198.51.{number}.2/24")
        laptop.run(f"ip route add {SERVER_IP} via 198.51.{number}.1 && echo nameserver 10.8.0.1 >/etc/resolv.conf")
    server.run("ip route add default via 192.0.2.254")
    before = server.state()
    [secret] = re.findall(r"otpauth://\S*secret=(\w+)", server.run(f"{EXAMPLE} {SERVER_IP}").stderr)

    bob.drop_incoming("udp sport 1194")  # a hotel's network
    carol.run(f"echo carol >login && oathtool --totp --base32 {secret} >>login")
    for process in [client.start("openvpn paris.ovpn"), bob.start("openvpn bob.ovpn"),
                    alice.start("openvpn-2.7 --config alice.ovpn --dns-updown disable"),
                    carol.start("openvpn --config carol.ovpn --auth-user-pass login")]:
        process.wait_ready()
    assert clients_of(server)["bob"]["transport"] == "tcp"

    addresses = {name: look_up(alice, f"{name}.vpn.internal") for name in ("bob", "carol")}
    for source, target, address in ((alice, office, PAYROLL), (alice, shop, SHOP), (shop, office, PAYROLL),
                                    (alice, bob, addresses["bob"]), (alice, carol, addresses["carol"])):
        transfer(source, target, address, 1 << 16)

    assert look_up(carol, "bob.vpn.internal") == addresses["bob"]
    with office.open_socket(kind=socket.SOCK_STREAM) as wiki, carol.open_socket(kind=socket.SOCK_STREAM) as browser:
        wiki.bind((WIKI, 443))
        wiki.listen()
        browser.connect((WIKI, 443))
    assert [tunnels(server)[0]["drops"][reason] for reason in ("denied", "spoofed_source", "no_route")] == [0, 0, 0]
    forbidden = (WIKI, PAYROLL, SHOP, addresses["bob"], "10.8.0.1")
    assert not any(ping(carol, address, timeout=0.1) for address in forbidden)
    wait_until(lambda: clients_of(server)["carol"]["drops"]["denied"] == len(forbidden), "each ping to be counted")

    server.run("vpn client set carol --no-group --dir site && vpn reload company")
    assert ping(carol, PAYROLL)
    server.run("vpn down company")
    assert server.state() == before
