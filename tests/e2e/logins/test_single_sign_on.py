"""A daemon on the management socket, or a script, judges logins that wait for a person."""

import base64
import re

import pytest

from harness import SERVER_IP, ping, wait_for_ping
from harness.operating import Management, clients_of
from harness.peers import start_openvpn3
from harness.tunnel import INNER_IP, TLS, Flags, Tunnel

CLIENTS = ["openvpn", "openvpn-2.7", "vpn"]
JUDGED = Flags("--management m unix --management-client-auth --auth-user-pass-optional",
               "--verb 3 --setenv IV_SSO webauth,crtext")
URL = "https://login.example/start?state=x"


def notice(daemon, kind):
    """The ids and the variables of the next such notice."""
    ids = " ".join(daemon.expect(f">CLIENT:{kind},").split(",")[1:])
    variables = {}
    while (line := daemon.expect(">CLIENT:ENV,").removeprefix(">CLIENT:ENV,")) != "END":
        name, _, variables[name] = line.partition("=")
    return ids, variables


def succeeds(daemon, command):
    return daemon.ask(command) == [f"SUCCESS: {command.split()[0].removesuffix('-nt')} command succeeded"]


@pytest.mark.parametrize("program", CLIENTS)
@pytest.mark.parametrize("naming, user, state", [
    ('override-username "carol@example.com"', "carol@example.com", "Authenticated"),
    (f'push "auth-token-user {base64.b64encode(b"carol").decode()}"', "", "AuthenticatedEmptyUser"),
], ids=["override", "pushed-name"])
def test_the_dialogue_of_openvpn_auth_oauth2(lab, server, client, program, naming, user, state):
    flags = TLS + JUDGED + Flags("--auth-gen-token 0 60 external-auth", "--reneg-sec 2")
    tunnel = Tunnel(server, client, flags, ("vpn", program))
    daemon = Management.at_path(lab.dir / "m")
    assert daemon.ask("version")[1:] == ["Management Version: 5", "END"]
    ids, first = notice(daemon, "CONNECT")
    assert first.items() >= {"common_name": "client", "username": "", "session_state": "Initial",
                             "untrusted_ip": "192.0.2.2", "IV_SSO": "webauth,crtext"}.items()
    assert succeeds(daemon, f'client-pending-auth {ids} "WEB_AUTH::{URL}" 180')
    tunnel.client.wait_for_log(re.escape(URL))
    assert not client.addresses("tun0") and clients_of(server) == {}

    assert succeeds(daemon, f'client-auth {ids}\r\npush "route 10.3.0.0 255.255.0.0"\r\n{naming}\r\nEND')
    assert daemon.expect(">CLIENT:ADDRESS") == ">CLIENT:ADDRESS,0,10.8.0.2,1"
    assert notice(daemon, "ESTABLISHED")[1]["ifconfig_pool_remote_ip"] == "10.8.0.2"
    tunnel.up()
    assert "dev tun0" in client.run("ip route get 10.3.0.1").stdout
    assert (clients_of(server)["client"]["username"] or "") == user

    ids, again = notice(daemon, "REAUTH")
    assert (again["username"], again["session_state"], again["session_id"]) == (user, state, first["session_id"])
    assert again["ifconfig_pool_remote_ip"] == "10.8.0.2"
    assert succeeds(daemon, f"client-auth-nt {ids}")
    ids, _ = notice(daemon, "REAUTH")
    assert ping(client, INNER_IP)
    assert succeeds(daemon, f'client-deny {ids} "the session is over"')
    assert int(notice(daemon, "DISCONNECT")[1]["bytes_received"]) > 0
    tunnel.server.wait_for_log("the management client denies it: the session is over")
    assert not ping(client, INNER_IP, timeout=0.3)


def test_a_phone_signs_on(lab, server, client):
    server.start(f"vpn {TLS.server} {JUDGED.server}").wait_ready()
    inline = [f"<{tag}>\n{(lab.dir / name).read_text()}</{tag}>"
              for tag, name in {"ca": "ca.crt", "cert": "client.crt", "key": "client.key"}.items()]
    lab.write("phone.ovpn", "\n".join(["client", "dev tun", f"remote {SERVER_IP}", *inline, ""]))
    start_openvpn3(client, "phone.ovpn")
    daemon = Management.at_path(lab.dir / "m")
    daemon.socket.settimeout(60)
    ids, variables = notice(daemon, "CONNECT")
    assert "webauth" in variables["IV_SSO"]
    assert succeeds(daemon, f'client-pending-auth {ids} "WEB_AUTH::{URL}" 180')
    assert not ping(client, INNER_IP, timeout=0.5)
    assert succeeds(daemon, f"client-auth-nt {ids}")
    wait_for_ping(client, INNER_IP)


@pytest.mark.parametrize("program", CLIENTS)
def test_a_denied_client_is_told_why(lab, server, client, program):
    tunnel = Tunnel(server, client, TLS + JUDGED, ("vpn", program))
    daemon = Management.at_path(lab.dir / "m")
    ids, _ = notice(daemon, "CONNECT")
    assert succeeds(daemon, f'client-pending-auth {ids} "WEB_AUTH::{URL}" 180')
    assert succeeds(daemon, f'client-deny {ids} "not in the group" "ask the help desk"')
    tunnel.client.wait_for_log("AUTH_FAILED.*ask the help desk")
    assert "not in the group" not in tunnel.client.log
    notice(daemon, "DISCONNECT")
    assert daemon.ask(f"client-auth-nt {ids}")[0].startswith("ERROR: client-auth command failed")


def test_a_pending_client_can_be_killed(lab, server, client):
    tunnel = Tunnel(server, client, TLS + JUDGED, ("vpn", "openvpn"))
    daemon = Management.at_path(lab.dir / "m")
    ids, _ = notice(daemon, "CONNECT")
    assert succeeds(daemon, f'client-pending-auth {ids} "WEB_AUTH::{URL}" 180')
    assert succeeds(daemon, "client-kill 0 HALT")
    tunnel.client.wait_for_log("Halt command was pushed")
    for command in "client-kill 0", f"client-auth-nt {ids}":
        assert daemon.ask(command)[0].startswith("ERROR:")


def test_a_pending_client_can_be_kicked_by_name(lab, server, client):
    Tunnel(server, client, TLS + JUDGED, ("vpn", "vpn"))
    daemon = Management.at_path(lab.dir / "m")
    ids, _ = notice(daemon, "CONNECT")
    assert server.run("vpn kick other", check=False).status == 1
    assert server.run("vpn kick client").stdout == "dropped 1 connection of client\n"
    notice(daemon, "DISCONNECT")
    assert daemon.ask(f"client-auth-nt {ids}")[0].startswith("ERROR:")


def test_a_script_asks_for_a_code_and_another_judges_it(lab, server, client):
    lab.script("ask", r"""printf '30\ncrtext\nCR_TEXT:E,R:Code?\n' >"$auth_pending_file"; exit 2""")
    lab.script("judge", """[ "$(base64 -d <"$1")" = 42 ] || exit 1; echo 1 >"$auth_control_file\"""")
    flags = Flags("--user nobody --script-security 2 --auth-user-pass-optional --auth-user-pass-verify ./ask via-file "
                  "--client-crresponse ./judge", "--management m unix --verb 3")
    tunnel = Tunnel(server, client, TLS + flags, ("vpn", "openvpn"))
    tunnel.client.wait_for_log("AUTH_FAILED,this client lacks the login method 'crtext'")
    for answer, outcome in ("NDE=", "AUTH_FAILED"), ("NDI=", "Initialization Sequence Completed"):
        tunnel.client.wait()
        tunnel.client = tunnel.start_client(client, "--setenv IV_SSO crtext")
        tunnel.client.wait_for_log("CR_TEXT:E,R:Code")
        client.run(f"echo cr-response {answer} | socat - unix-connect:m")
        tunnel.client.wait_for_log(outcome)


def test_a_malformed_pending_file_admits_nobody(lab, server, client):
    lab.script("ask", """echo soon >"$auth_pending_file"; exit 2""")
    flags = Flags("--script-security 2 --auth-user-pass-optional --auth-user-pass-verify ./ask via-file")
    Tunnel(server, client, TLS + flags).server.wait_for_log("auth_pending_file is malformed; write three lines")
    assert clients_of(server) == {}
