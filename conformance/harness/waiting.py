"""Waiting for what another process does in its own time."""

import time
from collections.abc import Callable
from typing import TypeVar

Found = TypeVar("Found")
DAY_SECONDS = 24 * 3600
# Only a test that fails waits this long. On a loaded machine the dashboard needs it, since a page rests five times as
# long as its last answers took.
PATIENCE_SECONDS = 180


def eventually(find: Callable[[], Found], seconds: float = PATIENCE_SECONDS) -> Found:
    """What `find` returns, once that is true."""
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < deadline, f"it did not come true within {seconds} s"
        time.sleep(0.02)
    return found


def wait_if_midnight_is_near() -> None:
    """Budgets start afresh at midnight UTC, and so do a report's days. A test that calls this ends on the same day."""
    while (left := DAY_SECONDS - time.time() % DAY_SECONDS) < PATIENCE_SECONDS:
        time.sleep(left)
