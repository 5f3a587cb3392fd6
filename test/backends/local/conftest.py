"""Loaded models, shared by the tests of a module."""

import shutil

import pytest

from test.backends.local.harness import Loaded, Stock


@pytest.fixture(scope="module")
def tiny(tiny_model):
    with Loaded(tiny_model) as loaded:
        yield loaded


@pytest.fixture(scope="module")
def stock(tiny_model):
    return Stock(tiny_model)


@pytest.fixture
def copy(tiny_model, tmp_path):
    """A checkpoint that the test may change."""
    return shutil.copytree(tiny_model, tmp_path / "checkpoint")


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    from test.support.tiny_model import build_tiny_qwen3_vl

    return build_tiny_qwen3_vl(tmp_path_factory.mktemp("tiny"))
