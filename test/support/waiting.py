"""Waits on a condition."""

import time


def until(condition, timeout=20.0, describe=lambda: ""):
    """The condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s\n{describe()}"
        time.sleep(0.01)
    return value
