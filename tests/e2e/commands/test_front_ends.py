"""The command lines and conversations of systemd, NetworkManager and desktop clients."""

import base64
import socket

import pytest

from harness import PATIENCE, READY, SERVER_IP, ping, wait_for_ping
from harness.operating import SERVER, Management, client_flags, connect, tunnels, write_config
from harness.tunnel import INNER_IP

CLIENT_CAPABILITIES = "+ipc_lock,+net_admin,+net_raw,+setgid,+setuid,+setpcap,+sys_chroot,+dac_override"
SERVER_CAPABILITIES = f"{CLIENT_CAPABILITIES},+net_bind_service,+audit_write"
OWN_ACCOUNT = ("user games", "group games")  # LimitNPROC counts all that a user runs, and other tests run as nobody


def start_unit(lab, host, capabilities, arguments, limit="prlimit --nproc=10"):
    """Runs it as Debian's units do, and returns once it has told systemd that it is ready."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(path := str(lab.dir / f"notify-{host.name}"))
        systemd.settimeout(PATIENCE)
        process = host.start(f"setpriv --bounding-set=-all,{capabilities} {limit} vpn {arguments}",
                             env={"NOTIFY_SOCKET": path})
        while systemd.recv(4096) != b"READY=1":
            pass
    return process


def test_debians_client_and_server_units(lab, server, client):
    write_config(lab, "work.conf", client_flags(), *OWN_ACCOUNT)
    write_config(lab, "office.conf", SERVER, *OWN_ACCOUNT)
    dialer = start_unit(lab, client, CLIENT_CAPABILITIES, "--suppress-timestamps --nobind --config work.conf")
    server.run("mkdir /run/openvpn-server")
    listener = start_unit(lab, server, SERVER_CAPABILITIES, "--status /run/openvpn-server/status-office.log"
                          " --status-version 2 --suppress-timestamps --config office.conf")
    assert server.path("/run/openvpn-server/status-office.log").read_text().startswith("TITLE,")
    wait_for_ping(client, INNER_IP)
    for process in (dialer, listener):
        process.wait_for_log(f"\n{READY}\n")
        assert int(process.proc_status()["Threads"]) + len(process.children()) < 10
        assert process.stop() == 0


def test_debians_legacy_unit_does_not_fork(lab, server, client):
    write_config(lab, "office.conf", SERVER)
    server.run("mkdir -p /run/openvpn /etc/openvpn && cp office.conf ca.crt server.{crt,key} /etc/openvpn")
    process = start_unit(lab, server, SERVER_CAPABILITIES,
                         "--daemon ovpn-office --status /run/openvpn/office.status 10 --cd /etc/openvpn"
                         " --config /etc/openvpn/office.conf --writepid /run/openvpn/office.pid", limit="")
    assert server.path("/run/openvpn/office.pid").read_text() == f"{process.pid}\n"
    assert server.path("/run/openvpn/office.status").read_text().startswith("OpenVPN CLIENT LIST")
    connect(client, program="openvpn")
    assert ping(client, INNER_IP) and process.stop() == 0


def test_a_task_limit_that_is_too_low_is_explained(server):
    result = server.run(f"prlimit --nproc=1 vpn {SERVER}", check=False)
    assert result.status == 1 and "LimitNPROC" in result.stderr


def test_wait_forks_even_in_a_script_that_systemd_runs(lab, server):
    server.run("vpn --secret key --daemon --wait", env={"NOTIFY_SOCKET": str(lab.dir / "the-scripts-own")})
    assert tunnels(server)[0]["state"] == "connected"


@pytest.fixture
def password_server(lab, server):
    """Stock OpenVPN. It takes the passwords in the file `accepted`, and gives the reason in the file `reason`."""
    lab.write("accepted", 'right "one"\n')
    lab.write("reason", "")
    lab.script("verify", 'grep -qxF "$password" accepted || { cat reason >"$auth_failed_reason_file"; exit 1; }')
    server.start(f"openvpn {SERVER} --script-security 3 --auth-user-pass-verify verify via-env"
                 " --push 'route 10.9.0.0 255.255.0.0' --push 'dhcp-option DNS 10.8.0.1'").wait_ready()


def log_in(front_end, password):
    question = front_end.expect(">PASSWORD:Need 'Auth' username/password")
    assert front_end.ask('username "Auth" "alice"')[0].startswith("SUCCESS")
    assert front_end.ask(f'password "Auth" "{password}"')[0].startswith("SUCCESS")
    return question


@pytest.mark.usefixtures("password_server")
def test_networkmanager(lab, client):
    lab.script("helper", 'echo "$@" >>helper-ran; env >helper-environment; chmod a+w helper-*')
    (lab.dir / "jail/tmp").mkdir(parents=True)
    client.run("openssl ec -in client.key -aes256 -passout pass:sesame -out locked.key")
    before = client.state()
    process = client.start(
        f"vpn {client_flags()} --key locked.key --auth-user-pass --nobind --auth-nocache --syslog nm-openvpn"
        f" --script-security 2 --up '{lab.dir}/helper --debug 0 77 --bus-name name --tun --' --up-restart"
        " --persist-key --persist-tun --route-noexec --ifconfig-noexec"
        f" --management {lab.dir}/nm unix --management-client-user root --management-client-group root"
        f" --management-query-passwords --auth-retry interact --user nobody --group nogroup --chroot {lab.dir}/jail")
    manager = Management.at_path(lab.dir / "nm")
    manager.ask("state on")
    manager.expect(">PASSWORD:Need 'Private Key' password")
    manager.ask('password "Private Key" "sesame"')
    log_in(manager, "wrong")
    manager.expect(">PASSWORD:Verification Failed: 'Auth'")
    log_in(manager, r'right \"one\"')
    manager.expect(",CONNECTED,SUCCESS,")

    assert (lab.dir / "helper-ran").read_text() == (
        "--debug 0 77 --bus-name name --tun -- tun0 1500 0 10.8.0.2 255.255.255.0 init\n")
    variables = set((lab.dir / "helper-environment").read_text().splitlines())
    assert {f"trusted_ip={SERVER_IP}", "route_network_1=10.9.0.0", "route_vpn_gateway=10.8.0.1",
            "foreign_option_1=dhcp-option DNS 10.8.0.1"} <= variables
    assert client.addresses("tun0") == [] and client.state()["dns"] == before["dns"]
    client.run("ip address add 10.8.0.2/24 dev tun0 && ip link set tun0 up")
    assert ping(client, INNER_IP)
    assert process.stop() == 0 and not (lab.dir / "nm").exists()


@pytest.mark.usefixtures("password_server")
def test_a_desktop_client_holds_answers_a_dynamic_challenge_restarts_and_stops(lab, client):
    challenge = "CRV1:R,E:ticket:YWxpY2U=:Code please"
    lab.write("reason", challenge)
    lab.write("accepted", "CRV1::ticket::123456\n")
    client.run(f"vpn {client_flags()} --auth-user-pass --auth-retry interact --daemon --management 127.0.0.1 7505"
               " --management-hold --management-query-passwords")
    desktop = Management.at_port(client, 7505)
    desktop.expect(">HOLD:")
    assert tunnels(client)[0]["state"] == "starting"
    for command in ("state on", "log on", "bytecount 1", "hold release"):
        assert desktop.ask(command)[0].startswith("SUCCESS")
    log_in(desktop, "first factor")
    assert desktop.expect("Verification Failed") == f">PASSWORD:Verification Failed: 'Auth' ['{challenge}']"
    log_in(desktop, "CRV1::ticket::123456")
    assert desktop.expect(",CONNECTED,").split(",")[2:6] == ["SUCCESS", "10.8.0.2", SERVER_IP, "1194"]
    desktop.expect(">BYTECOUNT:")
    history = "\n".join(desktop.ask("log all"))
    assert READY in history and "123456" not in history and "first factor" not in history

    desktop.ask("signal SIGHUP")
    desktop.expect(">HOLD:")
    desktop.ask("signal SIGTERM")
    desktop.expect(",EXITING,")
    desktop.rest()


@pytest.mark.usefixtures("password_server")
def test_a_static_challenge_goes_to_the_front_end(lab, client):
    answer = f"SCRV1:{base64.b64encode(b'secret').decode()}:{base64.b64encode(b'1234').decode()}"
    lab.write("accepted", f"{answer}\n")
    process = client.start(f"vpn {client_flags()} --auth-user-pass --static-challenge 'Your PIN' 1"
                           " --management 127.0.0.1 7505 --management-query-passwords")
    assert log_in(Management.at_port(client, 7505), answer).endswith(" SC:1,Your PIN")
    process.wait_ready()
