"""Scripts learn the same of a certificate as under stock OpenVPN."""

from harness import client_tls
from harness.tunnel import TLS, Flags, Tunnel

TRACKED = "+CN OU SHA1 +SHA256 subjectAltName +basicConstraints certificatePolicies 1.2.840.113549.1.9.1 L".split()


def test_x509_username_field_and_x509_track(lab, server, client):
    lab.write("extensions", """
        subjectAltName=email:a@example.org,DNS:example.org,email:b@example.org
        certificatePolicies=1.2.3,1.2.4
        """)
    server.run("openssl req -new -key alice.key -subj '/OU=one/OU=two/CN=alice/emailAddress=e@example.org' | "
               "openssl x509 -req -CA ca.crt -CAkey ca.key -set_serial 0x0a1bff -extfile extensions -out alice.crt")
    lab.script("record", "env | grep -E '^(X509_|common_name)' | sort >seen")
    lab.write("ccd/two_0x0A1BFF_b@example.org", "")
    flags = Flags("--x509-username-field OU serialNumber ext:subjectAltName --verify-x509-name two_ name-prefix "
                  "--client-config-dir ccd --ccd-exclusive --script-security 2 --client-connect ./record "
                  + " ".join(f"--x509-track {name}" for name in TRACKED), client_tls("alice"))
    seen = []
    for program in "openvpn", "vpn":
        tunnel = Tunnel(server, client, TLS + flags, (program, "vpn"))
        tunnel.client.wait_ready().stop()
        tunnel.server.stop()
        seen.append((lab.dir / "seen").read_text())
        (lab.dir / "seen").unlink()
    assert seen[1] == seen[0]
    assert "X509_1_basicConstraints=CA:TRUE" in seen[1]
