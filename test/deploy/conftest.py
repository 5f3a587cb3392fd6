"""Fixtures of the deployment tests."""

import os
from types import SimpleNamespace

import pytest

from test.support.llama import UnavailableError, install, tiny_gguf
from test.support.machine import Machine


@pytest.fixture
def machine(tmp_path, monkeypatch):
    with Machine(tmp_path, monkeypatch) as made:
        yield made


@pytest.fixture(scope="session")
def llama():
    """The tiny Qwen3-VL as GGUF, and the folder of the real llama.cpp programs."""
    try:
        programs = install("packaged") / "bin"
        return SimpleNamespace(programs=programs, model=tiny_gguf())
    except UnavailableError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))
