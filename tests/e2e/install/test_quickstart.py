"""The README's first command."""

import re
from pathlib import Path

from harness import wait_until

QUICKSTART = Path(__file__).parents[3] / "examples/quickstart.sh"


def test_quickstart_shows_a_ping_and_a_rate_and_cleans_up(lab):
    machine = lab.host("machine")
    before = machine.state()
    output = machine.run(str(QUICKSTART), timeout=90).stdout
    assert "3 received, 0% packet loss" in output
    assert "offloads: checksum, TSO" in output
    assert re.search(r"[1-9][\d.]* [MG]bits/sec .*receiver", output)
    assert machine.run("ip netns list").stdout == ""
    wait_until(lambda: not machine.pids(), "the tunnel's processes to end")
    assert machine.state() == before
