"""Keys and certificates, made once per test process and without the help of the program under test."""

import functools
import os
import subprocess
import tempfile
import textwrap
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

SERVER_TLS = "--ca ca.crt --cert server.crt --key server.key --dh none"
EXPIRED_ON = datetime(2021, 3, 4)


def client_tls(name: str) -> str:
    return f"--ca ca.crt --cert {name}.crt --key {name}.key --remote-cert-tls server"


CLIENT_TLS = client_tls("client")


@dataclass(frozen=True)
class Identity:
    key: ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey
    certificate: x509.Certificate

    def files(self, stem: str) -> dict[str, bytes]:
        pem = serialization.Encoding.PEM
        key = self.key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        return {f"{stem}.crt": self.certificate.public_bytes(pem), f"{stem}.key": key}

    def fingerprint(self) -> str:
        return self.certificate.fingerprint(hashes.SHA256()).hex(":").upper()


def issue(name: str, issuer: Identity | None, role: str = "client", expires: datetime | None = None,
          key: ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey | None = None) -> Identity:
    """A certificate for a "client", "server" or "ca"; self-signed if there is no issuer."""
    key = key or ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
    is_ca = role == "ca"
    usage = x509.KeyUsage(digital_signature=True, content_commitment=False, key_encipherment=False,
                          data_encipherment=False, key_agreement=not is_ca, key_cert_sign=is_ca, crl_sign=is_ca,
                          encipher_only=False, decipher_only=False)
    builder = (x509.CertificateBuilder()
               .subject_name(subject).issuer_name(issuer.certificate.subject if issuer else subject)
               .public_key(key.public_key()).serial_number(x509.random_serial_number())
               .not_valid_before(datetime(2020, 1, 1)).not_valid_after(expires or datetime.now() + timedelta(3650))
               .add_extension(x509.BasicConstraints(is_ca, None), critical=True).add_extension(usage, critical=True))
    if not is_ca:
        purpose = ExtendedKeyUsageOID.SERVER_AUTH if role == "server" else ExtendedKeyUsageOID.CLIENT_AUTH
        builder = builder.add_extension(x509.ExtendedKeyUsage([purpose]), critical=False)
    return Identity(key, builder.sign(issuer.key if issuer else key, hashes.SHA256()))


def revocation_list(*stems: str) -> bytes:
    """A CRL from the standard CA that revokes the named standard identities."""
    ca, yesterday = identities()["ca"], datetime.now() - timedelta(1)
    builder = (x509.CertificateRevocationListBuilder().issuer_name(ca.certificate.subject)
               .last_update(yesterday).next_update(yesterday + timedelta(3650)))
    for stem in stems:
        entry = x509.RevokedCertificateBuilder().serial_number(identities()[stem].certificate.serial_number)
        builder = builder.add_revoked_certificate(entry.revocation_date(yesterday).build())
    return builder.sign(ca.key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


@functools.cache
def identities() -> dict[str, Identity]:
    """Each is in the lab's folder as NAME.crt and NAME.key, and has NAME as its common name."""
    ca, other_ca = issue("ca", None, "ca"), issue("other-ca", None, "ca")
    return {
        "ca": ca,
        "other-ca": other_ca,
        **{name: issue(name, ca) for name in ("client", "alice", "bob", "revoked")},
        **{name: issue(name, ca, "server") for name in ("server", "revoked-server")},
        "expired": issue("expired", ca, expires=EXPIRED_ON),
        "expired-server": issue("expired-server", ca, "server", EXPIRED_ON),
        "stranger": issue("stranger", other_ca),
        "stranger-server": issue("stranger-server", other_ca, "server"),
    }


def _static_key() -> bytes:
    digits = textwrap.fill(os.urandom(256).hex(), 32)
    return f"-----BEGIN OpenVPN Static key V1-----\n{digits}\n-----END OpenVPN Static key V1-----\n".encode()


def _tls_crypt_v2_keys(prefix: str) -> dict[str, bytes]:
    server, client = f"{prefix}v2-server.key", f"{prefix}v2-client.key"
    with tempfile.TemporaryDirectory() as folder:
        for flags in (f"--genkey tls-crypt-v2-server {server}",
                      f"--tls-crypt-v2 {server} --genkey tls-crypt-v2-client {client}"):
            subprocess.run(["/usr/sbin/openvpn", *flags.split()], cwd=folder, check=True, capture_output=True)
        return {name: Path(folder, name).read_bytes() for name in (server, client)}


@functools.cache
def standard_files() -> dict[str, bytes]:
    """What every lab's folder starts with."""
    files = {"key": _static_key(), "other-key": _static_key(), "crl.pem": revocation_list("revoked", "revoked-server")}
    for stem, identity in identities().items():
        files |= identity.files(stem)
    return files | _tls_crypt_v2_keys("") | _tls_crypt_v2_keys("other-")
