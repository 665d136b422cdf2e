"""Profiles as people save them, from tests/data/profiles, through `vpn --check`.

ok-*.ovpn must pass. bad-*.ovpn must be refused with the word that its first line expects. A line `@@NAME@@` stands for
that key file, and takes on the line's indentation, line end and encoding.
"""

import base64
import codecs
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import VPN
from harness.pki import standard_files

PROFILES = Path(__file__).parents[2] / "data/profiles"
PLACEHOLDER = re.compile(r"(?<![^\r\n])([ \t]*)@@([\w.-]+)@@([ \t]*)(\r\n|\r|\n)")


@pytest.fixture(scope="module")
def key_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    files = standard_files()
    files |= {"ta.key": files["key"], "tc2-client.key": files["v2-client.key"], "creds.txt": b"me\nnot #a 'comment\n"}
    for name, content in files.items():
        (folder / name).touch(0o600)
        (folder / name).write_bytes(content)
    for command in ("pkcs12 -export -in client.crt -inkey client.key -certfile ca.crt -passout pass: -out client.p12",
                    "genpkey -genparam -algorithm DH -pkeyopt group:ffdhe2048 -out dh.pem",
                    "pkey -in client.key -aes256 -passout pass:sesame -out locked.key"):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True)
    return folder


@pytest.fixture
def folder(key_files, tmp_path):
    folder = tmp_path / "dossier réseau"
    shutil.copytree(key_files, folder)
    shutil.copytree(key_files, folder / "my keys")
    (folder / "ccd").mkdir()
    return folder


def expand(raw, folder):
    def file_lines(match):
        indent, name, trailing, line_end = match.groups()
        content = (folder / name).read_bytes()
        text = (base64.encodebytes(content) if name.endswith(".p12") else content).decode()
        return "".join(indent + line + trailing + line_end for line in text.splitlines())

    codec = "utf-16-le" if raw.startswith(codecs.BOM_UTF16_LE) else "latin-1"
    return PLACEHOLDER.sub(file_lines, raw.decode(codec)).encode(codec)


def check(folder, content, *flags):
    (folder / "work.ovpn").write_bytes(content)
    return subprocess.run([VPN, "--check", "work.ovpn", *flags], cwd=folder, stdin=subprocess.DEVNULL,
                          capture_output=True, text=True, start_new_session=True, timeout=60)


def profiles(pattern):
    found = sorted(PROFILES.glob(pattern))
    assert found
    return pytest.mark.parametrize("profile", found, ids=lambda path: path.stem)


@profiles("ok-*.ovpn")
def test_a_sound_profile_passes_and_nothing_is_written(profile, folder):
    before = set(folder.rglob("*"))
    result = check(folder, expand(profile.read_bytes(), folder))
    assert result.returncode == 0, result.stderr
    assert set(folder.rglob("*")) == before | {folder / "work.ovpn"}


@profiles("bad-*.ovpn")
def test_a_faulty_profile_is_refused_in_one_line_that_names_the_place(profile, folder):
    result = check(folder, expand(profile.read_bytes(), folder))
    assert result.returncode == 2
    [line] = result.stderr.splitlines()
    assert re.search(r"work\.ovpn:\d+: ", line)
    assert re.match(r"# expect: (\S+)", profile.read_text())[1].lower() in line.lower()


CLIENT = b"client\nremote a.example\nremote-cert-tls server\nca ca.crt\ncert client.crt\nkey client.key\n"
SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.rstrip().encode("utf-8-sig"),
    "utf-16-le": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode("utf-16-le"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_key_and_credential_files_mean_the_same_however_they_were_saved(form, folder):
    profile = CLIENT + b"key locked.key\naskpass phrase\ntls-crypt ta.key\ncrl-verify crl.pem\nauth-user-pass creds.txt"
    (folder / "phrase").touch(0o600)
    (folder / "phrase").write_text("sesame\n")
    clean = check(folder, profile)
    for name in ("ca.crt", "client.crt", "locked.key", "phrase", "ta.key", "crl.pem", "creds.txt"):
        (folder / name).write_bytes(SAVED_AS[form]((folder / name).read_text()))
    result = check(folder, SAVED_AS[form](profile.decode()))
    assert (result.returncode, result.stdout, result.stderr) == (0, clean.stdout, "")


def test_an_encrypted_key_is_not_prompted_for_but_a_wrong_passphrase_is_refused(folder):
    result = check(folder, CLIENT, "--key", "locked.key", "--askpass")
    assert result.returncode == 0 and "was not checked" in result.stderr
    result = check(folder, CLIENT, "--key", "locked.key", "--askpass", "creds.txt")
    assert result.returncode == 2 and "passphrase" in result.stderr


def test_an_expired_certificate_is_warned_of(folder):
    result = check(folder, CLIENT, "--cert", "expired.crt", "--key", "expired.key")
    assert result.returncode == 0 and "expired" in result.stderr


@pytest.mark.parametrize("flags, complaint", [
    ("--secret key --script-security 2 --up ca.crt", "not an executable file"),
    ("--secret key --client-config-dir missing", "--client-config-dir: cannot find"),
    ("--secret key --chroot ca.crt", "not a folder"),
    ("--secret ca.crt", "ca.crt"),
    ("--secret ccd", "ccd"),
    ("--config /dev/zero", "larger than"),
])
def test_a_path_to_the_wrong_thing_is_refused(flags, complaint, folder):
    result = check(folder, b"", *flags.split())
    assert result.returncode == 2 and complaint in result.stderr
