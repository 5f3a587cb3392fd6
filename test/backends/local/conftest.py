"""Loaded models, shared by the tests of a module."""

import shutil

import pytest

pytest.importorskip("transformers", reason="needs the transformers extra")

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
