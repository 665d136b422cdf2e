"""What the process that reads the network is allowed, and what it takes to start one."""

import os
from pathlib import Path

from harness import SERVER_IP, ping
from harness.world import AS_USER, CLIENT, FULL

USER_ENVIRONMENT = {"VPN_RUNTIME_DIR": "", "XDG_RUNTIME_DIR": "/run/user"}


def assert_confined(process, uid, gid, capabilities=0):
    threads = list(Path(f"/proc/{process.pid}/task").iterdir())
    assert len(threads) > 1
    for thread in threads:
        lines = (thread / "status").read_text().splitlines()
        status = {name: value.split() for name, _, value in (line.partition(":") for line in lines)}
        assert (status["Uid"], status["Gid"], status["Groups"]) == ([str(uid)] * 4, [str(gid)] * 4, [])
        assert all(int(status[name][0], 16) == 0 for name in ("CapInh", "CapAmb"))
        assert all(int(status[name][0], 16) == capabilities for name in ("CapPrm", "CapEff"))
        assert (status["NoNewPrivs"], status["Seccomp"]) == (["1"], ["2"])


def test_both_ends_give_up_root_and_the_helper_holds_no_device_or_tunnel_socket(lab, server, client):
    (lab.dir / "jail").mkdir()
    listener = server.start("vpn --secret key").wait_ready()
    caller = client.start(f"vpn --secret key --remote {SERVER_IP} --user daemon --group bin --chroot jail",
                          env={"ASAN_OPTIONS": "detect_leaks=0"}).wait_ready()  # that checker needs /proc
    assert ping(client, "10.8.0.1")
    assert_confined(listener, 0x70000000 + listener.pid, 65534)
    assert_confined(caller, 1, 2)
    assert int(listener.proc_status()["CapBnd"], 16) == 0
    assert os.readlink(f"/proc/{caller.pid}/root") == str(lab.dir / "jail")

    (helper,) = listener.children()
    assert "/dev/net/tun" not in [os.readlink(fd) for fd in Path(f"/proc/{helper}/fd").iterdir()]
    sockets = server.run("ss --no-header --all --udp --processes").stdout
    assert f"pid={listener.pid}," in sockets and f"pid={helper}," not in sockets


def test_mlock_covers_later_threads_as_under_debians_units_or_is_refused(server, client):
    limited = "prlimit --memlock=8388608 setpriv --bounding-set=-sys_resource"
    listener = server.start(f"{limited} vpn --secret key --mlock --threads 4").wait_ready()
    client.start(f"vpn --secret key --remote {SERVER_IP}").wait_ready()
    assert ping(client, "10.8.0.1")
    assert_confined(listener, 0x70000000 + listener.pid, 65534, capabilities=1 << 14)  # CAP_IPC_LOCK
    mappings = Path(f"/proc/{listener.pid}/smaps").read_text().splitlines()
    writable = [line.split() for line in mappings if line.startswith("VmFlags:") and " wr " in line]
    assert writable and all("lo" in flags for flags in writable)

    for start in (f"{limited},-ipc_lock", "prlimit --memlock=8388608 unshare --map-root-user"):
        refused = server.run(f"{start} vpn --secret key --mlock --dev null --port 1195 --name other", check=False)
        assert refused.status == 5 and "LimitMEMLOCK=infinity" in refused.output


def test_a_user_needs_only_cap_net_admin_and_for_dev_null_nothing(world):
    laptop = world.laptop
    world.serve(FULL)
    world.let_users_in()
    before = laptop.state()

    refused = laptop.run(f"{AS_USER} /run/vpn-binary {CLIENT}", check=False, env=USER_ENVIRONMENT)
    assert refused.status == 5 and "sudo" in refused.stderr and len(refused.stderr.splitlines()) == 1
    assert laptop.start(f"{AS_USER} /run/vpn-binary {CLIENT} --dev null", env=USER_ENVIRONMENT).wait_ready().stop() == 0

    tunnel = laptop.start(f"{AS_USER} --inh-caps +net_admin --ambient-caps +net_admin /run/vpn-binary {CLIENT} "
                          "--kill-switch", env=USER_ENVIRONMENT).wait_ready()
    assert world.seen_as() == SERVER_IP
    assert_confined(tunnel, 4242, 4242)
    assert tunnel.stop() == 0
    assert laptop.state() == before


def test_a_slow_script_of_another_user_is_killed_with_only_the_capabilities_of_a_unit(lab, server, client):
    capabilities = "-all,+ipc_lock,+net_admin,+net_raw,+setgid,+setuid,+setpcap,+sys_chroot,+dac_override"
    hook = lab.script("hook", 'echo "running as $(id -un)"; echo disable >"$1" && exec sleep 600')
    tunnel = server.start(f"setpriv --bounding-set {capabilities} vpn --secret key --user daemon --script-security 2 "
                          f"--script-timeout 1 --client-connect {hook}").wait_ready()
    caller = client.start(f"vpn --secret key --remote {SERVER_IP}")
    tunnel.wait_for_log("running as daemon")
    tunnel.wait_for_log("took longer than 1 s")
    caller.stop()
    assert tunnel.stop() == 0
    assert not server.pids()


def test_a_limit_on_tasks_is_not_used_up_by_whatever_else_runs_as_nobody(server, client):
    server.start("setpriv --reuid nobody sh -c 'for n in $(seq 12); do sleep 600 & done; echo begun; wait'") \
        .wait_for_log("begun")
    tunnel = server.start("prlimit --nproc=10 vpn --secret key").wait_ready()
    client.start(f"vpn --secret key --remote {SERVER_IP}").wait_ready()
    assert ping(client, "10.8.0.1")
    assert tunnel.proc_status()["Uid"].split()[0] not in ("0", "65534")
