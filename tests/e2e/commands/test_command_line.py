"""The flags that do something other than run a tunnel."""

import re
from pathlib import Path

import pytest


@pytest.fixture
def host(lab):
    return lab.host("desk")


def test_help_fits_a_screen_and_leads_with_the_example(host):
    lines = host.run("vpn --help").stdout.splitlines()
    assert len(lines) <= 23 and max(map(len, lines)) <= 80
    assert "vpn --genkey secret key" in lines[0]


def test_help_describes_one_directive_or_all(host):
    one = host.run("vpn --help keepalive").stdout
    assert "--keepalive INTERVAL TIMEOUT" in one and one in host.run("vpn --help all").stdout
    assert "verify-x509-name" in host.run("vpn --help tls-remote").stdout


def test_the_reference_page_is_current(host):
    page = Path(__file__).parents[3] / "docs/directives.md"
    assert host.run("vpn --help markdown").stdout == page.read_text(), "run: vpn --help markdown >docs/directives.md"


def test_the_version_is_what_network_manager_and_installers_parse(host):
    assert re.match(r"OpenVPN 2\.\d+\.\d+ .*vpn \d+\.\d+", host.run("vpn --version").stdout)


def test_every_cipher_that_is_shown_is_accepted(host):
    names = [line.split()[0] for line in host.run("vpn --show-ciphers").stdout.splitlines()]
    assert {"AES-256-GCM", "CHACHA20-POLY1305", "AES-256-CBC", "BF-CBC"} <= set(names)
    assert ":".join(names) in host.run(f"vpn --check --secret key --data-ciphers {':'.join(names)}").stdout


@pytest.mark.parametrize("arguments, advice", [
    ("", "--help"),
    ("--secert key", "did you mean --secret?"),
    ("stauts", "did you mean vpn status?"),
    ("connect key", "did you mean vpn key?"),
    ("up", "did you mean vpn FILE.ovpn?"),
    ("start key", "did you mean vpn key?"),
    ("Stop", "did you mean vpn down?"),
    ("revoke alice", "did you mean vpn client revoke?"),
    ("status --jason", "vpn status --help"),
    ("--help remot", "did you mean --remote?"),
    ("missing.ovpn", "missing.ovpn"),
    ("--secret missing", "missing"),
    ("--secret key --script-security 2 --down missing.sh", "missing.sh"),
    ("--remote a.example", "--genkey secret"),
    ("--genkey", "vpn --genkey secret FILE"),
    ("--genkey new", "use one of secret"),
    ("--genkey secret new --dev tun", "does not go with --genkey"),
    ("--genkey tls-crypt-v2-client new", "add --tls-crypt-v2"),
    ("--rmtun", "add --dev"),
    ("client remove bob", "use one of add, set, renew, show, revoke, list"),
    ("client", "a command must follow"),
    ("client add bob --days 0x10", "not a whole number"),
    ("exec --secret key --check -- true", "vpn --check"),
])
def test_a_mistake_gets_one_line_with_the_fix(host, lab, arguments, advice):
    result = host.run(f"vpn {arguments}", check=False)
    assert (result.status, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert advice in result.stderr
    assert not (lab.dir / "new").exists()


@pytest.mark.parametrize("form", ["secret new", "--secret new", "tls-crypt new"])
def test_a_new_key_is_private_works_in_openvpn_and_is_never_overwritten(host, lab, form):
    host.run(f"umask 0; vpn --genkey {form}")
    key = (lab.dir / "new").read_text()
    assert (lab.dir / "new").stat().st_mode & 0o777 == 0o600
    host.run("openvpn --test-crypto --secret new --cipher AES-256-CBC --verb 0")

    again = host.run(f"vpn --genkey {form}", check=False)
    assert again.status != 0 and "exists" in again.stderr
    assert (lab.dir / "new").read_text() == key


def test_a_key_without_a_file_is_printed_and_a_failed_write_is_an_error(host):
    assert "BEGIN OpenVPN Static key V1" in host.run("vpn --genkey secret").stdout
    assert host.run("vpn --genkey secret >/dev/full", check=False).status == 1


def test_a_key_that_is_redirected_makes_its_file_private(host, lab):
    host.run("umask 022; vpn --genkey secret >new")
    assert (lab.dir / "new").stat().st_mode & 0o777 == 0o600


def test_the_other_kinds_of_key_load(host):
    host.run("vpn --genkey tls-crypt-v2-server s && vpn --genkey auth-token t")
    host.run("vpn --tls-crypt-v2 s --genkey tls-crypt-v2-client c aGk=")
    host.run("openvpn --tls-crypt-v2 s --genkey tls-crypt-v2-client stock")
    host.run("vpn --check --server 10.8.0.0/24 --ca ca.crt --cert server.crt --key server.key --tls-crypt-v2 s"
             " --auth-gen-token --auth-gen-token-secret t")
    for key in ("c", "stock"):
        host.run(f"vpn --check --client --remote a --ca ca.crt --auth-user-pass --tls-crypt-v2 {key}")


def test_a_configuration_can_come_from_standard_input(host):
    result = host.run("vpn --check --config stdin", stdin="secret key\nremote a.example 53")
    assert "a.example port 53 udp" in result.stdout


def test_a_persistent_device_is_made_and_removed(host):
    before = host.state()
    host.run("vpn --mktun --dev office --dev-type tap --user nobody --lladdr 02:00:00:00:00:07")
    assert re.search(r"office: tap .*persist.* user 65534", host.run("ip tuntap").stdout)
    assert "02:00:00:00:00:07" in host.run("ip link show office").stdout
    host.run("vpn --rmtun --dev office --dev-type tap")
    assert host.state() == before
    assert "no device" in host.run("vpn --rmtun --dev tun5", check=False).stderr


def test_check_warns_of_a_missing_folder_for_output(host):
    assert "folder is missing" in host.run("vpn --check --secret key --writepid nowhere/pid").stderr
    assert host.run("vpn --check --secret key --writepid pid").stderr == ""


def test_spellings_that_openvpn_takes_for_its_defaults_are_taken(host):
    assert "valid" in host.run("vpn --check --secret key --remote a.example --connect-timeout 0 --tun-mtu-max 1600 "
                               "--connect-retry-max unlimited --route 10.1.0.0 255.255.0.0 '' 5").stdout


def test_check_lists_every_fault(lab, host):
    lab.write("a.conf", "client\nremote a\ncipher AES-265-GCM\nverbb 3\nca no.crt\ncert client.crt\nkey no.key\n"
                        "script-security 2\nup ./missing\n")
    checked = host.run("vpn --check a.conf", check=False)
    assert checked.status == 2
    assert [line.split(":")[2] for line in checked.stderr.splitlines()] == ["3", "4", "5", "7", "9"]
    lab.write("b.conf", "client\nremote a\nverbb 3\nca ca.crt\ncert client.crt\nkey bob.key\ntls-crypt ca.crt\n")
    assert [line.split(":")[2] for line in host.run("vpn --check b.conf", False).stderr.splitlines()] == ["3", "7", "6"]
    for line in ("remote a 99999", "secret"):
        lab.write("d.conf", f"{line}\nifconfig 10.8.0.2 10.8.0.1\nnobind\n")
        flags = "--secret key" if "remote" in line else "--remote a"
        assert host.run(f"vpn --check d.conf {flags}", check=False).stderr.count("\n") == 1
    lab.write("c.conf", "nonsense\n" * 1000)
    assert host.run("vpn --check c.conf", check=False).stderr.count("\n") <= 21


def test_a_key_may_go_into_an_empty_file(lab, host):
    host.run(": >fresh && chmod 644 fresh && vpn --genkey secret fresh")
    key = (lab.dir / "fresh").read_text()
    assert "BEGIN OpenVPN Static key" in key and (lab.dir / "fresh").stat().st_mode & 0o777 == 0o600
    assert host.run("vpn --genkey secret fresh", check=False).status == 1
    assert (lab.dir / "fresh").read_text() == key


def test_the_crypto_self_test(host):
    assert host.run("vpn --test-crypto").stdout.count("SUCCEEDED") == 3
    for cipher in ("AES-256-CBC", "AES-128-CFB", "none"):
        assert host.run(f"vpn --test-crypto --secret key --cipher {cipher}").stdout == (
            f"{cipher}: crypto self-test mode SUCCEEDED.\n")
    assert host.run("vpn --test-crypto --secret ca.crt", check=False).status == 2
