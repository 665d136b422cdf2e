"""OpenVPN's plugins run as they are: Debian's, and a probe in each version of the interface."""

import signal

import pytest

from harness import SERVER_IP, Pinger, client_tls, wait_for_ping, wait_until
from harness.operating import clients_of, write_config
from harness.tunnel import INNER_IP, TLS, Flags, Tunnel

NOBODY = "--user nobody --group nogroup"
LOGS_IN = "--auth-user-pass login"


def events(lab):
    return [line.rstrip() for line in (lab.dir / "events").read_text().splitlines()]


def plugin_processes(host):
    return [pid for pid in host.pids() if open(f"/proc/{pid}/comm").read() == "vpn-plugin\n"]


@pytest.mark.parametrize("flags", ["", "--setenv deferred_auth_pam 1"], ids=["at-once", "deferred"])
def test_pam_checks_passwords_as_root(lab, server, admitted, flags):
    lab.script("check", """[ "$PAM_USER $(tr -d '\\0') $(id -u)" = "alice right 0" ]""")
    server.path("/etc/pam.d/office").write_text(f"auth required pam_exec.so expose_authtok {lab.dir}/check\n"
                                                "account required pam_permit.so\n")
    gateway = server.start(f"vpn {TLS.server} {NOBODY} {flags} --plugin openvpn-plugin-auth-pam.so office").wait_ready()
    assert admitted("alice", "right")
    assert not admitted("alice", "wrong")
    gateway.wait_for_log("user 'alice' is refused: .*openvpn-plugin-auth-pam.so refused")
    assert "wrong" not in gateway.log
    assert gateway.stop() == 0
    assert server.pids() == []


def test_ldap_checks_passwords_and_groups(lab, server, admitted):
    (lab.dir / "directory").mkdir()
    lab.write("slapd.conf", """\
        include /etc/ldap/schema/core.schema
        include /etc/ldap/schema/cosine.schema
        moduleload back_mdb
        database mdb
        suffix dc=example
        directory directory
        """)
    people = [f"dn: uid={name},dc=example\nobjectClass: account\nobjectClass: simpleSecurityObject\nuserPassword: right"
              for name in ("alice", "bob")]
    server.run("slapadd -f slapd.conf", stdin="\n\n".join([
        "dn: dc=example\nobjectClass: domain", *people,
        "dn: cn=vpn,dc=example\nobjectClass: groupOfNames\nmember: uid=alice,dc=example\n"]))
    server.wait_for_port(389, "tcp", server.start("slapd -d 0 -f slapd.conf -h ldap://127.0.0.1"))
    lab.write("ldap.conf", """\
        <LDAP>
            URL ldap://127.0.0.1
            Timeout 15
        </LDAP>
        <Authorization>
            BaseDN "dc=example"
            SearchFilter "(uid=%u)"
            RequireGroup true
            <Group>
                BaseDN "dc=example"
                SearchFilter "(cn=vpn)"
                MemberAttribute member
            </Group>
        </Authorization>
        """, 0o600)
    server.start(f"vpn {TLS.server} {NOBODY} --plugin openvpn-auth-ldap.so ldap.conf").wait_ready()
    assert admitted("alice", "right")
    assert not admitted("alice", "wrong")
    assert not admitted("bob", "right")
    assert not admitted("*", "right")


@pytest.mark.parametrize("end", [signal.SIGTERM, signal.SIGKILL], ids=["stop", "crash"])
def test_down_root_runs_its_command_as_root(lab, server, client, end):
    script = lab.script("down", 'echo "$(id -u) $dev" >was-down')
    tunnel = Tunnel(server, client, TLS + Flags("", f"{NOBODY} --plugin openvpn-plugin-down-root.so {script}")).up()
    tunnel.client.stop(end)
    wait_until(lambda: client.pids() == [], "the plugin to end")
    assert (lab.dir / "was-down").read_text() == "0 tun0\n"


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_server_calls_each_hook_in_order_and_with_the_right_user(lab, server, client, probe, version):
    lab.write("login", "alice\nright\n", 0o600)
    plugin = probe("0 1 2 4 5 6 7 8 10 12" + (" 9" if version > 1 else ""), """
        5) [ "$username $password" = "alice right" ] ;;
        6) echo 'push "route 10.1.0.0 255.255.0.0"' >"$4" ;;""", version)
    flags = Flags(f"{NOBODY} {plugin} --setenv directive 'ifconfig-push 10.8.0.9 255.255.255.0'",
                  f"{LOGS_IN} --explicit-exit-notify")
    tunnel = Tunnel(server, client, TLS + flags).up()
    assert "dev tun0" in client.run("ip route get 10.1.0.1").stdout
    assert client.addresses("tun0") == ["10.8.0.9" if version > 1 else "10.8.0.2"]
    tunnel.client.stop()
    wait_until(lambda: any("delete" in event for event in events(lab)), "the client to be gone")
    assert tunnel.server.stop() == 0
    if version == 3:
        assert "plugin probe: 2.6 aGVsbG8= hell -1 5" in tunnel.server.log

    own, its = (1, 2) if version > 1 else (0, 0)
    root, leaf = ("1/CN=ca", "0/CN=client") if version == 3 else "--"
    seen = [event.split(" /")[0] for event in events(lab)]
    seen.remove(f"8 nobody {own} - delete")  # in no order with the disconnect
    assert seen == [event for event in [
        "open root 0 -", f"0 root {own} - tun0", f"2 root {own} -",
        f"4 nobody {its} {root} 1", f"4 nobody {its} {leaf} 0", f"5 nobody {its} -", f"10 nobody {its} -",
        f"6 nobody {its} -", f"9 nobody {its} -", f"8 nobody {its} - add", f"7 nobody {its} -", "forget nobody 2 -",
        f"12 nobody {own} - tun0", f"1 nobody {own} - tun0", "forget nobody 1 -", "close nobody 0 -",
    ] if version > 1 or not event.startswith(("9", "forget"))]


@pytest.mark.parametrize("event", [4, 10])
def test_a_clients_plugin_can_refuse_the_server(lab, server, client, probe, event):
    plugin = probe("3 4 10", f"{event}) [ -e trusted ] ;;")
    tunnel = Tunnel(server, client, TLS + Flags("", plugin))
    tunnel.client.wait_for_log("the plugin probe.so refused")
    assert not client.addresses("tun0")
    lab.write("trusted", "")
    tunnel.up()
    wait_until(lambda: f"3 root 1 - {SERVER_IP}" in events(lab), "ipchange")


@pytest.mark.parametrize("event", [4, 5, 10, 6, 9])
def test_each_hook_can_refuse_a_client(server, probe, admitted, event):
    server.start(f"vpn {TLS.server} {probe('4 5 6 9 10', f'{event}) exit 1 ;;')}").wait_ready()
    assert not admitted("alice", "right")


@pytest.mark.parametrize("status, report", [(70, "was killed by signal 6"), (71, "took longer than 1 s")],
                         ids=["crash", "hang"])
def test_a_plugin_that_fails_refuses_that_login_and_stalls_nobody(lab, server, client, probe, admitted, status, report):
    plugin = probe("5", f'5) [ "$username" != mallory ] || exit {status} ;;')
    lab.write("login", "bob\nright\n", 0o600)
    other = lab.behind(server, "other", 1)
    tunnel = Tunnel(server, other, TLS + Flags(f"{NOBODY} {plugin} --script-timeout 1", LOGS_IN))
    tunnel.client.wait_ready()
    with Pinger(other, INNER_IP) as pinger:
        assert not admitted("mallory", "x")
        tunnel.server.wait_for_log(f"probe.so {report}; it will be started again")
        assert admitted("alice", "right")
    assert pinger.lost == 0
    assert [event for event in events(lab) if event.startswith("open")] == ["open root 0 -"] * 2
    assert events(lab)[-1].startswith("5 nobody")
    [pid] = plugin_processes(server)
    assert "CapEff:\t0000000000001000" in open(f"/proc/{pid}/status").read()  # CAP_NET_ADMIN, as under OpenVPN


def test_a_deferred_verdict_can_ask_a_question(lab, server, client, probe):
    plugin = probe("5 15", r"""
        5) printf '30\ncrtext\nCR_TEXT:E,R:Code?\n' >"$auth_pending_file"; exit 2 ;;
        15) [ "$crresponse" = NDI= ] && echo 1 >"$auth_control_file" || echo 0 >"$auth_control_file" ;;""")
    lab.write("login", "alice\nright\n", 0o600)
    flags = TLS + Flags(f"{NOBODY} {plugin}", f"{LOGS_IN} --management m unix --verb 3 --setenv IV_SSO crtext")
    tunnel = Tunnel(server, client, flags, ("vpn", "openvpn"))
    for answer, outcome in ("NDE=", "AUTH_FAILED"), ("NDI=", "Initialization Sequence Completed"):
        tunnel.client.wait_for_log("CR_TEXT:E,R:Code")
        assert clients_of(server) == {}
        client.run(f"echo cr-response {answer} | socat - unix-connect:m")
        tunnel.client.wait_for_log(outcome)
        tunnel.client.stop()
        tunnel.client = tunnel.start_client(client)


@pytest.mark.parametrize("events_taken, cases", [
    ("6", """6) (sleep 0.3; echo "$directive" >"$4"; echo 1 >"$client_connect_deferred_file") & exit 2 ;;"""),
    ("6 13", """6) exit 2 ;; 13) [ -e asked ] && echo "$directive" >"$4" || { touch asked; exit 2; } ;;"""),
    ("9 14", "9) exit 2 ;; 14) [ -e asked ] || { touch asked; exit 2; } ;;"),
], ids=["by-file", "asked-again", "version-2"])
def test_client_connect_can_be_deferred(server, client, probe, events_taken, cases):
    flags = Flags(f"{probe(events_taken, cases)} --setenv directive 'ifconfig-push 10.8.0.9 255.255.255.0'")
    Tunnel(server, client, TLS + flags).up()
    assert client.addresses("tun0") == ["10.8.0.9"]


def test_a_reload_keeps_a_plugin_and_sighup_opens_the_new_ones(lab, server, client, probe):
    write_config(lab, "server.conf", TLS.server)
    gateway = server.start("vpn server.conf").wait_ready()
    write_config(lab, "server.conf", f"{TLS.server} {probe('4', '4) [ $common_name = alice ] ;;')}")
    assert "plugin cannot change while the server runs" in server.run("vpn reload", check=False).output
    gateway.signal(signal.SIGHUP)
    gateway.wait_ready(2)
    server.run("vpn reload")
    assert client.start(f"vpn --remote {SERVER_IP} {TLS.client}").wait() == 3
    client.start(f"vpn --remote {SERVER_IP} {TLS.client} {client_tls('alice')}")
    wait_for_ping(client, INNER_IP)
    write_config(lab, "server.conf", TLS.server)
    gateway.signal(signal.SIGHUP)
    gateway.wait_ready(3)
    assert [event for event in events(lab) if event[0] in "oc"] == ["open root 0 -", "close root 0 -"]


@pytest.mark.parametrize("arguments, flags, message", [
    (None, "--plugin missing.so", "'missing.so' is not among OpenVPN's installed plugins"),
    (None, "--plugin ./missing.so", "cannot find"),
    (None, "--plugin ./ca.crt", "cannot be loaded"),
    (None, "--plugin $(echo /usr/lib/*/libc.so.6)", "is not an OpenVPN plugin"),
    (("5", "open) exit 1 ;;"), "", "fails to open"),
    (("5", "open) exit 70 ;;"), "", "was killed by signal 6"),
    (("5", "open) exit 71 ;;"), "--script-timeout 1", "took longer than 1 s"),
    (("5", "", 4), "", "needs version 4"),
    (("5 11",), "", "packet filter"),
    (("6",), "--verify-client-cert none", "no plugin checks passwords"),
], ids=["unknown", "missing", "no-library", "no-plugin", "fails", "crashes", "hangs", "too-new", "filter", "no-check"])
def test_a_server_does_not_start_without_its_plugin(server, probe, arguments, flags, message):
    result = server.run(f"vpn {TLS.server} {flags} {probe(*arguments) if arguments else ''}", check=False)
    assert result.status == 2 and message in result.output
    assert server.pids() == []
