"""Signals, exit statuses, advice and --wait."""

import signal

import pytest

from harness import CLIENT_TLS, READY, SERVER_IP, ping, wait_for_ping, wait_until
from harness.stock import CLIENT, INNER, connect, start_stock
from harness.tunnel import SECRET, Flags, Tunnel


def device_index(host):
    return host.path("/sys/class/net/tun0/ifindex").read_text()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_tells_the_server_and_restores_the_host(server, client, number):
    stock = start_stock(server, '--push "redirect-gateway def1" --push "dhcp-option DNS 10.8.0.1"')
    before = client.state()
    assert connect(client, "--explicit-exit-notify").stop(number) == 0
    assert client.state() == before and not client.pids()
    stock.wait_for_log("(?i)exit message received|remote-exit|Delayed exit")


@pytest.mark.parametrize("persist", [True, False])
def test_usr1_reconnects_and_persist_tun_keeps_the_device(server, client, persist):
    start_stock(server)
    tunnel = connect(client, "--persist-tun" if persist else "")
    first = device_index(client)
    tunnel.signal(signal.SIGUSR1)
    tunnel.wait_ready(2)
    wait_for_ping(client, INNER)
    assert (device_index(client) == first) == persist


def test_remap_usr1_makes_it_a_stop(server, client):
    start_stock(server)
    assert connect(client, "--remap-usr1 SIGTERM").stop(signal.SIGUSR1) == 0


def test_hup_reads_the_profile_again_and_survives_a_bad_one(lab, server, client):
    start_stock(server)
    profile = f"client\nremote {SERVER_IP}\n"
    lab.write("work.ovpn", profile + "kill-switch\n", 0o600)
    tunnel = client.start(f"vpn work.ovpn {CLIENT_TLS}").wait_ready()

    lab.write("work.ovpn", profile + "rout 10.1.0.0 255.255.0.0\n", 0o600)
    tunnel.signal(signal.SIGHUP)
    tunnel.wait_for_log("work.ovpn:3.*old configuration")
    assert ping(client, INNER)

    lab.write("work.ovpn", profile + "route 10.1.0.0 255.255.0.0\n", 0o600)
    tunnel.signal(signal.SIGHUP)
    tunnel.wait_ready(2)
    assert "dev tun0" in client.run("ip route get 10.1.0.1").stdout
    assert ping(client, SERVER_IP), "the kill switch is no longer wanted"
    wait_for_ping(client, INNER)


def test_a_wrong_key_gets_advice_and_the_client_keeps_trying(server, client):
    wrong = server.start("vpn --secret other-key").wait_ready()
    tunnel = client.start(f"vpn --remote {SERVER_IP} --secret key")
    tunnel.wait_for_log(f"no answer from {SERVER_IP}:1194.*address.*firewall.*different key")
    wrong.stop()
    server.start("vpn --secret key")
    tunnel.wait_ready()


@pytest.mark.parametrize("flags, words", [
    ("", r"traffic: \S+(GCM|POLY1305) \(forward-secret.*offloads: checksum, TSO.*"
         r"; \S+(GCM|POLY1305) by (OpenSSL|Intel IPsec-MB with (SSE|AVX))"),
    ("--cipher none --no-offload", r"traffic: NOT encrypted, but authenticated by HMAC-SHA1 .*offloads: none"),
    ("--cipher none --auth none", r"traffic: NOT encrypted and NOT authenticated"),
    ("--cipher DES-EDE3-CBC --auth SHA256", r"traffic: DES-EDE3-CBC with HMAC-SHA256 \(static key, no forward"
                                            r".*; DES-EDE3-CBC by OpenSSL"),
])
def test_one_line_says_what_protects_the_traffic(server, client, flags, words):
    server.start(f"vpn --secret key --ifconfig 10.8.0.1 10.8.0.2 {flags}")
    tunnel = client.start(f"vpn --remote {SERVER_IP} --secret key --ifconfig 10.8.0.2 10.8.0.1 {flags}").wait_ready()
    assert tunnel.count_in_log("traffic: ") == tunnel.count_in_log(words) == 1


@pytest.mark.parametrize("flags, complaint", [
    (f"--remote {SERVER_IP} --connect-retry-max 1", "UDP port is closed"),
    (f"--remote {SERVER_IP} 1194 tcp --connect-retry-max 2 --connect-retry 0 --kill-switch", "TCP port is closed"),
    ("--remote nowhere.test --resolv-retry 0", "cannot resolve 'nowhere.test'"),
    (f"--remote {SERVER_IP} --daemon --wait 1", "UDP port is closed"),
])
def test_an_unreachable_server_is_status_4_with_nothing_left(server, client, flags, complaint):
    before = client.state()
    result = client.run(f"{CLIENT} {flags}", check=False)
    assert result.status == 4 and complaint in result.stderr
    assert not client.pids() and client.state() == before


def test_after_wait_the_very_first_packet_gets_through(lab, server, client):
    start_stock(server)
    client.run(f"{CLIENT} --remote {SERVER_IP} --daemon --wait --log log --writepid pid")
    assert ping(client, INNER)
    assert READY in (lab.dir / "log").read_text()
    client.run("kill $(cat pid)")
    wait_until(lambda: not client.pids(), "the daemon to end")


def test_a_tunnel_that_ends_by_itself_leaves_the_kill_switch_on(server, client):
    start_stock(server)
    tunnel = client.start(f"{CLIENT} --remote {SERVER_IP} --kill-switch --inactive 1 100000").wait_ready()
    assert tunnel.wait() == 0 and "kill switch stays on" in tunnel.log
    assert not ping(client, SERVER_IP, timeout=0.1)
    client.run("vpn down")
    assert ping(client, SERVER_IP)


def test_mark_bind_dev_and_a_fixed_port_apply_to_the_tunnels_socket(server, client):
    tunnel = Tunnel(server, client, SECRET + Flags(client="--mark 42 --bind-dev eth0 --lport 4000")).up().client
    socket = client.run("ss --udp --all --numeric --extended").stdout
    assert "%eth0:4000" in socket and "fwmark:0x2a" in socket
    tunnel.signal(signal.SIGUSR1)
    tunnel.wait_ready(2)
    wait_for_ping(client, INNER)


def test_a_start_that_fails_does_not_lift_the_kill_switch_of_a_crash(server, client):
    stock = start_stock(server)
    connect(client, "--kill-switch").kill()
    stock.kill()
    assert client.run(f"{CLIENT} --remote {SERVER_IP} --kill-switch --connect-retry-max 1", check=False).status == 4
    assert not ping(client, SERVER_IP, timeout=0.1)


def test_a_script_that_cannot_run_is_refused_at_the_start(client):
    result = client.run(f"{CLIENT} --remote {SERVER_IP} --script-security 2 --down ./missing", check=False)
    assert result.status == 2 and "missing" in result.stderr


def test_a_server_that_is_revoked_meanwhile_is_left(lab, server, client):
    (lab.dir / "revoked").mkdir()
    start_stock(server)
    tunnel = connect(client, "--crl-verify revoked dir")
    serial = client.run("openssl x509 -in server.crt -noout -serial").stdout.split("=")[1]
    lab.write(f"revoked/{int(serial, 16)}", "")
    tunnel.wait_for_log("revoked", 2)
    assert tunnel.count_in_log(READY) == 1 and client.addresses("tun0") == []


@pytest.mark.parametrize("flags", ["--ping-exit 1", "--tls-exit --hand-window 1"])
def test_ping_exit_and_tls_exit_give_up_on_a_server_that_never_answers(server, client, flags):
    server.drop_incoming("udp dport 1194")
    result = client.run(f"{CLIENT} --remote {SERVER_IP} {flags}", check=False)
    assert result.status == 4 and f"as {flags.split()[0][2:]} says" in result.stderr
