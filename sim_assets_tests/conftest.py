import json
import os
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest

from sim_assets.cli.main import main

CHECKOUT = Path(__file__).resolve().parents[1]
INTERRUPTIBLE = ("env", "--default-signal=INT,TERM")  # a shell's background jobs ignore Ctrl-C


@pytest.fixture(autouse=True)
def _away_from_real_homes(monkeypatch, tmp_path):
    monkeypatch.delenv("SIM_ASSETS_HOME", raising=False)
    monkeypatch.delenv("DAGSTER_HOME", raising=False)
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(os.environ):  # what a command sets must not reach the next test
        yield


@pytest.fixture(scope="session")
def samples():
    folder = CHECKOUT.parent / "shared/samples"
    if not folder.is_dir():
        pytest.skip("the reference samples are not at ../shared/samples")
    return folder


def without_progress(stderr):
    """Its lines, but for those that a command prints when it has worked for long, as on a slow machine."""
    return [line for line in stderr.splitlines() if not line.startswith("[0:")]


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Runs a command in this process. An exception that escapes it fails the test."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Result(stop.value.code, *capsys.readouterr())

    return run
