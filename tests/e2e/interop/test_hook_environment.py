"""Every hook, at both ends, is told what it is told under stock OpenVPN."""

import pytest

from harness import SERVER_IP, SERVER_IP6, wait_until
from harness.tunnel import POOL6, TLS, Flags, Tunnel, both

BOTH_ENDS = "up down route-up route-pre-down tls-verify".split()
SERVER_HOOKS = [*BOTH_ENDS, "client-connect", "client-disconnect", "learn-address"]
PUSHES = ["redirect-gateway def1", "route 10.1.0.0 255.255.0.0", "route-ipv6 fd01::/64", "dhcp-option DNS 10.8.0.1"]
# They differ from run to run.
ONLY_PRESENT = {"daemon_pid", "daemon_start_time", "time_ascii", "time_unix", "time_duration", "bytes_received",
                "bytes_sent", "client_connect_config_file", "client_connect_deferred_file", "auth_control_file",
                "auth_failed_reason_file"}
# Stock leaves these set for later hooks, though the files are gone.
STALE = {"auth_control_file", "auth_failed_reason_file"}
NOT_OFFERED = {"auth_pending_file"}


def record(lab, server, client, program, flags, last):
    """The environment of each end's hooks."""
    folder = lab.dir / program
    folder.mkdir()
    lab.script("record", f"""[ "$script_type" = learn-address ] && [ "$2" != add ] || env >{folder}/$1.$script_type""")
    tunnel = Tunnel(server, client, TLS + POOL6 + both("--script-security 2") + flags, (program, program))
    tunnel.client.wait_ready()
    tunnel.up()
    tunnel.client.stop()
    tunnel.server.stop()
    wait_until((folder / last).exists, last)
    return {path.name: dict(line.split("=", 1) for line in path.read_text().splitlines()) for path in folder.iterdir()}


def differences(ours, theirs):
    found = []
    for hook, variables in theirs.items():
        for name, value in variables.items():
            if name in NOT_OFFERED or (name in STALE and hook != "server.user-pass-verify"):
                continue
            is_clients_port = name.endswith("trusted_port") and "server" in hook
            varies = name in ONLY_PRESENT or name.startswith("IV_") or is_clients_port
            if name not in ours[hook] or (ours[hook][name] != value and not varies):
                found.append((hook, name, value, ours[hook].get(name)))
    return found


def test_every_hook(lab, server, client):
    client.run(f"ip route add default via {SERVER_IP} && ip route add default via {SERVER_IP6}")
    lab.write("login", "alice\nsecret\n", 0o600)
    flags = Flags(" ".join([*(f"--{hook} './record server'" for hook in SERVER_HOOKS),
                            *(f"--push '{option}'" for option in PUSHES),
                            "--auth-user-pass-verify './record server' via-file --route 10.9.0.0 255.255.0.0"]),
                  " ".join([*(f"--{hook} './record client'" for hook in [*BOTH_ENDS, "ipchange"]),
                            "--auth-user-pass login"]))
    theirs, ours = (record(lab, server, client, program, flags, "server.down") for program in ("openvpn", "vpn"))
    assert len(theirs) == 15
    assert differences(ours, theirs) == []


@pytest.mark.parametrize("pushes", [
    ["dhcp-option DNS 10.8.0.1", "dhcp-option DOMAIN a.example"],
    ["dns server 5 address 10.8.0.1:5353 fd00:8::1", "dns server 5 resolve-domains x.example",
     "dns server 5 dnssec yes", "dns server 9 address 10.8.0.9", "dns server 9 transport DoT",
     "dns server 9 sni ns.example", "dns search-domains y.example z.example"],
], ids=["dhcp-option", "dns"])
def test_a_dns_updown_script(lab, server, client, pushes):
    flags = Flags(" ".join(f"--push '{option}'" for option in pushes), f"--dns-updown {lab.dir}/record")
    resolver = client.state()["dns"]
    theirs, ours = (record(lab, server, client, program, flags, ".dns-down") for program in ("openvpn-2.7", "vpn"))
    assert set(theirs) == {".dns-up", ".dns-down"} and "dns_server_1_address_1" in theirs[".dns-up"]
    assert differences(ours, theirs) == []
    Tunnel(server, client, TLS + both("--script-security 2") + flags).client.wait_ready()
    assert client.state()["dns"] == resolver
