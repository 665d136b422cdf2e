"""The three commands, with real clients."""

import pytest

from harness import SERVER_IP, SERVER_IP6, Pinger, transfer, wait_for_ping


def provision(server, flags, *names):
    server.run(f"vpn init site {flags}")
    for name in names:
        server.run(f"vpn client add {name} --dir site >{name}.ovpn")


@pytest.mark.parametrize("server_program, client_program, flags", [
    ("vpn", "openvpn", f"--host {SERVER_IP}"),
    ("vpn", "vpn", f"--host {SERVER_IP6} --proto tcp --port 443"),
    ("openvpn", "vpn", f"--host {SERVER_IP}")])
def test_a_profile_and_a_server_configuration_work_unchanged(server, client, server_program, client_program, flags):
    provision(server, flags, "alice")
    server.start(f"{server_program} --config site/server.conf").wait_ready()
    client.start(f"{client_program} --config alice.ovpn").wait_ready()
    transfer(client, server, "10.8.0.1")


def test_a_full_tunnel_takes_a_stock_client_to_a_third_host(lab, server, client):
    web = lab.host("web")
    lab.link(server, "198.51.100.1/24", web, "198.51.100.2/24")
    client.run(f"ip route add default via {SERVER_IP}")
    provision(server, f"--host {SERVER_IP} --full-tunnel", "alice")
    server.start("vpn --config site/server.conf").wait_ready()
    client.start("openvpn --config alice.ovpn").wait_ready()
    assert transfer(client, web, "198.51.100.2") == "198.51.100.1"


def test_revoking_drops_that_client_and_renewing_the_server_drops_nobody(lab, server, client):
    other = lab.behind(server, "other", 1)
    provision(server, f"--host {SERVER_IP}", "alice", "bob")
    daemon = server.start("vpn --config site/server.conf").wait_ready()
    client.start("openvpn --config alice.ovpn").wait_ready()
    bob = other.start("vpn bob.ovpn").wait_ready()
    wait_for_ping(other, "10.8.0.1")
    with Pinger(other, "10.8.0.1") as pinger:
        server.run("vpn client revoke alice --dir site")
        daemon.wait_for_log("alice.*revoked")
        assert "alice" not in server.run("vpn status").stdout
        server.run("vpn server renew --dir site --days 20 && vpn reload")
        daemon.wait_for_log("certificate .* expires on")
    assert pinger.lost == 0
    bob.stop()
    other.start("vpn bob.ovpn").wait_ready()
