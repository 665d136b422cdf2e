"""The client's scripts get OpenVPN's arguments and environment, at OpenVPN's moments."""

import signal

import pytest

from harness import CLIENT_TLS, SERVER_IP, wait_for_ping, wait_until
from harness.stock import CLIENT, INNER, connect, start_stock

HOOKS = "--script-security 2 --up record --down record --route-up record --route-pre-down record".replace(
    "record", "./record")
PUSHES = ('--server-ipv6 fd00:8::/64 --push "route 10.1.0.0 255.255.0.0 vpn_gateway 7" --push "route-ipv6 fd00:1::/48" '
          '--push "dhcp-option DNS 10.8.0.1" --push "dhcp-option DOMAIN corp.test" --push "setenv-safe SITE oslo"')
# All that the scripts in common use read, and more.
COMPARED = ("dev", "tun_mtu", "script_", "ifconfig_", "route_", "foreign_option_", "trusted_", "untrusted_", "remote_",
            "proto_", "common_name", "X509_", "tls_id", "tls_serial", "tls_digest_sha256", "signal", "OWN",
            "OPENVPN_")


class Recorder:
    """A script that notes each call, and what the host looks like during it."""

    def __init__(self, lab):
        self._lab = lab
        lab.script("record", """
            env > "$script_type.env"
            state=gone
            ip link show "$dev" > /dev/null 2>&1 && state=device
            ip route show table all | grep -q 10.1.0.0/16 && state=routes
            echo "$script_type [$*] $state" >> calls""")

    def take_calls(self):
        path = self._lab.dir / "calls"
        calls = path.read_text().splitlines()
        path.unlink()
        return calls

    def environment(self, hook):
        pairs = (line.split("=", 1) for line in (self._lab.dir / f"{hook}.env").read_text().splitlines())
        return {name: value for name, value in pairs if name.startswith(COMPARED)}


@pytest.fixture
def recorder(lab):
    return Recorder(lab)


def test_scripts_see_what_they_see_under_openvpn(server, client, recorder):
    start_stock(server, PUSHES)
    seen = {}
    for program in ("openvpn", "vpn"):
        tunnel = client.start(f"{program} --client --dev tun --nobind {CLIENT_TLS} --remote {SERVER_IP} {HOOKS} "
                              "--setenv OWN value").wait_ready()
        assert tunnel.stop() == 0
        seen[program] = recorder.take_calls(), recorder.environment("up"), recorder.environment("down")
    assert seen["vpn"][0] == seen["openvpn"][0]
    for ours, theirs in zip(seen["vpn"][1:], seen["openvpn"][1:]):
        theirs.pop("route_ipv6_metric_1", None)  # a placeholder where none was given
        assert theirs.items() - ours.items() == set()
        assert "foreign_option_2" in ours


def test_up_restart_and_down_pre(server, client, recorder):
    start_stock(server, PUSHES)
    tunnel = connect(client, f"{HOOKS} --persist-tun --up-restart --down-pre")
    recorder.take_calls()
    tunnel.signal(signal.SIGUSR1)
    tunnel.wait_ready(2)
    arguments = "tun0 1500 0 10.8.0.2 255.255.255.0"
    assert recorder.take_calls() == [f"down [{arguments} restart] routes", f"up [{arguments} restart] routes"]
    tunnel.stop()
    assert recorder.take_calls()[-1] == f"down [{arguments} init] routes"


def test_changed_options_give_scripts_a_fresh_device(server, client, recorder):
    stock = start_stock(server, "--proto tcp")
    tunnel = connect(client, f"--proto tcp --connect-retry 0 {HOOKS}")
    recorder.take_calls()
    stock.kill()
    start_stock(server, "--proto tcp", network="10.9.0.0")
    tunnel.wait_ready(2)
    assert recorder.take_calls()[1:3] == ["down [tun0 1500 0 10.8.0.2 255.255.255.0 init] gone",
                                          "up [tun0 1500 0 10.9.0.2 255.255.255.0 init] device"]


def test_down_runs_after_a_kill(lab, server, client, recorder):
    start_stock(server)
    connect(client, HOOKS).kill()
    wait_until(lambda: not client.pids(), "the helper to end")
    assert [call.split()[0] for call in recorder.take_calls()] == ["up", "route-up", "route-pre-down", "down"]


def test_a_failing_up_script_ends_the_tunnel_and_restores_the_host(server, client):
    start_stock(server, PUSHES)
    before = client.state()
    result = client.run(f"{CLIENT} --remote {SERVER_IP} --script-security 2 --up /bin/false", check=False)
    assert result.status == 1 and "up script exited with status 1" in result.output
    assert client.state() == before


def test_noexec_leaves_addresses_and_routes_to_the_script(server, client, recorder):
    start_stock(server, PUSHES)
    client.start(f"{CLIENT} --remote {SERVER_IP} {HOOKS} --ifconfig-noexec --route-noexec").wait_ready()
    assert client.addresses("tun0") == []
    assert recorder.take_calls()[-1] == "route-up [] device"
    assert recorder.environment("up")["route_network_1"] == "10.1.0.0"


@pytest.mark.parametrize("body, ours", [("true", True), ('echo "$foreign_option_1"', False)])
def test_dns_is_left_only_to_a_script_that_deals_with_it(lab, server, client, body, ours):
    start_stock(server, PUSHES)
    lab.script("up", body)
    connect(client, "--script-security 2 --up ./up")
    assert (INNER in client.path("/etc/resolv.conf").read_text()) == ours


def test_tls_verify_and_ipchange(lab, server, client, recorder):
    start_stock(server)
    lab.script("refuse", '[ "$1" != 0 ]')
    result = client.run(f"{CLIENT} --remote {SERVER_IP} --script-security 2 --tls-verify ./refuse --tls-exit", False)
    assert result.status == 3 and "tls-verify" in result.output
    connect(client, "--script-security 2 --tls-verify ./record --ipchange ./record")
    wait_until(lambda: "ipchange" in (lab.dir / "calls").read_text(), "ipchange to run")
    calls = recorder.take_calls()
    assert [call[:14] for call in calls[:2]] == ["tls-verify [1 ", "tls-verify [0 "]
    assert calls[2:] == [f"ipchange [{SERVER_IP} 1194] device"]


def test_routes_may_be_delayed_named_and_kept_out_of_the_tunnel(server, client):
    start_stock(server)
    client.run(f"ip route add default via {SERVER_IP}")
    client.path("/etc/hosts").write_text("203.0.113.7 intranet.test\n")
    tunnel = client.start(f"{CLIENT} --remote {SERVER_IP} --route-delay 1 --route intranet.test --route 10.1.0.0 "
                          "255.255.0.0 --route 10.1.2.0 255.255.255.0 net_gateway").wait_ready()
    for address, device in (("203.0.113.7", "tun0"), ("10.1.1.1", "tun0"), ("10.1.2.1", "eth0")):
        assert f"dev {device}" in client.run(f"ip route get {address}").stdout
    wait_for_ping(client, INNER)
    assert tunnel.stop() == 0


def test_up_delay_keeps_the_device_closed_until_the_peer_answers(server, client):
    flags = "--secret key --cipher AES-256-CBC --ping 1"
    tunnel = client.start(f"vpn {flags} --remote {SERVER_IP} --up-delay")
    tunnel.wait_for_log("port is closed")
    assert "tun0" not in client.run("ip link").stdout
    server.start(f"vpn {flags}")
    wait_for_ping(client, INNER)
