"""Running `vpn doctor`, with what must hold for every answer."""

import json
import subprocess
import time

from harness import SERVER_IP, SERVER_TLS
from harness.world import start_dns

POOL = f"--dev tun --server 10.8.0.0 255.255.255.0 {SERVER_TLS}"
EXIT_CODES = {"configuration": 2, "reachability": 4}


def serve(host, program="vpn", flags="--topology subnet", env=None):
    return host.start(f"{program} {POOL} {flags}", env=env).wait_ready()


def write_profile(lab, *lines, name="client", remote=SERVER_IP):
    usual = ["client", "dev tun", "nobind", f"remote {remote}", "ca ca.crt", f"cert {name}.crt", f"key {name}.key"]
    lab.write("work.ovpn", "\n".join([*usual, "remote-cert-tls server", *lines, ""]))


def connect(lab, host, *lines):
    write_profile(lab, *lines)
    return host.start("vpn work.ovpn").wait_ready()


def connect_with_dns(world, pushes, *lines):
    """To a stock server that has a DNS server beside it."""
    world.serve("dhcp-option DNS 10.8.0.1", *pushes)
    start_dns(world.server, "10.8.0.1", "203.0.113.2")
    return connect(world.lab, world.laptop, *lines)


def examine(host, name=""):
    started = time.monotonic()
    result = host.run(f"vpn doctor {name} --json", check=False)
    assert time.monotonic() - started < 15
    assert result.stdout, result.stderr
    report = json.loads(result.stdout)
    cause = report["cause"]
    assert result.status == (EXIT_CODES.get(cause["check"], 1) if cause else 0), result.output
    assert result.stderr.splitlines()[-1:] == ([f"error: {cause['detail']}; {cause['fix']}"] if cause else [])
    return report


def assert_cause(host, check, words, name=""):
    """Returns the fix."""
    report = examine(host, name)
    cause = report["cause"]
    assert cause and cause["check"] == check and words in cause["detail"], json.dumps(report, indent=1)
    return cause["fix"]


def assert_healthy(host, passed, name=""):
    """Exactly those checks pass, and the others are skipped."""
    report = examine(host, name)
    assert report["cause"] is None, json.dumps(report, indent=1)
    assert {each["check"] for each in report["checks"] if each["status"] == "ok"} == set(passed.split()), (
        json.dumps(report, indent=1))
    return report


def clock_ahead(lab, seconds):
    """The environment in which stock OpenVPN's clock is wrong."""
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-o", lab.dir / "clock.so", "-"], check=True, text=True, input=f"""
        #include <sys/time.h>
        #include <time.h>
        int gettimeofday(struct timeval* out, void* zone) {{
            struct timespec now;
            clock_gettime(CLOCK_REALTIME, &now);
            *out = (struct timeval){{now.tv_sec + {seconds}, now.tv_nsec / 1000}};
            return 0;
        }}
        time_t time(time_t* out) {{
            struct timeval now;
            gettimeofday(&now, 0);
            return out ? *out = now.tv_sec : now.tv_sec;
        }}""")
    return {"LD_PRELOAD": str(lab.dir / "clock.so")}
