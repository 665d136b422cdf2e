"""`vpn bench` measures every row and leaves nothing behind. How fast the rows are is no business of a test."""

import json
import signal
from pathlib import Path
from xml.etree import ElementTree

import pytest
from harness import wait_until

QUICK = "vpn bench --runs 1 --seconds 0.05"
FIGURES = ("gbit_per_second", "cpu_ns_per_byte", "round_trip_us", "cpu_us_per_request")


def test_every_row_is_measured_and_the_host_is_untouched(lab):
    host = lab.host("machine")
    before = host.state()
    result = host.run(f"{QUICK} --sizes --load --compression --nat --json --svg chart.svg", timeout=300)

    report = json.loads(result.stdout)
    groups = {"ladder", "offloads", "paced", "sizes", "load", "compression", "nat"}
    assert {row["group"] for row in report["rows"]} == groups
    for row in report["rows"]:
        assert row["gbit_per_second"]["mean"] > 0 and row["round_trip_us"]["mean"] > 0, row
        assert all(row[figure]["low"] <= row[figure]["mean"] <= row[figure]["high"] for figure in FIGURES)
        assert row["name"] in result.stderr  # progress
    assert report["sizing"]["cores_for_10_gbit"] == pytest.approx(10 * report["sizing"]["cores_for_1_gbit"])

    labels = {text.text for text in ElementTree.parse(lab.dir / "chart.svg").iterfind(".//{*}text")}
    assert {row["name"] for row in report["rows"]} <= labels
    assert host.state() == before
    assert not host.pids()


def test_the_table_has_the_rows_asked_for_and_a_sizing_line(lab):
    table = lab.host("machine").run(f"{QUICK} --only 'gcm, udp'").stdout
    assert "  AES-256-GCM, UDP " in table and "ChaCha20" not in table
    assert "cores for 1 Gbit/s" in table


@pytest.mark.parametrize("flags, complaint", [
    ("--only rot13", "no row matches"), ("--runs 0", "--runs"), ("--svg missing/chart.svg", "missing/chart.svg")])
def test_a_mistake_is_refused_before_anything_is_measured(lab, flags, complaint):
    result = lab.host("machine").run(f"vpn bench {flags}", check=False)
    assert result.status != 0 and complaint in result.stderr and not result.stdout


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_tunnel_and_no_key(lab, how):
    host = lab.host("machine")
    bench = host.start("vpn bench --only 'gcm, udp' --seconds 60")

    def keys():
        commands = [Path(f"/proc/{pid}/cmdline").read_text().split("\0") for pid in host.pids()]
        found = {Path(words[2]) for words in commands if words[1:2] == ["--secret"]}
        return found if len(found) == 2 else None

    in_use = wait_until(keys, "both ends of the tunnel")
    bench.stop(how)
    wait_until(lambda: not host.pids(), "the tunnel to end")
    assert not any(key.parent.exists() for key in in_use)
