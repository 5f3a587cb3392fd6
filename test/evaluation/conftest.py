"""Runs the command line in this process."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from cosmos_reason_ros.cli.main import main


@dataclass
class Ran:
    code: int
    out: str
    err: str
    folder: Path

    @property
    def records(self):
        return [json.loads(line) for line in (self.folder / "results.jsonl").read_text().splitlines()]

    @property
    def summary(self):
        return json.loads((self.folder / "summary.json").read_text())

    @property
    def timeless(self):
        """The records without what differs from run to run."""
        return [{key: value for key, value in record.items() if not key.endswith("_sec")} for record in self.records]

    def column(self, key, stream=None):
        return [record.get(key) for record in self.records if stream in (None, record["stream"])]

    def stream(self, name):
        return self.summary["streams"][name]


@pytest.fixture
def command(capsys, caplog):
    def run(*words, folder=None):
        caplog.clear()
        with caplog.at_level(logging.INFO, "cosmos_reason_ros"):
            code = main([str(word) for word in words])
        out, err = capsys.readouterr()
        return Ran(code, out, err + caplog.text, folder)

    return run


@pytest.fixture
def evaluate(command, server, tmp_path):
    """Runs `eval` against the fake server and checks its exit status. Other keywords are the node's parameters."""

    def run(*words, out="run", code=0, **parameters):
        if parameters:
            (file := tmp_path / "parameters.yaml").write_text(yaml.safe_dump({"/**": {"ros__parameters": parameters}}))
            words = (*words, "--params-file", file)
        ran = command("eval", *words, "--out", tmp_path / out, "--base-url", server.url, folder=tmp_path / out)
        assert ran.code == code, ran.err
        return ran

    return run
