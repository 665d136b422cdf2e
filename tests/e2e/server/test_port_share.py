"""A TCP server that shares its port with a web server."""

import os
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

from harness import CLIENT_IP, SERVER_IP, wait_until
from harness.tunnel import TLS, TRANSPORTS, WRAPPINGS, Flags, Tunnel


def test_https_and_a_stock_client_share_the_port_and_callers_are_noted(lab, server, client):
    notes = lab.dir / "jail/callers"
    notes.mkdir(parents=True)
    share = Flags("--port-share localhost 8443 callers --chroot jail --user nobody")
    flags = TLS + TRANSPORTS["tcp"] + WRAPPINGS["tls-crypt-v2"] + share
    tunnel = Tunnel(server, client, flags, ("vpn", "openvpn")).up()
    site = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    site.load_cert_chain(lab.dir / "server.crt", lab.dir / "server.key")
    browser = ssl.create_default_context(cafile=lab.dir / "ca.crt")
    page = os.urandom(4 << 20)

    def serve(web):
        connection, (_, port) = web.accept()
        with site.wrap_socket(connection, server_side=True) as secure:
            note = (notes / f"[AF_INET]127.0.0.1:{port}").read_text()
            secure.sendall(page)
            secure.recv(1)
        return note

    with server.open_socket(kind=socket.SOCK_STREAM) as web, ThreadPoolExecutor() as pool:
        web.bind(("127.0.0.1", 8443))
        web.listen()
        served = pool.submit(serve, web)
        with browser.wrap_socket(client.open_socket(kind=socket.SOCK_STREAM), server_hostname="server") as secure:
            secure.connect((SERVER_IP, 1194))
            port = secure.getsockname()[1]
            tunnel.check()  # while the relay is backed up
            with secure.makefile("rb") as stream:
                assert stream.read(len(page)) == page
        assert served.result() == f"[AF_INET]{CLIENT_IP}:{port}"
        wait_until(lambda: not os.listdir(notes), "the note to go with its connection")

        with client.open_socket(kind=socket.SOCK_STREAM) as caller:
            caller.connect((SERVER_IP, 1194))
            caller.send(b"GET")
            wait_until(lambda: list(notes.glob("?AF_INET*")), "the next note")
            tunnel.server.kill()
            wait_until(lambda: not os.listdir(notes), "the helper to remove it")
