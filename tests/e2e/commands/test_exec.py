"""`vpn exec` gives one command the tunnel, and leaves the host alone."""

import os
import pty
import signal
import subprocess

from harness import SERVER_IP, Capture, wait_until
from harness.world import AS_USER, CLIENT, LAPTOP_IP, ROUTER_IP, WEB_IP, WEB_IP6, in_clear, start_dns

ASK_THE_WEB = "socat -u TCP4:www.example:80 -"


def serve_web_and_dns(world):
    world.serve("dhcp-option DNS 10.8.0.1")
    start_dns(world.server, "10.8.0.1", WEB_IP)
    world.web.start("socat TCP4-LISTEN:80,fork,reuseaddr SYSTEM:'echo $SOCAT_PEERADDR'")
    world.web.wait_for_port(80, "tcp")


def test_the_tunnel_is_the_only_way_out_and_the_host_is_untouched(world):
    laptop = world.laptop
    serve_web_and_dns(world)
    laptop.run("mkdir -p /run/systemd/resolve && mv /etc/resolv.conf /run/systemd/resolve/stub-resolv.conf && "
               "ln -s ../run/systemd/resolve/stub-resolv.conf /etc/resolv.conf")
    before = laptop.state()
    probe = world.lab.script("probe", f"""
        {ASK_THE_WEB}
        ping -c 1 {WEB_IP6} >/dev/null 2>&1 && echo IPv6 got out
        ping -c 1 {ROUTER_IP} >/dev/null
        ls /run/systemd/resolve
        cat
        exit 42""")
    up = world.lab.script("up", "touch up-ran")
    with Capture(laptop) as capture:
        result = laptop.run(f"vpn exec {CLIENT} --script-security 2 --up {up} --dns-updown {up} -- {probe}",
                            check=False, stdin="typed\n")
    assert (result.status, result.stdout) == (42, f"{SERVER_IP}\ntyped\n"), result.stderr
    # The server's answer to our farewell may find the port closed.
    assert {(packet.protocol, packet.destination) for packet in in_clear(capture)} <= {("icmp", SERVER_IP)}
    assert not laptop.pids() and not (world.lab.dir / "up-ran").exists()

    waiter = world.lab.script("waiter", "trap 'exit 7' TERM; echo begun; while sleep 0.05; do :; done")
    running = laptop.start(f"vpn exec {CLIENT} -- {waiter}")
    running.wait_for_log("begun")
    assert laptop.state() == before
    assert world.seen_as() == LAPTOP_IP
    assert running.stop() == 7
    assert not laptop.pids()


def test_it_works_without_root(world):
    serve_web_and_dns(world)
    world.let_users_in()
    result = world.laptop.run(f"{AS_USER} /run/vpn-binary exec {CLIENT} -- "
                              f"sh -c 'id -u; {ASK_THE_WEB}; ping -c 1 10.8.0.1 >/dev/null'",
                              env={"VPN_RUNTIME_DIR": "", "XDG_RUNTIME_DIR": "/run/user"})
    assert result.stdout == f"4242\n{SERVER_IP}\n"


def test_the_status_says_what_went_wrong_and_nothing_is_left_running(server, client):
    def status_of(arguments):
        status = client.run(f"vpn exec --remote {SERVER_IP} {arguments}", check=False).status
        assert not client.pids()
        return status

    assert status_of("--secret missing -- true") == 2
    assert status_of("--secret key --wait 1 -- true") == 4
    server.start("vpn --secret key").wait_ready()
    assert status_of("--secret key -- no-such-command") == 127
    assert status_of("--secret key -- sh -c 'kill -USR1 $$'") == 128 + signal.SIGUSR1

    running = client.start(f"vpn exec --remote {SERVER_IP} --secret key -- sh -c 'echo begun; exec sleep 600'")
    running.wait_for_log("begun")
    running.kill()
    wait_until(lambda: not client.pids(), "the tunnel and the command to end")


def test_ctrl_c_reaches_the_command_and_spares_the_tunnel(lab, server, client):
    server.start("vpn --secret key").wait_ready()
    command = lab.script("command", """
        trap 'sleep 0.3; ping -c 1 -w 10 10.8.0.1 && exit 9; exit 1' INT
        touch begun
        while :; do sleep 0.05; done""")
    keyboard, terminal = pty.openpty()
    argv = ["setsid", "--ctty", *client.argv(f"vpn exec --remote {SERVER_IP} --secret key -- {command}")]
    session = subprocess.Popen(argv, stdin=terminal, stdout=terminal, stderr=terminal, env=client.environment)
    try:
        wait_until((lab.dir / "begun").exists, "the command to start")
        os.write(keyboard, b"\x03")
        assert session.wait(60) == 9
    finally:
        os.close(keyboard)
        os.close(terminal)


def test_without_pushed_dns_the_servers_behind_the_hosts_stub_are_asked(world):
    laptop = world.laptop
    world.serve()
    start_dns(world.router, "198.51.100.1", WEB_IP)
    laptop.path("/etc/resolv.conf").write_text("nameserver 127.0.0.53\n")
    assert "has no DNS server" in laptop.run(f"vpn exec {CLIENT} -- true").stderr
    laptop.run("mkdir -p /run/systemd/resolve && echo nameserver 198.51.100.1 >/run/systemd/resolve/resolv.conf")
    result = laptop.run(f"vpn exec {CLIENT} -- getent ahostsv4 www.example")
    assert result.stdout.startswith(WEB_IP) and "has no DNS server" not in result.stderr
