"""Changing a running server: vpn reload, SIGHUP and revocation."""

import signal

import pytest

from harness import READY, Pinger, ping, pki, transfer, wait_for_ping, wait_until
from harness.operating import SERVER, client_flags, clients_of, connect, write_config
from harness.tunnel import INNER_IP

GATE = "touch waiting; read -r _ <gate"  # a script that the test lets go on
CHECK_PASSWORD = "auth-user-pass-verify /bin/true via-file"


@pytest.fixture
def listener(lab, server):
    write_config(lab, "office.conf", SERVER, "crl-verify crl.pem")
    return server.start("vpn office.conf").wait_ready()


@pytest.mark.usefixtures("listener")
def test_a_reload_under_traffic_loses_nothing_and_applies_to_newcomers(lab, server, client):
    stock = connect(client, "alice", "--reneg-sec 2", "openvpn")
    renewed = pki.issue("renewed", pki.identities()["ca"], "server")
    for name, content in renewed.files("server").items():
        lab.write(name, content, 0o600)
    lab.write("ccd/bob", "ifconfig-push 10.8.0.77 255.255.255.0\n")
    write_config(lab, "office.conf", SERVER, "client-config-dir ccd", 'push "route 10.1.0.0 255.255.0.0"')
    before = clients_of(server)["alice"]["id"]

    with Pinger(client, INNER_IP, interval=0.005) as pinger:
        for _ in range(5):
            server.run("vpn reload")
            transfer(client, server, INNER_IP, 100_000)
        other = lab.behind(server, "other", 1)
        connect(other, "bob", "--verify-x509-name renewed name")
    assert pinger.lost == 0 and stock.count_in_log(READY) == 1 and clients_of(server)["alice"]["id"] == before
    assert other.addresses("tun0") == ["10.8.0.77"] and "10.1.0.0/16" in other.run("ip route").stdout


@pytest.mark.parametrize("line, said", [
    ("psuh x", "office.conf:9"), ("cert missing.crt", "missing.crt"), ("key alice.key", "alice.key"),
    ("port 1195", "restart"), ("no-offload gro", "restart"), ("mark 7", "restart"), ("no-moderation", "restart"),
    ("status elsewhere", "restart"), ("client-config-dir ccd", "ccd/alice:1")])
def test_a_bad_reload_is_reported_and_changes_nothing(lab, server, client, listener, line, said):
    connect(client, "alice")
    lab.write("ccd/alice", "iroute nonsense")
    write_config(lab, "office.conf", SERVER, 'push "route 10.1.0.0 255.255.0.0"', line)
    result = server.run("vpn reload", check=False)
    assert result.status == 2 and said in result.stderr and said in listener.log
    assert ping(client, INNER_IP) and "10.1.0.0/16" not in client.run("ip route").stdout

    lab.write("crl.pem", pki.revocation_list("alice"))
    wait_until(lambda: not clients_of(server), "the old configuration's CRL to be watched still")


@pytest.mark.usefixtures("listener")
def test_a_reload_reaches_connected_clients(lab, server, client):
    alice = connect(client, "alice")
    bob = connect(lab.behind(server, "other", 1), "bob")
    lab.write("ccd/alice", "iroute 172.16.9.0 255.255.255.0")
    lab.write("ccd/bob", "disable")
    write_config(lab, "office.conf", SERVER, "client-config-dir ccd", 'push "route 10.1.0.0 255.255.0.0"')
    before = clients_of(server)["alice"]["id"]
    with Pinger(client, INNER_IP, interval=0.005) as pinger:
        server.run("vpn reload")
        wait_until(lambda: "10.1.0.0/16" in client.run("ip route").stdout, "the new route")
    [after] = clients_of(server).values()
    assert (after["id"], after["routes"], pinger.lost) == (before, ["172.16.9.0/24"], 0)
    assert bob.wait() == 3 and alice.running


def test_a_reload_changes_routes_nat_and_scripts_on_the_same_device(lab, server, client):
    lab.script("note", 'echo "$script_type" >>calls')
    write_config(lab, "office.conf", SERVER, "script-security 2", "up note", "route-pre-down note")
    listener = server.start("vpn office.conf").wait_ready()
    connect(client)
    write_config(lab, "office.conf", SERVER, "script-security 2", "up note", "down note", "nat", "route 10.1.0.0/16")
    with Pinger(client, INNER_IP, interval=0.005) as pinger:
        server.run("vpn reload")
    assert pinger.lost == 0
    assert "10.1.0.0/16" in server.run("ip route").stdout and "masquerade" in server.run("nft list ruleset").stdout

    write_config(lab, "office.conf", SERVER, "script-security 2", "down note")
    server.run("vpn reload")
    assert "masquerade" not in server.run("nft list ruleset").stdout
    assert listener.stop() == 0 and (lab.dir / "calls").read_text().split() == ["up", "down"]


@pytest.mark.usefixtures("listener")
def test_a_client_reloads_by_starting_afresh(lab, client):
    write_config(lab, "work.conf", client_flags())
    dialer = client.start("vpn work.conf").wait_ready()
    write_config(lab, "work.conf", client_flags(), "rout 10.1.0.0 255.255.0.0")
    assert client.run("vpn reload", check=False).status == 2 and ping(client, INNER_IP)
    write_config(lab, "work.conf", client_flags(), "route 10.1.0.0 255.255.0.0")
    client.run("vpn reload ./work.conf")
    dialer.wait_ready(2)
    assert "10.1.0.0/16" in client.run("ip route").stdout


def test_sighup_starts_afresh_with_the_new_file(lab, server, client, listener):
    dialer = connect(client)
    write_config(lab, "office.conf", SERVER.replace("10.8.0.0", "10.9.0.0"), "metrics 9176")
    listener.signal(signal.SIGHUP)
    dialer.wait_ready(2)
    wait_for_ping(client, "10.9.0.1")
    assert clients_of(server)["client"]["ipv4"] == "10.9.0.2"
    assert "only when the process is restarted" in listener.log


@pytest.mark.parametrize("how", ["cp new.pem crl.pem", "mv new.pem crl.pem"])
def test_a_changed_crl_drops_that_client_and_no_other(lab, server, client, listener, how):
    other = lab.behind(server, "other", 1)
    connect(client, "alice", program="openvpn")
    bob = connect(other, "bob")
    lab.write("new.pem", pki.revocation_list("alice"))
    with Pinger(other, INNER_IP) as pinger:
        server.run(how)
        listener.wait_for_log("alice.*revoked", timeout=5)
        assert not ping(client, INNER_IP, timeout=0.3)
    assert pinger.lost == 0 and bob.count_in_log(READY) == 1 and list(clients_of(server)) == ["bob"]


@pytest.mark.parametrize("damage", ["echo junk >crl.pem", "rm crl.pem"])
def test_a_damaged_crl_leaves_the_last_good_one_in_force(server, client, listener, damage):
    server.run(damage)
    listener.wait_for_log("warning: .*crl.pem")
    refused = client.start(f"vpn {client_flags('revoked')}")
    listener.wait_for_log("revoked")
    refused.stop()
    assert READY not in refused.log
    connect(client, "alice")


def test_a_client_heeds_a_revocation_that_comes_in_mid_handshake(lab, server, client):
    lab.script("arrive", GATE)
    server.run("mkfifo gate")
    server.start(f"vpn {SERVER} --script-security 2 --client-connect arrive").wait_ready()
    dialer = client.start(f"vpn {client_flags()} --crl-verify crl.pem")
    wait_until((lab.dir / "waiting").exists, "the server to hold the client up")
    lab.write("crl.pem", pki.revocation_list("server"))
    dialer.wait_for_log("revocations are in force")
    server.run("echo >gate")
    dialer.wait_for_log("has been revoked")
    assert READY not in dialer.log


def test_a_crl_from_another_ca_lets_nobody_back_in(server, client, listener):
    server.run("vpn reload")  # so that the list in force is no longer the one that it started with
    server.run("vpn init elsewhere --host vpn.test && cp elsewhere/crl.pem new && mv new crl.pem")
    listener.wait_for_log("last good list stays in force")
    result = server.run("vpn reload", check=False)
    assert result.status == 2 and "from none of the CAs" in result.stderr
    listener.signal(signal.SIGHUP)
    listener.wait_for_log("from none of the CAs.*carrying on with the old configuration")
    client.run(f"vpn {client_flags('revoked')} --tls-exit", check=False)
    assert "is revoked" in listener.log and clients_of(server) == {}


def test_a_reloaded_session_timeout_reaches_connected_clients(lab, server, client, listener):
    connect(client, "alice")
    write_config(lab, "office.conf", SERVER, "session-timeout 1")
    server.run("vpn reload")
    listener.wait_for_log("(session-timeout)")


def test_a_reload_may_change_the_ca_and_its_crl_together(lab, server, listener):
    server.run("vpn init elsewhere --host vpn.test")
    write_config(lab, "office.conf", SERVER, "ca elsewhere/ca.crt", "crl-verify elsewhere/crl.pem")
    server.run("vpn reload")
    assert "from none of the CAs" not in listener.log


@pytest.mark.parametrize("replacement", ["", "down new"])
@pytest.mark.parametrize("flags", [SERVER, client_flags()], ids=["server", "client"])
def test_a_restart_runs_the_old_configurations_down_script(lab, server, client, flags, replacement):
    for name in ("old", "new"):
        lab.script(name, f"echo {name} >>calls")
    if flags != SERVER:
        server.start(f"vpn {SERVER}").wait_ready()
    write_config(lab, "tunnel.conf", flags, "script-security 2", "down old")
    tunnel = client.start("vpn tunnel.conf").wait_ready()
    write_config(lab, "tunnel.conf", flags, "script-security 2", replacement)
    tunnel.signal(signal.SIGHUP)
    assert tunnel.wait_ready(2).stop() == 0
    assert (lab.dir / "calls").read_text().split() == ["old", *replacement.split()[1:]]


def test_what_comes_during_a_restart_is_refused_or_put_off_but_not_lost(lab, server, client):
    lab.script("leave", GATE)
    server.run("mkfifo gate")
    write_config(lab, "office.conf", SERVER, "script-security 2", "client-disconnect leave")
    listener = server.start("vpn office.conf").wait_ready()
    connect(client, flags="--remap-usr1 SIGTERM")
    listener.signal(signal.SIGHUP)
    wait_until((lab.dir / "waiting").exists, "the script to hold the restart up")

    write_config(lab, "office.conf", SERVER, "route 10.1.0.0/16")
    result = server.run("vpn reload", check=False)
    assert result.status == 1 and "restarting" in result.stderr
    listener.signal(signal.SIGHUP)
    server.run("vpn status && echo >gate")
    wait_until(lambda: "10.1.0.0/16" in server.run("ip route").stdout, "the newest configuration")


@pytest.mark.usefixtures("listener")
def test_a_client_survives_reloads_that_overlap(client):
    dialer = connect(client, flags="--kill-switch")
    client.run("for _ in 1 2 3; do for _ in $(seq 10); do vpn reload; done & done; wait")
    wait_for_ping(client, INNER_IP)
    assert dialer.stop() == 0


@pytest.mark.parametrize("hook", ["client-connect", "learn-address"])
def test_a_reload_reaches_a_client_whose_script_is_still_running(lab, server, client, hook):
    lab.script("hold", f"[ -e waiting ] || {{ {GATE}; }}")
    server.run("mkfifo gate && mkdir ccd")
    server.start(f"vpn {SERVER} --client-config-dir ccd --script-security 2 --{hook} hold").wait_ready()
    dialer = client.start(f"vpn {client_flags('alice')}")
    wait_until((lab.dir / "waiting").exists, "the server to hold the client up")
    server.run("echo disable >ccd/alice && vpn reload && echo >gate")
    assert dialer.wait() == 3 and not clients_of(server)


def test_a_slow_script_brings_no_withdrawn_iroute_back(lab, server, client):
    lab.script("learn", f'echo "$1 $2" >>calls; [ "$1 $2" != "add 172.16.9.0/24" ] || {{ {GATE}; }}')
    server.run("mkfifo gate && mkdir ccd")
    server.start(f"vpn {SERVER} --client-config-dir ccd --script-security 2 --learn-address learn").wait_ready()
    connect(client, "alice")
    server.run("echo iroute 172.16.9.0/24 >ccd/alice && vpn reload && rm ccd/alice && vpn reload && echo >gate")
    wait_until(lambda: "delete 172.16.9.0/24" in (lab.dir / "calls").read_text(), "the route to be unlearnt")
    assert clients_of(server)["alice"]["routes"] == []


@pytest.mark.parametrize("program", ["vpn", "openvpn"])
@pytest.mark.parametrize("before, after", [("", CHECK_PASSWORD), (CHECK_PASSWORD, "")], ids=["added", "removed"])
def test_a_reload_that_changes_the_password_check_locks_nobody_out(lab, server, client, before, after, program):
    lab.script("verified", "echo $script_type >>calls")
    lab.write("login", "al\nsesame\n", 0o600)
    common = SERVER, "script-security 2", "tls-verify verified"
    write_config(lab, "office.conf", *common, before)
    server.start("vpn office.conf").wait_ready()
    dialer = connect(client, "alice", "--auth-user-pass login --reneg-sec 1", program)
    write_config(lab, "office.conf", *common, after)
    server.run("vpn reload && : >calls")
    wait_until(lambda: (lab.dir / "calls").read_text().count("tls-verify") >= 6, "three more handshakes")
    assert dialer.count_in_log(READY) == (2 if after else 1) and ping(client, INNER_IP)


def test_a_client_that_a_reload_renames_comes_back_under_its_new_name(lab, server, client):
    lab.write("login", "al\nsesame\n", 0o600)
    lab.write("ccd/al", "")
    common = SERVER, "script-security 2", CHECK_PASSWORD
    write_config(lab, "office.conf", *common)
    server.start("vpn office.conf").wait_ready()
    dialer = connect(client, "alice", "--auth-user-pass login")
    write_config(lab, "office.conf", *common, "username-as-common-name", "client-config-dir ccd", "ccd-exclusive")
    server.run("vpn reload")
    dialer.wait_ready(2)
    assert list(clients_of(server)) == ["al"]


@pytest.mark.parametrize("script", ["", "--script-security 2 --learn-address learn"])
def test_an_iroute_that_another_client_took_comes_back_with_a_reload(lab, server, client, script):
    lab.script("learn", 'echo "$@" >>calls')
    for name in ("alice", "bob"):
        lab.write(f"ccd/{name}", "iroute 172.16.9.0/24")
    client.run("ip address add 172.16.9.1 dev lo")
    listener = server.start(f"vpn {SERVER} --client-config-dir ccd --route 172.16.9.0/24 {script}").wait_ready()
    connect(client, "alice")
    connect(lab.behind(server, "other", 1), "bob")

    def holders():
        return [name for name, each in clients_of(server).items() if each["routes"]]

    assert holders() == ["bob"] and "takes 172.16.9.0/24 from another client" in listener.log
    server.run("vpn reload")
    assert holders() == ["bob"], "the earlier session may be a dead one of the same device"
    server.run("rm ccd/bob && vpn reload")
    wait_for_ping(server, "172.16.9.1")
    assert holders() == ["alice"]
    if script:
        assert (lab.dir / "calls").read_text().splitlines()[-1] == "update 172.16.9.0/24 alice"
