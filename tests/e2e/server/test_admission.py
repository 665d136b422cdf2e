"""A server admits no more than stock does, and does not blame clients for its own faults."""

import contextlib
import re
import socket

import pytest

from harness import CLIENT_IP, READY, SERVER_IP, client_tls, ping, wait_for_ping, wait_until
from harness.pki import identities, issue, revocation_list
from harness.tunnel import INNER_IP, INNER_IP6, POINT_TO_POINT, POOL, POOL6, STATIC, TLS, TRANSPORTS, Flags, Tunnel

CHECKS_PASSWORDS = Flags("--script-security 2 --auth-user-pass-verify ./check via-file", "--auth-user-pass login")


def test_a_capath_trusts_only_hashed_names_and_follows_its_crls(lab, server, client):
    server.run("mkdir cas && cp ca.crt cas && openssl rehash cas && cp other-ca.crt cas/old.crt.retired")
    flags = POOL + Flags("--capath cas --cert server.crt --key server.key", client_tls("client"))
    tunnel = Tunnel(server, client, flags).up()
    tunnel.start_client(lab.behind(server, "other", 1), client_tls("stranger"))
    tunnel.server.wait_for_log("'CN=stranger' is not trusted")
    lab.write("cas/list.crl", revocation_list("client"))
    server.run("openssl rehash cas")
    assert tunnel.client.wait() == 3


@pytest.mark.parametrize("spoil", ["echo junk >cas/0123abcd.r0", "ln -s nowhere cas/0123abcd.r0"])
def test_an_unusable_crl_does_not_hold_up_the_others(lab, server, client, spoil):
    server.run("mkdir cas && cp ca.crt cas && openssl rehash cas")
    tunnel = Tunnel(server, client, TLS + Flags("--capath cas --crl-verify crl.pem")).up()
    server.run(spoil)
    tunnel.server.wait_for_log("0123abcd.r0.*the last good list stays in force")
    lab.write("crl.pem", revocation_list("revoked", "revoked-server", "client"))
    assert tunnel.client.wait() == 3


def test_a_slash_in_a_name_is_an_underscore_in_its_file(lab, server, client):
    for name, content in issue("sales/bob", identities()["ca"]).files("sales").items():
        lab.write(name, content, 0o600)
    lab.write("ccd/sales_bob", "disable\n")
    assert Tunnel(server, client, TLS + Flags("--client-config-dir ccd", client_tls("sales"))).client.wait() == 3


def test_block_ipv6_answers_a_client_with_no_route(server, client):
    Tunnel(server, client, TLS + POOL6 + Flags("--block-ipv6"), ("vpn", "openvpn")).up()
    answer = client.run(f"ping -n -c1 -W10 {INNER_IP6}", check=False)
    assert answer.status != 0 and "Destination unreachable: No route" in answer.stdout


@pytest.mark.parametrize("flags, remote", [(STATIC, CLIENT_IP), (POINT_TO_POINT, "peer.test")], ids=["static", "tls"])
def test_a_tcp_server_takes_calls_from_its_remote_alone(lab, server, client, flags, remote):
    server.run(f"echo {CLIENT_IP} peer.test >>/etc/hosts")
    other = lab.behind(server, "other", 1)
    tunnel = Tunnel(server, other, flags + TRANSPORTS["tcp"] + Flags(f"--remote {remote}"))
    tunnel.server.wait_for_log(r"172.16.1.2:\d+: turned away")
    assert not ping(other, INNER_IP, timeout=1)
    tunnel.start_client(client)
    wait_for_ping(client, INNER_IP)


@pytest.mark.parametrize("line", ["client-config-dir elsewhere", "client-connect ./missing", "learn-address ./login"])
def test_a_reload_refuses_what_check_does(lab, server, client, line):
    lab.write("ccd/client", "disable\n")
    lab.write("login", "")
    lab.write("s.conf", "script-security 2\nclient-config-dir ccd\n")
    tunnel = Tunnel(server, client, TLS + Flags("--config s.conf"))
    assert tunnel.client.wait() == 3
    lab.write("s.conf", f"script-security 2\nclient-config-dir ccd\n{line}\n")
    checked = server.run(f"vpn --check {TLS.server} --config s.conf", check=False)
    reloaded = server.run("vpn reload", check=False)
    assert (checked.status, reloaded.status) == (2, 2)
    assert checked.stderr.strip() in reloaded.stderr
    assert tunnel.start_client(client).wait() == 3


def test_revoke_returns_once_the_client_is_out(lab, server, client):
    server.run(f"vpn init site --host {SERVER_IP} && vpn client add alice --dir site >alice.ovpn")
    gateway = server.start("vpn site/server.conf").wait_ready()
    laptop = client.start("vpn alice.ovpn").wait_ready()
    assert "alice" not in server.run("vpn client revoke alice --dir site >/dev/null && vpn status").stdout
    assert "revoked" in gateway.log and laptop.wait() == 3
    refused = client.run("vpn alice.ovpn --wait 20", check=False)
    assert refused.status == 3 and "as revoked" in refused.stderr


def test_out_of_descriptors_a_server_still_revokes_and_admits(lab, server, client):
    lab.write("ccd/DEFAULT", "")
    flags = f"{TLS.server} --crl-verify crl.pem --client-config-dir ccd --local '*' 1194 udp --local '*' 1194 tcp"
    gateway = server.start(f"ulimit -S -n 64 && ulimit -H -n 128 && exec vpn {flags}").wait_ready()
    assert re.search(r"open files +128 +128", open(f"/proc/{gateway.pid}/limits").read())
    laptop = client.start(f"vpn --remote {SERVER_IP} {TLS.client}").wait_ready()
    with contextlib.ExitStack() as connections:
        for _ in range(140):
            connections.enter_context(client.open_socket(kind=socket.SOCK_STREAM)).connect((SERVER_IP, 1194))
        gateway.wait_for_log("open files")
        lab.write("crl.pem", revocation_list("revoked", "revoked-server", "client"))
        assert laptop.wait() == 3
        client.start(f"vpn --remote {SERVER_IP} {TLS.client} {client_tls('bob')}").wait_ready()
    assert gateway.count_in_log("open files") == 1


@pytest.mark.parametrize("program", ["vpn", "openvpn"])
@pytest.mark.parametrize("fault, repair", [
    ("! cat /dev/zero >tmp/filler", "rm tmp/filler"),
    ("touch crash", "rm crash"),
    ("echo nonsense >ccd/client", "rm ccd/client"),
], ids=["full-tmp-dir", "crashing-script", "faulty-file"])
def test_a_client_outlasts_a_fault_of_the_server(lab, server, client, program, fault, repair):
    lab.write("login", "alice\nsecret\n", 0o600)
    lab.script("check", "[ ! -e crash ] || kill -KILL $$")
    server.run(f"mkdir tmp ccd && mount -t tmpfs -o size=16k tmpfs tmp && {fault}")
    flags = TLS + CHECKS_PASSWORDS + Flags("--tmp-dir tmp --client-config-dir ccd", "--verb 3")
    laptop = Tunnel(server, client, flags, ("vpn", program)).client
    laptop.wait_for_log("a fault of its own")
    assert READY not in laptop.log
    server.run(repair)
    laptop.wait_ready()


def test_unusable_lines_of_a_pool_file_are_named(lab, server, client):
    lab.write("pool", "# kept by hand\n\nbob;10.8.0.7\nfar,192.168.0.4,\nclient,10.8.0.9,\nclient,10.8.0.10,\n")
    tunnel = Tunnel(server, client, TLS + Flags("--ifconfig-pool-persist pool")).up()
    assert re.findall(r"pool:(\d): '(.*?)' is left out", tunnel.server.log) == [
        ("3", "bob;10.8.0.7"), ("4", "far,192.168.0.4,"), ("6", "client,10.8.0.10,")]
    wait_until(lambda: client.addresses("tun0") == ["10.8.0.9"], "its old address")
