"""Addresses, per-client files, limits and address translation."""

import signal

import pytest

from harness import READY, ping, transfer, wait_for_ping, wait_until
from harness.operating import SERVER, client_flags, clients_of, connect
from harness.tunnel import INNER_IP


def test_per_client_files_set_addresses_and_pushes(lab, server, client):
    lab.write("ccd/alice", """
        ifconfig-push 10.8.0.2 255.255.255.0
        ifconfig-ipv6-push fd00:8::77/64
        push-remove "route 10.1."
        push "route 10.3.0.0 255.255.0.0"
        """)
    lab.write("ccd/DEFAULT", 'push "route 10.4.0.0 255.255.0.0"\n')
    server.start(f"vpn {SERVER} --server-ipv6 fd00:8::/64 --client-config-dir ccd"
                 " --push 'route 10.1.0.0 255.255.0.0' --push 'route 10.2.0.0 255.255.0.0'").wait_ready()
    other = lab.behind(server, "other", 1)
    connect(client, "alice", program="openvpn")
    connect(other, "bob")

    def pushed(host):
        return {number for number in (1, 2, 3, 4) if f"10.{number}.0.0/16" in host.run("ip route").stdout}

    assert (pushed(client), pushed(other)) == ({2, 3}, {1, 2, 4})
    assert client.addresses("tun0") == ["10.8.0.2", "fd00:8::77"]
    assert other.addresses("tun0")[0] == "10.8.0.3", "the pool must pass over an address that is in use"
    wait_for_ping(server, "fd00:8::77")


@pytest.mark.parametrize("content, flags, reason", [
    ("disable", "", "disable"), (None, "--ccd-exclusive", "ccd-exclusive"), ("ifconfig-push x y", "", "ccd/alice:1"),
    ("ifconfig-push 10.8.0.1 255.255.255.0", "", "the server's own")])
def test_a_per_client_file_shuts_a_client_out(lab, server, client, content, flags, reason):
    lab.write("ccd/bob", "")
    if content:
        lab.write("ccd/alice", content)
    listener = server.start(f"vpn {SERVER} --client-config-dir ccd {flags}").wait_ready()
    alice = client.start(f"vpn {client_flags('alice')}")
    if "ifconfig-push" in (content or ""):
        alice.wait_for_log("a fault of its own")
    else:
        assert alice.wait() == 3
    assert reason in listener.log and not client.addresses("tun0")
    connect(client, "bob")


def test_a_name_cannot_reach_a_file_outside_the_per_client_folder(lab, server, client):
    lab.write("ccd/bob", "")
    lab.write("outside", "")
    lab.write("login", "../outside\nx\n", 0o600)
    server.start(f"vpn {SERVER} --client-config-dir ccd --ccd-exclusive --username-as-common-name"
                 " --script-security 2 --auth-user-pass-verify /bin/true via-file").wait_ready()
    assert client.run(f"vpn {client_flags()} --auth-user-pass login", check=False).status == 3
    lab.write("login", "bob\nx\n", 0o600)
    connect(client, flags="--auth-user-pass login")
    assert list(clients_of(server)) == ["bob"]


def test_an_address_returns_to_the_pool_when_its_client_leaves(server, client):
    server.start(f"vpn {SERVER.replace('255.255.255.0', '255.255.255.0 nopool')}"
                 " --ifconfig-pool 10.8.0.50 10.8.0.51 255.255.255.0").wait_ready()
    for name in ("alice", "bob", "client"):
        process = connect(client, name, "--explicit-exit-notify")
        assert client.addresses("tun0")[0] in ("10.8.0.50", "10.8.0.51")
        process.stop()
        wait_until(lambda: not clients_of(server), "the client to be gone")


def test_two_subnets_join_gateway_to_gateway(lab, server, client):
    head_office, branch = lab.behind(server, "head", 1), lab.behind(client, "branch", 2)
    lab.write("ccd/alice", "iroute 172.16.2.0 255.255.255.0\niroute-ipv6 fd00:16:2::/64\n")
    server.start(f"vpn {SERVER} --server-ipv6 fd00:8::/64 --client-config-dir ccd"
                 " --route 172.16.2.0 255.255.255.0 --route-ipv6 fd00:16:2::/64"
                 " --push 'route 172.16.1.0 255.255.255.0' --push 'route-ipv6 fd00:16:1::/64'").wait_ready()
    connect(client, "alice", program="openvpn")
    assert transfer(branch, head_office, "172.16.1.2", 200_000) == "172.16.2.2"
    assert transfer(head_office, branch, "fd00:16:2::2", 200_000) == "fd00:16:1::2"
    assert set(clients_of(server)["alice"]["routes"]) == {"172.16.2.0/24", "fd00:16:2::/64"}


@pytest.mark.parametrize("pushed", [False, True])
def test_client_nat_joins_two_subnets_that_have_the_same_addresses(lab, server, client, pushed):
    head_office, branch = lab.behind(server, "head", 1), lab.behind(client, "branch", 1)
    rules = ["client-nat snat 172.16.1.0 255.255.255.0 10.20.0.0", "client-nat dnat 10.10.0.0 255.255.255.0 172.16.1.0"]
    lab.write("ccd/alice", "iroute 10.20.0.0 255.255.255.0\n")
    server.start(f"vpn {SERVER} --client-config-dir ccd --route 10.20.0.0 255.255.255.0 "
                 + " ".join(f"--push '{rule}'" for rule in rules if pushed)).wait_ready()
    connect(client, "alice", "--route 10.10.0.0 255.255.255.0 " + " ".join(f"--{rule}" for rule in rules if not pushed))
    server.disable_offloads("eth1")
    client.disable_offloads("eth1")

    assert ping(branch, "10.10.0.2", 3000) and ping(head_office, "10.20.0.2")
    listener = head_office.start("socat -d -d TCP4-LISTEN:5000 EXEC:cat")
    head_office.wait_for_port(5000, "tcp")
    text = "0123456789" * 30_000
    assert branch.run("socat -t 30 - TCP:10.10.0.2:5000", stdin=text).stdout == text
    assert "10.20.0.2" in listener.log


def test_connect_freq_holds_newcomers_off(lab, server, client):
    listener = server.start(f"vpn {SERVER} --connect-freq 1 3600").wait_ready()
    connect(client, "alice")
    late = lab.behind(server, "other", 1).start(f"vpn {client_flags('bob')}")
    listener.wait_for_log("connect-freq")
    assert READY not in late.log and list(clients_of(server)) == ["alice"] and ping(client, INNER_IP)


@pytest.mark.parametrize("program", ["vpn", "openvpn"])
def test_a_clean_stop_tells_clients_to_reconnect(server, client, program):
    """The client is idle and has no keepalive, so nothing else would make it notice."""
    listener = server.start(f"vpn {SERVER}").wait_ready()
    dialer = connect(client, flags="--ping-restart 0 --connect-retry 1", program=program)
    assert listener.stop(signal.SIGTERM) == 0
    server.start(f"vpn {SERVER}")
    dialer.wait_ready(2)
    wait_for_ping(client, INNER_IP)


def test_a_fixed_address_is_taken_back_from_the_client_that_borrowed_it(lab, server, client):
    lab.write("ccd/bob", "ifconfig-push 10.8.0.2 255.255.255.0")
    listener = server.start(f"vpn {SERVER} --client-config-dir ccd --ifconfig-pool-persist pool").wait_ready()
    connect(client, "alice")
    assert client.addresses("tun0") == ["10.8.0.2"]
    other = lab.behind(server, "other", 1)
    connect(other, "bob")
    wait_until(lambda: client.addresses("tun0") == ["10.8.0.3"], "alice to move")
    wait_for_ping(client, INNER_IP)
    assert ping(other, INNER_IP) and "10.8.0.2 is fixed for bob" in listener.log


def test_two_clients_with_one_fixed_address_are_named_in_the_log(lab, server, client):
    lab.write("ccd/DEFAULT", "ifconfig-push 10.8.0.9 255.255.255.0")
    listener = server.start(f"vpn {SERVER} --client-config-dir ccd").wait_ready()
    connect(client, "alice")
    connect(lab.behind(server, "other", 1), "bob")
    assert "loses its traffic to bob" in listener.log and clients_of(server).keys() == {"alice", "bob"}


def test_a_tap_servers_status_file_lists_the_stations(lab, server, client):
    server.start(f"vpn {SERVER} --dev tap --status status 1 --status-version 2").wait_ready()
    connect(client, "alice", "--dev tap --lladdr 02:00:00:00:00:0a")
    wait_for_ping(client, "10.8.0.1")
    wait_until(lambda: "ROUTING_TABLE,02:00:00:00:00:0a@0,alice," in (lab.dir / "status").read_text(), "the row")


@pytest.mark.parametrize("flags, root", [("", "."), ("--chroot jail", "jail")])
def test_a_per_client_file_includes_others_and_gives_an_alias(lab, server, client, flags, root):
    lab.write(f"{root}/ccd/alice", "config groups/staff\nconfig ccd/private\n")
    lab.write(f"{root}/groups/staff", "push 'route 10.1.0.0 255.255.0.0'")
    lab.write(f"{root}/ccd/private", """
        ifconfig-push 10.8.0.9 255.255.255.0 10.8.0.77
        push 'client-nat snat 10.8.0.77 255.255.255.255 10.8.0.9'""", 0o600)
    server.start(f"vpn {SERVER} --client-config-dir ccd/ {flags}").wait_ready()
    connect(client, "alice")
    assert "10.1.0.0/16" in client.run("ip route").stdout and client.addresses("tun0") == ["10.8.0.77"]
    assert transfer(client, server, INNER_IP, 4096) == "10.8.0.9"


def test_check_warns_of_faulty_per_client_files(lab, server):
    for name, text in (("alice", "iroute 10.1.0.0/16"), ("bob", "\nconfig missing"), ("old/carol", "nonsense")):
        lab.write(f"ccd/{name}", text)
    [warning] = [line for line in server.run(f"vpn --check {SERVER} --client-config-dir ccd").stderr.splitlines()
                 if "ccd/" in line]
    assert "ccd/bob:2" in warning and "missing" in warning
