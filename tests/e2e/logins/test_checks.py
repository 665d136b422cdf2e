"""What scripts are given to judge: whole certificates, the metadata of keys, and user names in any encoding."""

import signal

import pytest

from harness.operating import clients_of
from harness.tunnel import TLS, TRANSPORTS, Flags, Tunnel


def test_tls_verify_gets_each_certificate_as_a_file(lab, server, client):
    (lab.dir / "certificates").mkdir()
    lab.script("verify", 'case $peer_cert in */certificates/*) cp "$peer_cert" seen-$1.crt ;; *) exit 1 ;; esac')
    Tunnel(server, client, TLS + Flags("--script-security 2 --tls-verify ./verify --tls-export-cert certificates")).up()
    server.run("cmp seen-0.crt client.crt && cmp seen-1.crt ca.crt && rmdir certificates")


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_script_judges_a_client_key_before_any_tls(lab, server, client, transport):
    for name in "good", "lost":
        server.run(f"openvpn --tls-crypt-v2 v2-server.key --genkey tls-crypt-v2-client {name}.key "
                   f"$(printf {name} | base64)")
    lab.script("verify", 'sleep 0.2; [ "$script_type $metadata_type $(cat $metadata_file)" = '
                         '"tls-crypt-v2-verify 0 good" ]')
    flags = Flags("--tls-crypt-v2 v2-server.key --script-security 2 --tls-crypt-v2-verify ./verify", "--verb 3")
    tunnel = Tunnel(server, client, TLS + TRANSPORTS[transport] + flags + Flags("", "--tls-crypt-v2 lost.key"),
                    ("vpn", "openvpn"))
    tunnel.server.wait_for_log("the tls-crypt-v2-verify script exited with status 1")
    tunnel.client.kill()
    assert "VERIFY" not in tunnel.client.log
    tunnel.start_client(client, "--tls-crypt-v2 good.key")
    tunnel.up()


def test_a_user_name_need_not_be_utf8(lab, server, admitted):
    lab.script("check", """[ "$username" = "$(printf 'ren\\351e')" ]""")
    gateway = server.start(f"vpn {TLS.server} --script-security 2 --auth-user-pass-verify ./check via-file "
                           "--username-as-common-name --ifconfig-pool-persist pool").wait_ready()
    assert admitted(b"ren\xe9e", "x")
    assert not admitted(b"ren\xe8e", "x")
    assert list(clients_of(server)) == ["ren\ufffde"]
    assert "ren\\xe9e" in server.run("vpn status").stdout
    gateway.signal(signal.SIGUSR2)
    gateway.wait_for_log(r"ren\\xe9e,192.0.2.2")
    gateway.stop()
    assert "\ufffd" not in gateway.log
    assert (lab.dir / "pool").read_text().startswith("ren\\xe9e,10.8.0.2")
