"""Waiting for a condition, so that tests are quick on an idle machine and still pass on a busy one."""

import time
from typing import Callable, TypeVar

T = TypeVar("T")

PATIENCE = 30.0  # seconds before something that should happen at once counts as never happening


def wait_until(condition: Callable[[], T | None], what: str = "the condition", timeout: float = PATIENCE) -> T:
    """Returns the first true value of `condition`, or fails the test after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while True:
        expired = time.monotonic() > deadline
        if value := condition():
            return value
        if expired:
            raise AssertionError(f"waited {timeout:g} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
