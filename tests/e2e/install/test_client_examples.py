"""The scripts in examples/, run as their comments say."""

from pathlib import Path

from harness import SERVER_IP, transfer
from harness.stock import INNER, start_dns, start_stock

EXAMPLES = Path(__file__).parents[3] / "examples"


def test_ad_hoc_tunnel(server, client):
    before = client.state()
    server.run(f"{EXAMPLES}/ad-hoc-tunnel.sh new-key")
    assert "1 received" in client.run(f"{EXAMPLES}/ad-hoc-tunnel.sh new-key {SERVER_IP}").stdout
    for host in (client, server):
        host.run("vpn down ad-hoc")
    assert client.state() == before


def test_full_tunnel(lab, server, client):
    web = lab.host("web")
    lab.link(server, "203.0.113.1/24", web, "203.0.113.2/24")
    start_dns(web, "203.0.113.2", {"web.test": "203.0.113.2"})
    before = client.state()
    server.run(f"{EXAMPLES}/full-tunnel.sh new-key")
    client.run(f"{EXAMPLES}/full-tunnel.sh new-key {SERVER_IP} 203.0.113.2")
    assert client.run("getent hosts web.test").stdout.split()[0] == "203.0.113.2"
    assert transfer(client, web, "203.0.113.2") == "203.0.113.1"
    for host in (client, server):
        host.run("vpn down full")
    assert client.state() == before


def test_one_command(lab, server, client):
    start_stock(server)
    lab.write("work.ovpn", f"client\nremote {SERVER_IP}\nca ca.crt\ncert client.crt\nkey client.key\n")
    result = client.run(f"{EXAMPLES}/one-command.sh work.ovpn sh -c 'ping -c 1 {INNER} && exit 7'", check=False)
    assert result.status == 7
