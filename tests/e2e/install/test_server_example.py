"""examples/server.sh, with a stock client."""

from pathlib import Path

from harness import SERVER_IP, ping, transfer, wait_until
from harness.operating import clients_of

EXAMPLE = Path(__file__).parents[3] / "examples/server.sh"


def test_from_a_bare_machine_to_a_gateway_and_back(lab, server, client):
    internet = lab.host("internet")
    lab.link(server, "198.51.100.1/24", internet, "198.51.100.2/24")
    client.run(f"ip route add default via {SERVER_IP}")
    before = server.state()
    server.run(f"{EXAMPLE} {SERVER_IP} alice")
    assert not ping(client, "198.51.100.2", timeout=0.2)

    client.start("openvpn alice.ovpn").wait_ready()
    assert transfer(client, internet, "198.51.100.2", 200_000) == "198.51.100.1"
    assert "alice" in server.run(f"{EXAMPLE} {SERVER_IP} bob").stdout
    assert (lab.dir / "bob.ovpn").stat().st_mode & 0o077 == 0

    server.run("vpn client revoke alice --dir site")
    wait_until(lambda: not clients_of(server), "alice to be dropped")
    server.run("vpn down site")
    assert server.state() == before
