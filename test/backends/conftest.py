"""Fixtures of the backends' tests."""

from contextlib import ExitStack, closing

import pytest


@pytest.fixture
def start():
    """Starts a fake of the given class."""
    with ExitStack() as running:
        yield lambda kind: running.enter_context(closing(kind()))
