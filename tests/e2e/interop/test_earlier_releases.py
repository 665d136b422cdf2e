"""What earlier releases stored still opens, and what they printed is still printed. release.py keeps the samples."""

import hmac
import json
import os
import re

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from harness import SERVER_IP, client_tls, transfer, wait_for_ping
from harness.tunnel import SECRET, TLS, TRANSPORTS, Flags, Tunnel, both
from interop.release import RELEASES, SERVER, SITE, printed_by_tunnels, printed_without_a_tunnel, restore

# Dates, versions, and numbers that stand alone. Addresses, ports and exit codes must stay as they are.
CHANGING = re.compile(r"\d{4}-\d\d-\d\d [\d:]{8}|(?<![\w.:/])\d+(\.\d+){0,2}(e-\d+)?(?![\w.:])")


@pytest.fixture(params=sorted(RELEASES.iterdir()), ids=lambda folder: folder.name)
def release(request, lab, server):
    restore(lab, server, request.param / "stored")
    return request.param


def lost_lines(old, new):
    """Lines may be added, but none may change, move or go."""
    remaining = CHANGING.sub("N", new).splitlines()
    for line in CHANGING.sub("N", old).splitlines():
        if line in remaining:
            del remaining[:remaining.index(line) + 1]
        elif not line.startswith("vpn_offload{"):  # the kernel decides those
            yield line


def lost_fields(old, new, place=""):
    """Fields may be added, but none may change its type or text, or go."""
    if type(old) is not type(new) or (isinstance(old, str) and CHANGING.sub("N", old) != CHANGING.sub("N", new)):
        yield f"{place}: {old!r} is now {new!r}"
    elif isinstance(old, dict):
        for name, value in old.items():
            yield from lost_fields(value, new.get(name, ...), f"{place}.{name}")
    elif isinstance(old, list) and not place.endswith(".offloads"):
        for index, value in enumerate(old):
            yield from lost_fields(value, new[index] if index < len(new) else ..., f"{place}[{index}]")


def lost(name, old, new):
    return list(lost_fields(json.loads(old), json.loads(new)) if name.endswith(".json") else lost_lines(old, new))


@pytest.mark.parametrize("name, old, new", [
    ("a.txt", "alice,10.8.0.2,5\n", "alice,10.8.0.3,5\n"),
    ("a.txt", "alice,10.8.0.2,5\n", "alice,5,10.8.0.2\n"),
    ("a.txt", "one\ntwo\n", "two\none\n"),
    ("a.txt", "vpn down: exit_1\n", "vpn down: exit_2\n"),
    ("a.json", '{"a": [{"b": null}]}', '{"a": [{"c": null}]}'),
    ("a.json", '{"a": [1]}', '{"a": []}'),
    ("a.json", '{"a": 1}', '{"a": "1"}'),
    ("a.json", '{"a": "client"}', '{"a": "laptop"}'),
])
def test_the_comparison_sees_a_break(name, old, new):
    assert lost(name, old, new) and not lost(name, old, old)


def test_what_was_printed_is_still_printed(lab, server, client, release):
    printed = printed_without_a_tunnel(server) | printed_by_tunnels(lab, server, client)
    losses = {path.name: lost(path.name, path.read_text(), printed[path.name]) for path in release.glob("printed/*")}
    assert losses and not {name: lines for name, lines in losses.items() if lines}


@pytest.mark.parametrize("upgrade", ["true", f"vpn server upgrade --dir {SITE}"], ids=["unchanged", "upgraded"])
def test_a_stored_site_keeps_its_profiles_revocations_and_addresses(lab, server, client, release, upgrade):
    server.run(upgrade)
    daemon = server.start(SERVER).wait_ready()
    laptop = client.start("vpn alice.ovpn").wait_ready()
    assert transfer(client, server, "10.8.0.1") == "10.8.0.3" and "fd00:8::1001" in client.addresses("tun0")
    laptop.stop()

    laptop = client.start("vpn mallory.ovpn")
    daemon.wait_for_log("revoked")
    laptop.stop()

    assert server.run(f"vpn client show alice --dir {SITE}").stdout == (lab.dir / "alice.ovpn").read_text()
    server.run(f"vpn client add carol --dir {SITE} >carol.ovpn")
    client.start("vpn carol.ovpn").wait_ready()
    assert transfer(client, server, "10.8.0.1") == "10.8.0.4"


def test_stored_keys_mean_to_us_what_they_mean_to_stock(lab, server, client, release):
    lab.write("login", "alice\npassword\n", 0o600)
    flags = Flags("--tls-crypt-v2 wrapping.key --tls-crypt secret.key --auth-gen-token --auth-gen-token-secret "
                  "token.key --script-security 2 --auth-user-pass-verify /bin/true via-file", "--auth-user-pass login")
    tunnel = Tunnel(server, client, TLS + flags + Flags(client="--tls-crypt-v2 wrapped.key"), ("vpn", "openvpn")).up()
    tunnel.client.stop()
    client.start(f"openvpn --remote {SERVER_IP} {(TLS + flags).client} {client_tls('bob')} --tls-crypt secret.key")
    wait_for_ping(client, "10.8.0.1")


class TlsCrypt:
    """One direction of the forward-secret mode's wrapping, written from docs/secret.md."""

    def __init__(self, key_file, from_server):
        key = bytes.fromhex(re.search(r"-----\n([0-9a-f\n]+)-----", key_file.read_text())[1])
        derived = HKDF(hashes.SHA256(), 256, None, b"vpn secret v1 tls-crypt").derive(key)[0 if from_server else 128:]
        self._cipher_key, self._hmac_key = derived[:32], derived[64:96]

    def _crypt(self, tag, text):
        return Cipher(algorithms.AES(self._cipher_key), modes.CTR(tag[:16])).encryptor().update(text)

    def wrap(self, head, body):
        tag = hmac.digest(self._hmac_key, head + body, "sha256")
        return head + tag + self._crypt(tag, body)

    def unwrap(self, packet):
        head, body = packet[:17], self._crypt(packet[17:49], packet[49:])
        assert self.wrap(head, body) == packet
        return head, body


@pytest.mark.parametrize("damage", [0, 1], ids=["as-recorded", "with-a-wrong-proof"])
def test_the_opening_of_a_forward_secret_client_is_still_understood(lab, server, client, release, damage):
    reset, hello = map(bytes.fromhex, (lab.dir / "secret-opening.hex").read_text().split())
    ours, theirs = (TlsCrypt(lab.dir / "secret.key", from_server) for from_server in (False, True))
    server.start("vpn --secret secret.key").wait_ready()
    with client.open_socket() as link:
        link.connect((SERVER_IP, 1194))
        link.send(reset)
        servers_session = theirs.unwrap(link.recv(2048))[0][1:9]
        head, body = ours.unwrap(hello)
        # The server's session id follows the one acknowledgement, and the proof of the pre-shared key comes last.
        link.send(ours.wrap(head, body[:5] + servers_session + body[13:-1] + bytes([body[-1] ^ damage])))
        while (reply := theirs.unwrap(link.recv(2048)))[0][0] >> 3 != 4:  # a control message
            pass
    record = reply[1][1 + 4 * reply[1][0] + 8 + 4:]
    chose_the_key = record[0] == 22 and bytes.fromhex("002900020000") in record[:5 + int.from_bytes(record[3:5], "big")]
    assert chose_the_key == (not damage)


@pytest.mark.slow
@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("earlier_serves", [True, False], ids=["earlier-serves", "earlier-dials"])
def test_the_forward_secret_mode_connects_to_an_earlier_program(server, client, earlier_serves, transport):
    earlier = os.environ.get("EARLIER_VPN") or pytest.skip("EARLIER_VPN names no earlier build")
    programs = (earlier, "vpn") if earlier_serves else ("vpn", earlier)
    tunnel = Tunnel(server, client, SECRET + TRANSPORTS[transport] + both("--reneg-sec 2 --verb 4"), programs).check()
    tunnel.client.wait_for_log("renegotiated", 3)
    tunnel.check()
    assert tunnel.client.count_in_log("Initialization Sequence Completed") == 1
