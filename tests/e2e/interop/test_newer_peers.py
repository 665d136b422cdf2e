"""Where OpenVPN 2.7 and OpenVPN 3, the core of the phone apps, differ from 2.6."""

import pytest

from harness import CLIENT_TLS, SERVER_IP, SERVER_TLS, Capture, Pinger, ping, wait_for_ping, wait_until
from harness.peers import start_openvpn3
from harness.tunnel import INNER_IP, TLS, WRAPPINGS, Flags, Tunnel, key_changes


def phone_profile(lab, *lines):
    files = {"ca": "ca.crt", "cert": "client.crt", "key": "client.key", "tls-crypt": "key"}
    inline = [f"<{tag}>\n{(lab.dir / name).read_text()}</{tag}>" for tag, name in files.items()]
    return lab.write("phone.ovpn", "\n".join(["client", "dev tun", f"remote {SERVER_IP}", *lines, *inline, ""])).name


@pytest.mark.parametrize("seconds", [1, pytest.param(45, marks=pytest.mark.slow)])
def test_a_phone_outwaits_a_slow_second_factor_and_follows_our_rekeys(lab, server, client, seconds):
    lab.script("factor", f"""[ -e asked ] && exit 0; touch asked
        (sleep {seconds}; echo 1 >"$auth_control_file") & exit 2""")
    # Without become-primary, it goes on sending with the old key for a minute.
    gateway = server.start(f"vpn {TLS.server} --tls-crypt key --keepalive 10 60 --reneg-sec 10 --script-security 2 "
                           "--auth-user-pass-verify ./factor via-file --push 'become-primary 1'").wait_ready()
    start_openvpn3(client, phone_profile(lab, "<auth-user-pass>\nalice\nsecret\n</auth-user-pass>"))
    wait_for_ping(client, INNER_IP, timeout=90)
    with Capture(client) as outside, Pinger(client, INNER_IP) as pinger:
        wait_until(lambda: key_changes(outside) >= 2, "two rekeys", 50)
    assert pinger.lost == 0
    assert gateway.count_in_log(": connected as") == 1 and "disconnected" not in gateway.log


@pytest.mark.parametrize("programs", [("vpn", "openvpn-2.7"), ("openvpn-2.7", "vpn")], ids=["vpn-server", "vpn-client"])
def test_27_takes_our_rekey_under_the_epoch_format(server, client, programs):
    flags = TLS + WRAPPINGS["tls-crypt"] + Flags(*("--reneg-sec 63 63" if name == "vpn" else "--verb 3"
                                                   for name in programs))
    tunnel = Tunnel(server, client, flags, programs).check()
    assert "aead-epoch" in tunnel.server.log + tunnel.client.log
    with Capture(client) as outside, Pinger(client, INNER_IP) as pinger:
        wait_until(lambda: key_changes(outside, programs[1] == "vpn") >= 1, "a rekey", 90)
    assert pinger.lost == 0


def test_a_reload_leaves_27_in_its_full_tunnel(lab, server, client):
    def configure(*pushes):
        lab.write("s.conf", "".join(f'push "{option}"\n' for option in ("redirect-gateway def1", *pushes)))

    def is_in_tunnel(address):
        return "dev tun0" in client.run(f"ip route get {address}", check=False).stdout

    client.run(f"ip route add default via {SERVER_IP}")
    configure()
    flags = TLS + Flags("--config s.conf", "--verb 3 --route 10.7.0.0 255.255.0.0 --dns-updown disable")
    laptop = Tunnel(server, client, flags, ("vpn", "openvpn-2.7")).client.wait_ready()
    for pushes in (["route 10.20.0.0 255.255.0.0"], ["dhcp-option DNS 10.8.0.1"]):
        configure(*pushes)
        server.run("vpn reload")
    laptop.wait_for_log("PUSH_UPDATE,dhcp-option DNS")
    wait_for_ping(client, INNER_IP)
    wait_until(lambda: is_in_tunnel("203.0.113.9"), "the full tunnel")
    assert "10.7.0.0/16" in client.run("ip route").stdout
    assert "10.20.0.0" not in laptop.log


@pytest.mark.parametrize("program", ["openvpn", "openvpn-2.7", "vpn"])
@pytest.mark.parametrize("topology, second", [("", "255.255.255.0"), ("--topology subnet", "10.8.0.49")])
def test_a_fixed_address_may_be_written_for_the_other_topology(lab, server, client, program, topology, second):
    lab.write("ccd/client", f"ifconfig-push 10.8.0.50 {second}\n")
    server.start(f"vpn --server 10.8.0.0 255.255.255.0 {topology} {SERVER_TLS} --client-config-dir ccd "
                 "--push 'route 10.20.0.0 255.255.0.0'").wait_ready()
    client.start(f"{program} --client --dev tun --remote {SERVER_IP} {CLIENT_TLS}").wait_ready()
    assert ping(server, "10.8.0.50")
    assert "dev tun0" in client.run("ip route get 10.20.0.1").stdout
