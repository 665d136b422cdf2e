"""tests/check_layers.py refuses what it should."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("path, line, allowed", [
    ("core/a.cpp", '#include "crypto/random.hpp"', True),
    ("core/a.cpp", '#include "platform/fd.hpp"', False),
    ("core/a.cpp", "#include <asio/post.hpp>", False),
    ("core/a.cpp", "#include <sys/socket.h>", False),
    ("core/a.hpp", "auto now = std::chrono::steady_clock::now();", False),
    ("platform/a.cpp", '#include "core/base/log.hpp"', True),
    ("platform/a.cpp", '#include "core/data/peer.hpp"', False),
    ("app/a.cpp", "#include <openssl/ssl.h>", False),
    ("app/cli/a.cpp", '#include "app/tunnel/setup.hpp"', True),
    ("app/tunnel/a.cpp", '#include "app/cli/actions.hpp"', False),
])
def test_layers(tmp_path, path, line, allowed):
    (tmp_path / path).parent.mkdir(parents=True)
    (tmp_path / path).write_text(line)
    check = subprocess.run([sys.executable, Path(__file__).parents[1] / "check_layers.py", tmp_path],
                           capture_output=True, text=True)
    assert (check.returncode == 0) == allowed
    assert allowed or check.stderr.startswith(f"{path}:1: ")
