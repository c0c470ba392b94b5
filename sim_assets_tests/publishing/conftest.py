import json
import os
from pathlib import Path

import pytest

from sim_assets_tests.datasets.conftest import Workshop


@pytest.fixture
def shop(tmp_path):
    """With two episodes exported."""
    workshop = Workshop(tmp_path)
    workshop.add(1, steps=3)
    workshop.add(2, steps=4)
    return workshop


def away_from_real_accounts(monkeypatch, folder):
    for name in list(os.environ):
        if name.startswith(("AWS_", "HF_", "HUGGING_FACE_")):
            monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG", "HF_HOME"):
        monkeypatch.setenv(name, str(folder / "nothing"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")


@pytest.fixture(autouse=True)
def _no_accounts(monkeypatch, tmp_path):
    away_from_real_accounts(monkeypatch, tmp_path)


def contents(root):
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in Path(root).rglob("*") if path.is_file()}


def pointer(target, name="jars"):
    return json.loads(Path(target, name, "current.json").read_text())
