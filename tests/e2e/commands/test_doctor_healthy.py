"""Where nothing is wrong, `vpn doctor` finds nothing, owns up to what it could not check, and does no harm."""

import signal

import pytest

from commands.clinic import assert_healthy, connect, connect_with_dns, examine, serve, write_profile
from harness import SERVER_IP, Capture, client_tls, wait_for_ping
from harness.tunnel import INNER_IP, POINT_TO_POINT, SECRET, STATIC, Tunnel
from harness.world import FULL, ROUTER_IP, in_clear, start_dns
from host.resolvers import use_back_end

LINE = "reachability loss mtu delay"
RUNNING = f"{LINE} firewall routes leaks offloads"
PROFILE = f"{LINE} certificates"


@pytest.mark.parametrize("program, topology", [("vpn", "subnet"), ("openvpn", "net30")])
def test_a_split_tunnel(lab, server, client, program, topology):
    lab.behind(server, "printer", 1)
    serve(server, program, f"--topology {topology} --tls-crypt key --push 'route 172.16.1.0 255.255.255.0'")
    connect(lab, client, "tls-crypt key")
    assert assert_healthy(client, f"{RUNNING} clock certificates", "work.ovpn")["running"]
    if program == "vpn":
        assert server.run("vpn doctor").stdout.splitlines()[-1].startswith("Nothing found, with")


@pytest.mark.parametrize("back_end", ["file", "resolved"])
def test_a_full_tunnel_is_left_as_it_was_and_nothing_goes_around_it(world, back_end):
    use_back_end(world.laptop, back_end)
    connect_with_dns(world, [FULL], "kill-switch")
    before = world.laptop.state()
    with Capture(world.laptop, "eth0") as capture:
        assert_healthy(world.laptop, f"{RUNNING} certificates dns", "work")
    assert not [packet for packet in in_clear(capture) if packet.protocol != "icmp6"]
    assert world.laptop.state() == before


def test_a_gateway_behind_a_firewall_that_lets_it_work(world):
    start_dns(world.router, ROUTER_IP, "203.0.113.1")
    use_back_end(world.server, "file")
    world.server.run("""nft 'table inet host { chain in { type filter hook input priority 0; policy drop;
        ct state established accept; iif lo accept; iifname tun0 accept; ct state new udp dport { 443, 1194 } accept;
        }; }'; iptables -N here; iptables -A here -m addrtype --dst-type LOCAL -j RETURN; iptables -A here -j DROP
        iptables -A INPUT -i eth0 -j here""")
    world.server.start(f"vpn --secret key --nat --push '{FULL}'").wait_ready()
    world.laptop.start(f"vpn --secret key --remote {SERVER_IP}").wait_ready()
    assert_healthy(world.laptop, f"{RUNNING} clock dns")
    assert_healthy(world.server, "reachability firewall routes forwarding loss dns leaks offloads")


def test_a_server_that_answers_only_for_its_clients_names(lab, server, client):
    serve(server, flags="--topology subnet --name-server")
    connect(lab, client)
    assert_healthy(client, f"{RUNNING} certificates dns")


def test_both_ends_of_a_static_key(server, client):
    Tunnel(server, client, STATIC).up()
    for host in (server, client):
        assert_healthy(host, RUNNING)


def test_a_failed_login_is_mentioned_but_anybody_can_cause_one(server, client):
    refusing = serve(server, flags="--crl-verify crl.pem")
    client.start(f"openvpn --client --dev tun --nobind --remote {SERVER_IP} {client_tls('revoked')}")
    refusing.wait_for_log("revoked")
    report = examine(server)
    assert report["cause"] is None and "revoked" in str(report)


def test_a_server_that_ignores_pings_is_not_taken_for_a_fault(server, client):
    Tunnel(server, client, SECRET).up()
    server.sysctl("net.ipv4.icmp_echo_ignore_all", 1)
    assert_healthy(client, "clock reachability firewall routes leaks offloads")


@pytest.mark.parametrize("program, proto", [("vpn", "udp"), ("openvpn", "udp"), ("openvpn", "tcp")])
def test_a_profile_is_tried_without_scripts_logins_or_evictions(lab, server, client, program, proto):
    lab.write("events", "", 0o666)
    note = lab.script("note", 'echo "$script_type" >>events')
    lab.write("login", "alice\nsecret\n", 0o600)
    serve(server, program, f"--topology subnet --proto {proto} --tls-auth key 0 --script-security 2 "
                           f"--auth-user-pass-verify {note} via-file --client-disconnect {note}")
    common = [f"proto {proto}", "tls-auth key 1"]
    write_profile(lab, *common, "auth-user-pass login", remote="172.16.1.1")
    desk = lab.behind(server, "desk", 1)
    desk.run("cp work.ovpn desk.ovpn")
    live = desk.start("vpn desk.ovpn").wait_ready()

    write_profile(lab, *common, "auth-user-pass", "static-challenge Code 1", "script-security 2", f"up {note}",
                  f"tls-verify {note}", "redirect-gateway", "kill-switch", f"remote {SERVER_IP} 9", "remote-random")
    before = client.state()
    assert_healthy(client, f"{PROFILE} clock".replace("loss", "loss" if proto == "udp" else ""), "work.ovpn")
    assert client.state() == before and not client.runtime_dir.exists()
    wait_for_ping(desk, INNER_IP)
    assert (lab.dir / "events").read_text() == "user-pass-verify\n" and live.count_in_log("connected to") == 1


@pytest.mark.parametrize("program", ["vpn", "openvpn"])
def test_a_trial_leaves_a_point_to_point_tunnel_alone(lab, server, client, program):
    tunnel = Tunnel(server, client, POINT_TO_POINT, (program, "vpn")).up()
    lab.write("other.conf",
              f"tls-client\ndev tun\nnobind\nremote {SERVER_IP}\nca ca.crt\ncert client.crt\nkey client.key\n")
    assert_healthy(client, PROFILE, "other.conf")
    wait_for_ping(client, INNER_IP)
    assert tunnel.client.count_in_log("connected to") == 1


def test_a_static_key_is_not_used_on_the_peer(lab, server, client):
    lab.write("old.conf", f"dev tun\nremote {SERVER_IP}\nifconfig 10.8.0.2 10.8.0.1\nsecret key\ncipher AES-256-CBC\n")
    with Capture(client, "eth0") as capture:
        assert_healthy(client, "", "old.conf")
    assert not [packet for packet in capture.packets if packet.protocol == "udp"]


def test_an_encrypted_key_is_not_asked_for_and_a_proxy_is_used(lab, server, client):
    serve(server, flags="--topology subnet --proto tcp --local 127.0.0.1")
    server.start(f"microsocks -i {SERVER_IP} -p 1080")
    server.wait_for_port(1080, "tcp")
    client.run("openssl pkey -in client.key -aes256 -passout pass:secret -out locked.key && cp client.crt locked.crt")
    write_profile(lab, "proto tcp", f"socks-proxy {SERVER_IP} 1080", name="locked", remote="127.0.0.1")
    assert_healthy(client, "reachability", "work.ovpn")


def test_it_says_when_there_is_nothing_to_examine(server):
    for name, complaint in (("", "no tunnel is running"), ("work", "no tunnel named 'work'")):
        result = server.run(f"vpn doctor {name}", check=False)
        assert result.status == 1 and complaint in result.stderr
    serve(server).signal(signal.SIGSTOP)
    result = server.run("vpn doctor", check=False, timeout=15)
    assert result.status == 1 and "suspended" in result.stderr
