"""Waits for a condition in another process, which has no other way to tell us."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def wait_until(condition: Callable[[], T | None], what: str, timeout_s: float = 60, interval_s: float = 0.01) -> T:
    """Returns the first true value of `condition`. The timeout only ends a hang: it is no target."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout_s:g} s for {what}")
        time.sleep(interval_s)
    return value
