"""The five scripts that a server runs."""

import os
import pwd
import time

import pytest

from harness import CLIENT_IP, READY, Pinger, ping, pki, transfer, wait_until
from harness.operating import SERVER, client_flags, clients_of, connect
from harness.tunnel import INNER_IP

HOOKS = ("--tls-verify record --auth-user-pass-verify record via-env --client-connect record"
         " --client-disconnect record --learn-address record --script-security 3")


@pytest.fixture
def runs(lab):
    """Gives the environment of each run of a hook that the script `record` stands in for, its arguments as $ARGS."""
    (lab.dir / "runs").mkdir()
    (lab.dir / "runs").chmod(0o777)
    lab.script("record", 'ARGS="$*" UID=$(id -u) env >runs/.$$; mv runs/.$$ "runs/$script_type-$(date +%s%N)"')
    lab.write("login", "al\nsesame\n", 0o600)

    def read(hook, count=1):
        wait_until(lambda: len(list(lab.dir.glob(f"runs/{hook}-*"))) >= count, f"{count} runs of {hook}")
        return [dict(line.split("=", 1) for line in path.read_text().splitlines())
                for path in sorted(lab.dir.glob(f"runs/{hook}-*"))]

    return read


def test_each_hook_gets_openvpns_arguments_and_variables(server, client, runs):
    server.start(f"vpn {SERVER} {HOOKS} --setenv SITE office").wait_ready()
    dialer = connect(client, "alice", "--auth-user-pass login --push-peer-info --setenv UV_DESK 7"
                     " --explicit-exit-notify", "openvpn")
    transfer(client, server, INNER_IP, 100_000)
    dialer.stop()
    alice = pki.identities()["alice"]

    verifications = runs("tls-verify", 2)
    assert [run["ARGS"] for run in verifications] == ["1 CN=ca", "0 CN=alice"]
    certificate = {"X509_0_CN": "alice", "tls_serial_0": str(alice.certificate.serial_number),
                   "tls_digest_sha256_0": alice.fingerprint().lower(), "untrusted_ip": CLIENT_IP, "SITE": "office"}
    assert certificate.items() <= verifications[1].items()

    [login] = runs("user-pass-verify")
    assert (certificate | {"username": "al", "password": "sesame", "common_name": "alice", "IV_PLAT": "linux",
                           "UV_DESK": "7"}).items() <= login.items()
    assert {"untrusted_port", "auth_control_file", "auth_failed_reason_file"} <= login.keys()

    account = {"common_name": "alice", "username": "al", "trusted_ip": CLIENT_IP, "dev": "tun0",
               "trusted_port": login["untrusted_port"], "ifconfig_pool_remote_ip": "10.8.0.2"}
    [arrival], [departure] = runs("client-connect"), runs("client-disconnect")
    for run in (arrival, departure):
        assert account.items() <= run.items() and "password" not in run
        assert abs(int(run["time_unix"]) - time.time()) < 120 and run["time_ascii"]
    assert min(int(departure["bytes_received"]), int(departure["bytes_sent"])) > 100_000
    assert 0 <= int(departure["time_duration"]) < 120
    assert [run["ARGS"] for run in runs("learn-address", 2)] == ["add 10.8.0.2 alice", "delete 10.8.0.2"]


def test_a_stop_runs_client_disconnect_for_those_still_there(lab, server, client, runs):
    listener = server.start(f"vpn {SERVER} --script-security 2 --client-disconnect record").wait_ready()
    connect(client, "alice")
    assert listener.stop() == 0
    assert len(list(lab.dir.glob("runs/client-disconnect-*"))) == 1


@pytest.mark.parametrize("hook", ["--tls-verify refuse", "--auth-user-pass-verify refuse via-file",
                                  "--client-connect refuse", "--client-connect hang --script-timeout 1"])
def test_a_hook_that_fails_or_hangs_shuts_the_client_out(lab, server, client, hook):
    lab.script("refuse", "exit 1")
    lab.script("hang", "sleep 600")
    lab.write("login", "al\nsesame\n", 0o600)
    listener = server.start(f"vpn {SERVER} --script-security 2 {hook}").wait_ready()
    dialer = client.start(f"vpn {client_flags()} --auth-user-pass login")
    listener.wait_for_log("exited with status 1|took longer")
    assert READY not in dialer.log and not clients_of(server)


def test_an_address_that_learn_address_refuses_gets_no_traffic(lab, server, client):
    lab.script("learn", '[ "$3" != alice ]')
    listener = server.start(f"vpn {SERVER} --script-security 2 --learn-address learn").wait_ready()
    dialer = client.start(f"vpn {client_flags('alice')}")
    listener.wait_for_log("learn-address")
    assert not ping(client, INNER_IP, timeout=0.5) and not ping(server, "10.8.0.2", timeout=0.2)
    dialer.stop()
    connect(client, "bob")
    assert ping(client, INNER_IP)


def test_client_connect_writes_directives_on_top_of_the_per_client_file(lab, server, client):
    lab.write("ccd/alice", 'ifconfig-push 10.8.0.60 255.255.255.0\npush "route 10.1.0.0 255.255.0.0"\n')
    lab.script("arrive", 'echo ifconfig-push 10.8.0.70 255.255.255.0 >"$1"')
    server.start(f"vpn {SERVER} --client-config-dir ccd --script-security 2 --client-connect arrive").wait_ready()
    connect(client, "alice")
    assert client.addresses("tun0") == ["10.8.0.70"] and "10.1.0.0/16" in client.run("ip route").stdout
    assert ping(client, INNER_IP)


DEFERRALS = {
    "password": ("--auth-user-pass-verify defer via-file", 'echo "$auth_control_file" >deferred; exit 2'),
    "connect": ("--client-connect defer",
                'echo 2 >"$client_connect_deferred_file"; echo "$client_connect_deferred_file" >deferred'),
}


@pytest.mark.parametrize("verdict", ["1", "0"])
@pytest.mark.parametrize("hook", DEFERRALS)
def test_a_deferred_verdict_is_waited_for(lab, server, client, hook, verdict):
    flags, script = DEFERRALS[hook]
    lab.script("defer", script)
    lab.write("login", "al\nsesame\n", 0o600)
    deferred = lab.write("deferred", "", 0o666)
    server.start(f"vpn {SERVER} --script-security 2 {flags}").wait_ready()
    dialer = client.start(f"vpn {client_flags()} --auth-user-pass login")
    path = wait_until(deferred.read_text, "the script to run").strip()
    assert not ping(server, "10.8.0.2", timeout=0.3) and READY not in dialer.log

    server.run(f"echo {verdict} >{path}")
    if verdict == "1":
        dialer.wait_ready()
    else:
        assert dialer.wait() == 3
    wait_until(lambda: not os.path.exists(path), "the file to be removed")


def test_a_slow_script_stalls_nobody_else(lab, server, client):
    lab.script("arrive", '[ "$common_name" != alice ] || { echo yes >waiting; read -r _ <gate; }')
    waiting = lab.write("waiting", "", 0o666)
    server.run("mkfifo -m 666 gate")
    server.start(f"vpn {SERVER} --script-security 2 --client-connect arrive").wait_ready()
    connect(client)
    with Pinger(client, INNER_IP) as pinger:
        slow = lab.behind(server, "slow", 1).start(f"vpn {client_flags('alice')}")
        wait_until(waiting.read_text, "the slow script to start")
        connect(lab.behind(server, "quick", 2), "bob")
    assert pinger.lost == 0 and READY not in slow.log
    server.run("echo >gate")
    slow.wait_ready()


def test_everything_keeps_working_under_user_group_and_chroot(lab, server, client, runs):
    lab.write("jail/ccd/alice", "ifconfig-push 10.8.0.60 255.255.255.0\n")
    lab.write("jail/crl.pem", pki.revocation_list("revoked"))
    (lab.dir / "jail/tmp").mkdir(0o777)
    listener = server.start(f"vpn {SERVER} --user daemon --group daemon --chroot jail --client-config-dir ccd"
                            f" --crl-verify crl.pem --status status 1 {HOOKS} --up record").wait_ready()
    daemon = pwd.getpwnam("daemon")
    fields = listener.proc_status()
    assert fields["Uid"].split() == [str(daemon.pw_uid)] * 4 and fields["Gid"].split() == [str(daemon.pw_gid)] * 4
    assert (int(fields["CapPrm"], 16), fields["NoNewPrivs"], fields["Seccomp"]) == (0, "1", "2")
    assert os.readlink(f"/proc/{listener.pid}/root") == str(lab.dir / "jail")

    connect(client, "alice", "--auth-user-pass login")
    assert ping(server, "10.8.0.60")
    assert (runs("up")[0]["UID"], runs("client-connect")[0]["UID"]) == ("0", str(daemon.pw_uid))
    wait_until(lambda: "alice" in (lab.dir / "status").read_text(), "the status file")
    server.run("vpn reload")
    lab.write("jail/crl.pem", pki.revocation_list("alice"))
    wait_until(lambda: not clients_of(server), "alice to be dropped")


def test_the_scripts_of_clients_that_have_gone_do_not_hold_up_the_next(lab, server, client):
    lab.script("check", 'echo "$common_name" >>checked; [ "$common_name" != alice ] || read -r _ <gate')
    checked = lab.write("checked", "", 0o666)
    lab.write("login", "al\nsesame\n", 0o600)
    server.run("mkfifo -m 666 gate")
    # Under this limit one script runs at a time.
    listener = server.start(f"prlimit --nproc=8 vpn {SERVER} --proto tcp --script-security 2 --script-timeout 300"
                            " --auth-user-pass-verify check via-file").wait_ready()
    flags = "--proto tcp --auth-user-pass login"
    first = client.start(f"vpn {client_flags('alice')} {flags}")
    wait_until(checked.read_text, "the first script")
    hasty = client.start(f"vpn {client_flags('bob')} {flags} --hand-window 2 --tls-exit")
    assert hasty.wait() != 0
    listener.wait_for_log("bob .*closed")
    server.run("echo >gate")
    first.wait_ready().stop()
    connect(client, "client", flags)
    assert checked.read_text().split() == ["alice", "client"]


def test_a_client_that_reconnects_faster_than_its_scripts_run_is_refused(lab, server, client):
    lab.script("arrive", "read -r _ <gate")
    server.run("mkfifo -m 666 gate")
    listener = server.start(f"vpn {SERVER} --script-security 2 --client-connect arrive").wait_ready()
    for _ in range(17):
        client.start(f"vpn {client_flags('alice')} --dev null")
    listener.wait_for_log("too many runs waiting")
    listener.kill()


def test_the_password_script_sees_the_certificates_name_at_every_rekey(server, client, runs):
    server.start(f"vpn {SERVER} {HOOKS} --username-as-common-name --reneg-sec 2").wait_ready()
    connect(client, "alice", "--auth-user-pass login", "openvpn")
    assert {run["common_name"] for run in runs("user-pass-verify", 2)} == {"alice"}
    [arrival] = runs("client-connect")
    assert arrival["common_name"] == "al" and arrival["script_context"] == "init"
    assert len(arrival["tls_digest_0"].split(":")) == 20 and abs(int(arrival["daemon_start_time"]) - time.time()) < 120
