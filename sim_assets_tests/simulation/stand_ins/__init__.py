"""Test fixtures with the call shapes of vendors' packages. They are not those packages, and prove nothing of them.

They let the workers' own logic run in real processes: the order of calls, read-backs, counting and conversions.
The variable FAULT makes one misbehave.
"""

import os
import sys
from pathlib import Path

from sim_assets_tests.conftest import CHECKOUT

_MODULES = {
    "isaacsim/__init__.py": "isaac",
    "ovrtx.py": "ovrtx",
    "ovstage.py": "ovrtx",
    "maniguard/data/recording/replay.py": "maniguard",
    "robolab/examples/run_recorded.py": "robolab",
}
_VERSIONS = {"isaacsim": "6.2.0.0", "ovrtx": "0.6.0", "maniguard": "1.0", "robolab": "0.2.1"}


def _script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


def install(folder, monkeypatch):
    """An interpreter that has the stand-ins, and an `nvidia-smi` that lists an RTX card and an H100."""
    for name, module in _MODULES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"from {__name__}.{module} import *\n")
    for name, version in _VERSIONS.items():
        (folder / f"{name}-{version}.dist-info").mkdir()
        (folder / f"{name}-{version}.dist-info/METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    (folder / "isaacsim/kit").mkdir()
    (folder / "isaacsim/kit/EULA_ACCEPTED").write_text("This is no NVIDIA software, and there is no licence.")
    cards = "0, GPU-a, Stand-in RTX, 580.95.05, 8.9\n1, GPU-b, NVIDIA H100, 580.95.05, 9.0"
    _script(folder / "nvidia-smi", f"echo '{cards}'")
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return _script(Path(folder, "python-with-stand-ins"), f'PYTHONPATH={folder}:{CHECKOUT} exec {sys.executable} "$@"')
