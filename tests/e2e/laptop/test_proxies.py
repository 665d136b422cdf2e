"""Real proxies between the client and a stock server that it cannot reach by itself."""

import pytest

from harness import SERVER_IP, transfer, wait_for_ping
from harness.stock import CLIENT, INNER, connect, start_stock

HIDDEN = "172.16.1.2"


@pytest.fixture
def hidden(lab, server):
    """A host behind `server`, which runs the proxy and alone knows its name."""
    server.path("/etc/hosts").write_text(f"{HIDDEN} hidden.test\n")
    lab.write("good", "alice\nsecret\n")
    lab.write("bad", "alice\nwrong\n")
    return lab.behind(server, "hidden", 1)


def start_tinyproxy(lab, host, settings=""):
    lab.write("tinyproxy.conf", f"Port 8080\nListen {SERVER_IP}\nLogLevel Connect\n{settings}\n")
    proxy = host.start("tinyproxy -d -c tinyproxy.conf")
    host.wait_for_port(8080, "tcp")
    return proxy


def start_microsocks(host):
    host.start(f"microsocks -i {SERVER_IP} -p 1080 -u alice -P secret")
    host.wait_for_port(1080, "tcp")


@pytest.mark.parametrize("login", ["good basic", "auto --http-proxy-user-pass good"])
def test_an_http_proxy_carries_a_full_tunnel(lab, server, client, hidden, login):
    start_stock(hidden, '--proto tcp --push "redirect-gateway def1 block-local"')
    proxy = start_tinyproxy(lab, server, "BasicAuth alice secret")
    connect(client, f"--proto tcp --http-proxy {SERVER_IP} 8080 {login} --http-proxy-option VERSION 1.1", "hidden.test")
    transfer(client, hidden, INNER)
    proxy.wait_for_log("CONNECT hidden.test:1194 HTTP/1.1")


@pytest.mark.parametrize("login, status, complaint", [
    ("bad", 3, "rejected the user name or password"),
    ("", 3, "wants a user name and password"),
    ("auto-nct --http-proxy-user-pass good", 3, "auto-nct"),
    ("good --connect-retry-max 1", 4, "it answered '403"),
])
def test_an_http_proxys_refusal_is_explained(lab, server, client, hidden, login, status, complaint):
    start_tinyproxy(lab, server, "BasicAuth alice secret\nConnectPort 443")
    result = client.run(f"{CLIENT} --remote hidden.test 1194 tcp --http-proxy {SERVER_IP} 8080 {login}", check=False)
    assert result.status == status and complaint in result.output
    assert "secret" not in result.output


def test_a_socks_proxy_carries_tcp_and_its_refusals_are_explained(server, client, hidden):
    start_stock(hidden, "--proto tcp")
    start_microsocks(server)
    through = f"--connect-retry-max 1 --socks-proxy {SERVER_IP} 1080"
    for remote, login, status, complaint in (("1194 tcp", "bad", 3, "rejected the user name or password"),
                                             ("1195 tcp", "good", 4, "port is closed"),
                                             ("1194 udp", "good", 4, "does not relay UDP")):
        result = client.run(f"{CLIENT} --remote hidden.test {remote} {through} {login}", check=False)
        assert result.status == status and complaint in result.output
    connect(client, f"--proto tcp {through} good", "hidden.test")
    transfer(client, hidden, INNER)


def test_a_socks_proxy_relays_udp(lab, server, client, hidden):
    start_stock(hidden)
    lab.write("danted.conf", f"""
        logoutput: stderr
        internal: {SERVER_IP} port = 1080
        external: 172.16.1.1
        socksmethod: none
        client pass {{ from: 192.0.2.0/24 to: 192.0.2.0/24 }}
        socks pass {{ from: 0.0.0.0/0 to: 0.0.0.0/0 }}
        """)
    server.start("danted -f danted.conf -p danted.pid")
    server.wait_for_port(1080, "tcp")
    connect(client, f"--socks-proxy {SERVER_IP} 1080", HIDDEN)
    wait_for_ping(client, INNER, 1400)
    transfer(client, hidden, INNER, 256 << 10)
