"""Keys on a SoftHSM card or with a management client, against stock OpenVPN."""

import base64
import functools
import os
import re
import signal
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa, utils

from harness import SERVER_IP, SERVER_TLS, Capture, Pinger, ping, wait_until
from harness.memory import holders_of
from harness.operating import Management
from harness.pki import identities, issue
from harness.tunnel import INNER_IP, POOL, Flags, Tunnel, key_changes

MODULE = "/usr/lib/softhsm/libsofthsm2.so"
CARD = f"--pkcs11-providers {MODULE}"
CLIENT = f"--client --dev tun --nobind --remote {SERVER_IP} --ca ca.crt --remote-cert-tls server"
MANAGED = "--management m.sock unix --management-query-passwords"
PIN = "pin-7351"


@functools.cache
def identity(kind, role="client"):
    return issue(role, identities()["ca"], role, key=rsa.generate_private_key(65537, 2048) if kind == "rsa" else None)


def insert_card(lab, host, holder, label="my card"):
    lab.write("pin", PIN, 0o600)
    lab.write("hsm.conf", f"directories.tokendir = {lab.dir}/tokens\n")
    host.environment["SOFTHSM2_CONF"] = "hsm.conf"
    for name, content in holder.files("held").items():
        lab.write(name, content)
    lab.write("held.der", holder.certificate.public_bytes(serialization.Encoding.DER))
    host.run(f"mkdir -p tokens && softhsm2-util --init-token --free --label '{label}' --pin {PIN} --so-pin 5678"
             f" && softhsm2-util --import held.key --token '{label}' --label key --id 01ab --pin {PIN} && rm held.key"
             f" && pkcs11-tool --module {MODULE} --token-label '{label}' --login --pin {PIN} --write-object held.der"
             " --type cert --id 01ab --label me")


def serve(server, flags=""):
    process = server.start(f"openvpn {POOL.server} {SERVER_TLS} --verb 3 {flags}")
    server.wait_for_port(1194, "udp", process)
    return process


def serialized_id(host, program):
    return re.search(r"Serialized id: +(.*)", host.run(f"{program} --show-pkcs11-ids {MODULE}").stdout)[1]


def module_process(tunnel):
    [card] = [pid for pid in tunnel.children() if Path(f"/proc/{pid}/comm").read_text() == "vpn-card\n"]
    return int(Path(f"/proc/{card}/task/{card}/children").read_text())


@pytest.mark.parametrize("role, kind, version, names", [
    ("client", "rsa", "1.3", "--pkcs11-id '{stock_id}'"),
    ("client", "ec", "1.2", "--pkcs11-id 'pkcs11:object=me'"),
    ("server", "rsa", "1.2", "--cert held.crt --key 'pkcs11:token=my%20card;id=%01%ab'"),
    ("server", "ec", "1.3", "--cert 'pkcs11:object=me;type=cert' --key 'pkcs11:object=key;type=private'"),
])
def test_a_card_signs_for_a_tunnel_and_its_rekeys(lab, server, client, role, kind, version, names):
    host = server if role == "server" else client
    insert_card(lab, host, identity(kind, role))
    stock_id = serialized_id(host, "openvpn")
    assert serialized_id(host, "vpn") == stock_id
    ours = f"--ca ca.crt {CARD} {names.format(stock_id=stock_id)} --askpass pin --reneg-sec 1 --verb 4"
    stock = f"--tls-version-max {version}"
    if role == "server":
        flags = Flags(ours, f"--ca ca.crt --cert client.crt --key client.key {stock}")
        tunnel = Tunnel(server, client, POOL + flags, ("vpn", "openvpn")).up()
    else:
        tunnel = Tunnel(server, client, POOL + Flags(f"{SERVER_TLS} {stock}", ours), ("openvpn", "vpn")).up()
    with Capture(client) as outside, Pinger(client, INNER_IP) as pinger:
        wait_until(lambda: key_changes(outside) >= 1, "a rekey")
    assert pinger.lost == 0
    process = getattr(tunnel, role)
    assert not re.search("softhsm|p11-kit", Path(f"/proc/{process.pid}/maps").read_text())
    assert process.stop() == 0 and PIN not in process.log
    assert host.pids() == []


def test_a_card_with_only_raw_rsa_that_wants_the_pin_for_each_signature_signs_too(lab, server, client):
    insert_card(lab, client, identity("ec"))
    for name, content in identity("rsa").files("strict").items():
        lab.write(name, content)
    client.run(f"pkcs11-tool --module {MODULE} --login --pin {PIN} --write-object strict.key --type privkey --id 02"
               " --usage-sign --always-auth && echo 'slots.mechanisms = CKM_RSA_X_509' >>hsm.conf")
    serve(server)
    client.start(f"vpn {CLIENT} {CARD} --cert strict.crt --key pkcs11:id=%02 --askpass pin").wait_ready()


def test_a_wrong_pin_or_a_doubtful_card_ends_the_start(lab, client):
    insert_card(lab, client, identity("ec"))
    lab.write("wrong", "0000\n", 0o600)

    def refusal(flags):
        result = client.run(f"vpn {CLIENT} {CARD} --askpass pin {flags}", check=False)
        assert result.status != 0
        return result

    result = refusal("--pkcs11-id pkcs11:id=%01%ab --askpass wrong")
    assert result.status == 3 and result.output.count("has refused the PIN") == 1
    result = refusal("--pkcs11-id pkcs11:id=%02")
    assert result.status == 3 and "has no private key" in result.output
    assert "has no such certificate" in refusal("--key pkcs11:id=%01%ab --cert pkcs11:id=%02").output
    assert "is not a PKCS#11 URI" in refusal("--pkcs11-id pkcs11:colour=red").output
    assert "cannot load" in refusal("--pkcs11-id pkcs11: --pkcs11-providers ./ca.crt").output
    insert_card(lab, client, identity("ec"), "other card")
    assert "several cards" in refusal("--pkcs11-id pkcs11:id=%01%ab").output


def test_a_card_that_is_pulled_out_is_missed_at_the_rekey_and_wants_its_pin_again(lab, server, client):
    insert_card(lab, client, identity("ec"))
    serve(server)
    process = client.start(f"vpn {CLIENT} {CARD} --pkcs11-id pkcs11:token=my%20card {MANAGED} --reneg-sec 1")
    front_end = Management.at_path(lab.dir / "m.sock")

    def give(pin):
        assert front_end.expect(">PASSWORD:") == ">PASSWORD:Need 'my card token' password"
        assert front_end.ask(f'password "my card token" {pin}')[0].startswith("SUCCESS")

    give("0000")
    assert front_end.expect(">PASSWORD:") == ">PASSWORD:Verification Failed: 'my card token'"
    give(PIN)
    process.wait_ready()
    client.run("mkdir pocket && mv tokens/* pocket")
    process.wait_for_log("cannot sign the handshake: the card with .* is not there; insert it")
    client.run("mv pocket/* tokens")
    give(PIN)
    process.wait_ready(2)
    front_end.ask("forget-passwords")
    give(PIN)


def test_a_typed_pin_is_kept_by_no_process(lab, server, client):
    insert_card(lab, client, identity("ec"))
    serve(server)
    process = client.start(f"vpn {CLIENT} {CARD} --pkcs11-id pkcs11: {MANAGED}")
    front_end = Management.at_path(lab.dir / "m.sock")
    front_end.expect(">PASSWORD:Need")
    front_end.ask(f'password "my card token" {PIN}')
    process.wait_ready()
    wait_until(lambda: holders_of(client, PIN) == [], "the PIN to be wiped")


def test_the_pin_is_asked_for_again_after_pin_cache(lab, server, client):
    insert_card(lab, client, identity("ec"))
    serve(server)
    process = client.start(f"vpn {CLIENT} {CARD} --pkcs11-id pkcs11: {MANAGED} --pkcs11-pin-cache 0")
    front_end = Management.at_path(lab.dir / "m.sock")
    for _ in ("to open the card", "to sign"):
        front_end.expect(">PASSWORD:Need")
        front_end.ask(f'password "my card token" {PIN}')
    process.wait_ready()


def test_a_module_that_hangs_or_dies_is_reported_and_replaced_while_traffic_flows(lab, server, client):
    insert_card(lab, server, identity("ec", "server"))
    flags = Flags(f"--ca ca.crt {CARD} --pkcs11-id pkcs11: --askpass pin --hand-window 4",
                  "--ca ca.crt --cert client.crt --key client.key")
    tunnel = Tunnel(server, client, POOL + flags).up()
    other = lab.behind(server, "other", 1)
    with Pinger(client, INNER_IP) as pinger:
        for number, name, report in ((signal.SIGSTOP, "alice", "gave no answer in 2 s"),
                                     (signal.SIGKILL, "bob", "was killed by signal 9")):
            os.kill(module_process(tunnel.server), number)
            newcomer = tunnel.start_client(other, f"--cert {name}.crt --key {name}.key")
            tunnel.server.wait_for_log(f"the PKCS#11 module {report}")
            newcomer.wait_ready().stop()
    assert pinger.lost == 0


def sign_as_front_end(front_end, key):
    """Answers one request, going by the notice alone. Returns how it was asked."""
    kind, _, request = front_end.expect("_SIGN:").partition(":")
    encoded, *how = request.split(",")
    data = base64.b64decode(encoded)
    digest = hashes.SHA256() if "data=message" in how else utils.Prehashed(hashes.SHA256())
    if isinstance(key, ec.EllipticCurvePrivateKey):
        signature = key.sign(data, ec.ECDSA(digest))
    elif how[:1] == ["RSA_PKCS1_PSS_PADDING"]:
        signature = key.sign(data, padding.PSS(padding.MGF1(hashes.SHA256()), 32), digest)
    else:
        block = data if how == ["RSA_NO_PADDING"] else b"\0\1" + b"\xff" * (253 - len(data)) + b"\0" + data
        numbers = key.private_numbers()
        signature = pow(int.from_bytes(block, "big"), numbers.d, numbers.public_numbers.n).to_bytes(256, "big")
    command = "rsa-sig" if kind == ">RSA_SIGN" else "pk-sig"
    assert front_end.ask(f"{command}\n{base64.encodebytes(signature).decode()}END")[0].startswith("SUCCESS")
    return how[0] if how else kind


@pytest.mark.parametrize("kind, version, abilities, expected", [
    ("rsa", 3, "pkcs1 pss digest", "RSA_PKCS1_PSS_PADDING"),
    ("rsa", 3, "nopadding", "RSA_NO_PADDING"),
    ("rsa", 1, "", ">RSA_SIGN"),
    ("ec", 3, "", "ECDSA"),
])
def test_a_front_end_gives_the_certificate_and_signs(lab, server, client, kind, version, abilities, expected):
    serve(server)
    process = client.start(f"vpn {CLIENT} {MANAGED} --management-external-key {abilities}"
                           " --management-external-cert cn:client")
    front_end, holder = Management.at_path(lab.dir / "m.sock"), identity(kind)
    front_end.send(f"version {version}")
    front_end.expect(">NEED-CERTIFICATE:cn:client")
    front_end.ask(f"certificate\n{holder.files('held')['held.crt'].decode()}END")
    assert sign_as_front_end(front_end, holder.key) == expected
    process.wait_ready()
    front_end.ask("signal SIGHUP")
    sign_as_front_end(front_end, holder.key)
    process.wait_ready(2)
    assert ping(client, INNER_IP)


def test_a_wrong_signature_from_a_front_end_is_named_and_never_sent(lab, server, client):
    stock = serve(server)
    process = client.start(f"vpn {CLIENT} {MANAGED} --management-external-key --cert client.crt")
    front_end = Management.at_path(lab.dir / "m.sock")
    front_end.send("version 3")
    sign_as_front_end(front_end, identities()["bob"].key)
    process.wait_for_log("does not match our certificate")
    assert "bad signature" not in stock.log
    sign_as_front_end(front_end, identities()["client"].key)
    process.wait_ready()
