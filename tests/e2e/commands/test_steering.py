"""A front end that steers the tunnel. Where `program` is a parameter, stock OpenVPN must say the same."""

import socket

import pytest

from harness import PATIENCE, READY, SERVER_IP, ping
from harness.operating import SERVER, Management, client_flags, write_config
from harness.tunnel import INNER_IP

BOTH = pytest.mark.parametrize("program", ["vpn", "openvpn"])
NEED = ">PASSWORD:Need 'Auth'"


def managed(lab, client, program, flags):
    process = client.start(f"{program} {client_flags()} --management {lab.dir}/m unix {flags}")
    return process, Management.at_path(lab.dir / "m")


def serve_passwords(lab, server, program="vpn", flags=""):
    lab.script("verify", '[ "$password" = right ]')
    return server.start(f"{program} {SERVER} --script-security 3 --auth-user-pass-verify verify via-env {flags}")


def log_in(front_end, password="right"):
    front_end.expect(NEED)
    front_end.ask("username Auth alice")
    front_end.ask(f"password Auth {password}")


@BOTH
def test_choosing_a_remote_and_reading_echoes(lab, server, client, program):
    server.start(f"vpn {SERVER} --port 1200 --push 'echo msg hello' --push 'echo token-1234'").wait_ready()
    process, front_end = managed(lab, client, program, "--remote a.test 2 tcp --remote b.test 3 udp4"
                                 " --management-query-remote --echo my own --verb 3")
    assert front_end.expect(">REMOTE:") == f">REMOTE:{SERVER_IP},1194,udp"
    assert front_end.ask("remote-entry-count") == ["3", "END"]
    assert front_end.ask("remote-entry-get 1 9") == ["1,a.test,2,tcp-client,enabled", "2,b.test,3,udp4,enabled", "END"]
    assert front_end.ask("echo all")[0].endswith(",my own")
    front_end.ask("echo on")
    assert front_end.ask("remote SKIP 2") == ["SUCCESS: remote command succeeded"]
    assert front_end.expect(">REMOTE:") == ">REMOTE:b.test,3,udp4"
    front_end.ask(f"remote MOD {SERVER_IP} 1200")
    assert front_end.expect(">ECHO:").endswith(",msg hello") and front_end.expect(">ECHO:").endswith(",token-1234")
    process.wait_ready()
    assert ping(client, INNER_IP)
    assert "msg hello" in process.log and (program != "vpn" or "token-1234" not in process.log)


@BOTH
def test_choosing_a_proxy(lab, server, client, program):
    server.start(f"vpn {SERVER} --proto tcp").wait_ready()
    lab.write("tinyproxy.conf", f"Port 8080\nListen {SERVER_IP}\nLogLevel Connect\n")
    proxy = server.start("tinyproxy -d -c tinyproxy.conf")
    server.wait_for_port(8080, "tcp")
    process, front_end = managed(lab, client, program, "--proto tcp --management-query-proxy")
    assert front_end.expect(">PROXY:") == f">PROXY:1,TCP,{SERVER_IP}"
    assert front_end.ask(f"proxy HTTP {SERVER_IP} 8080") == ["SUCCESS: proxy command succeeded"]
    process.wait_ready()
    proxy.wait_for_log(f"CONNECT {SERVER_IP}:1194")
    assert ping(client, INNER_IP)


def test_nct_withholds_a_login_that_the_proxy_had_before(lab, server, client):
    server.start(f"vpn {SERVER} --proto tcp").wait_ready()
    lab.write("tinyproxy.conf", f"Port 8080\nListen {SERVER_IP}\nBasicAuth alice secret\n")
    server.start("tinyproxy -d -c tinyproxy.conf")
    server.wait_for_port(8080, "tcp")
    process, front_end = managed(lab, client, "vpn", "--proto tcp --management-query-proxy"
                                 " --management-query-passwords")
    front_end.expect(">PROXY:")
    front_end.ask(f"proxy HTTP {SERVER_IP} 8080")
    front_end.expect("Need 'HTTP Proxy'")
    front_end.ask("username 'HTTP Proxy' alice")
    front_end.ask("password 'HTTP Proxy' secret")
    process.wait_ready()
    front_end.ask("signal SIGUSR1")
    front_end.expect(">PROXY:")
    front_end.ask(f"proxy HTTP {SERVER_IP} 8080 nct")
    process.wait_for_log("Basic sends them in clear")
    front_end.expect(">PROXY:")
    front_end.ask("proxy NONE")
    process.wait_ready(2)


@pytest.mark.parametrize("kind", ["unix", "tcp"])
def test_management_client_ends_with_its_front_end(lab, server, client, kind):
    server.start(f"vpn {SERVER}").wait_ready()
    before = client.state()
    place = f"{lab.dir}/front unix" if kind == "unix" else "127.0.0.1 7505"
    command = f"vpn {client_flags()} --management {place} --management-client --management-hold"
    refused = client.run(command, check=False)
    assert refused.status == 1 and "cannot reach the front end" in refused.stderr

    with client.open_socket(socket.AF_UNIX if kind == "unix" else socket.AF_INET, socket.SOCK_STREAM) as listener:
        listener.bind(str(lab.dir / "front") if kind == "unix" else ("127.0.0.1", 7505))
        listener.listen()
        process = client.start(command)
        front_end = Management(listener.accept()[0])
        if kind == "unix":
            refused = client.run(f"{command} --management-client-user games", check=False)
            assert refused.status == 1 and "another user listens" in refused.output
    front_end.socket.settimeout(PATIENCE)
    front_end.expect(">HOLD:")
    front_end.ask("hold release")
    process.wait_ready()
    front_end.socket.shutdown(socket.SHUT_RDWR)
    assert process.wait() == 0 and client.state() == before


@pytest.mark.parametrize("hold", ["", "--management-hold"])
def test_a_front_end_that_leaves_takes_the_tunnel_and_the_password_along(lab, server, client, hold):
    serve_passwords(lab, server, flags="--auth-gen-token").wait_ready()
    process, front_end = managed(lab, client, "vpn", "--auth-user-pass --management-query-passwords"
                                 f" --management-signal --management-forget-disconnect {hold}")
    for count in (1, 2):
        if hold:
            front_end.expect(">HOLD:")
            front_end.ask("hold release")
        assert process.count_in_log(READY) == count - 1
        log_in(front_end)
        process.wait_ready(count)
        front_end.socket.shutdown(socket.SHUT_RDWR)
        front_end = Management.at_path(lab.dir / "m")


def test_settings_take_effect_and_outlast_a_refused_reload(lab, server, client):
    serve_passwords(lab, server).wait_ready()
    process, front_end = managed(lab, client, "vpn", "--auth-user-pass --management-query-passwords")
    front_end.ask("auth-retry interact")
    log_in(front_end, "wrong")
    front_end.expect("Verification Failed")
    assert "control channel:" not in process.log
    front_end.ask("verb 4")
    log_in(front_end)
    process.wait_ready().wait_for_log("control channel:")
    (lab.dir / "ca.crt").rename(lab.dir / "away")
    assert client.run("vpn reload", check=False).status != 0
    assert front_end.ask("verb") == ["SUCCESS: verb=4"]
    assert front_end.ask("forget-passwords") == ["SUCCESS: Passwords were forgotten"]
    front_end.ask("signal SIGUSR1")
    front_end.expect(NEED)


def test_a_stock_servers_restart_asks_again_only_while_a_front_end_is_there(lab, server, client):
    serve_passwords(lab, server, "openvpn", f"--management {lab.dir}/s unix").wait_ready()
    operator = Management.at_path(lab.dir / "s")
    process, front_end = managed(lab, client, "vpn", "--auth-user-pass --management-query-passwords")
    log_in(front_end)
    process.wait_ready()
    operator.ask("client-kill 0")
    log_in(front_end)
    process.wait_ready(2)
    front_end.send("quit")
    front_end.rest()
    operator.ask("client-kill 1")
    process.wait_ready(3)


def test_a_stock_client_keeps_its_password_when_our_server_restarts(lab, server, client):
    listener = serve_passwords(lab, server).wait_ready()
    process, front_end = managed(lab, client, "openvpn", "--auth-user-pass --management-query-passwords")
    log_in(front_end)
    process.wait_ready()
    assert listener.stop() == 0
    serve_passwords(lab, server)
    process.wait_ready(2)


def test_a_servers_reload_echoes_anew_and_restores_its_verbosity(lab, server):
    write_config(lab, "office.conf", SERVER, f"management {lab.dir}/m unix", "echo first")
    server.start("vpn --config office.conf").wait_ready()
    front_end = Management.at_path(lab.dir / "m")
    front_end.ask("verb 4")
    write_config(lab, "office.conf", SERVER, f"management {lab.dir}/m unix", "echo second", "verb 2")
    server.run("vpn reload")
    assert front_end.ask("verb") == ["SUCCESS: verb=2"]
    assert [line.partition(",")[2] for line in front_end.ask("echo all")[:-1]] == ["first", "second"]
