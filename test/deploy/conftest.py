"""Fixtures of the deployment tests."""

import pytest

from test.support.machine import Machine


@pytest.fixture
def machine(tmp_path, monkeypatch):
    with Machine(tmp_path, monkeypatch) as made:
        yield made
