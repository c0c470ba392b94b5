"""Test fixtures that take the vendors' calls and refuse what the vendors' sources refuse. They are not those packages.

Each behaviour names the upstream file that shows it. "Assumed" marks one that lies in a binary, where only its callers
could be read. The variable FAULT makes a stand-in misbehave in a way that upstream does not.
"""

import os
import sys
from pathlib import Path

_CHECKOUT = Path(__file__).parents[3]
ISAAC_SIM = {"5.0": "5.0.0-rc.45", "5.1": "5.1.0-rc.19", "6.0": "6.0.1-rc.7", "6.2": "6.2.0-rc.14"}
"""Each release's file VERSION."""
CARDS = ("Stand-in RTX", "NVIDIA H100", "Second stand-in RTX")
_MODULES = {
    "ovrtx.py": "ovrtx",
    "ovstage.py": "ovstage",
    "maniguard/data/recording/replay.py": "maniguard",
    "RoboLab/examples/run_recorded.py": "robolab",
}
_VERSIONS = {"ovrtx": "0.6.0.1791947691", "maniguard": "1.0", "robolab": "0.2.1"}


def _write(path, text):
    """Leaves a file that is there, which a test may have changed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        path.write_text(text)


def _script(path, body):
    _write(path, f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


def _distribution(folder, name, version):
    _write(folder / f"{name}-{version}.dist-info/METADATA", f"Name: {name}\nVersion: {version}\n")


def install(folder, monkeypatch, release="6.2", archive=False):
    """Returns an interpreter that has the stand-ins, and puts on PATH an `nvidia-smi` that lists `CARDS`.

    Isaac Sim is laid out as pip does it or, with `archive`, as in NVIDIA's zip and container.
    """
    for name, module in _MODULES.items():
        _write(folder / name, f"from {__name__}.{module} import *\n")
    _write(folder / "RoboLab/robolab/__init__.py", "")
    for name, version in _VERSIONS.items():
        _distribution(folder, name, version)
    capabilities = ("8.9", "9.0", "8.9")
    rows = [f"{at}, GPU-{at}{at}, {name}, 580.95.05, {capabilities[at]}" for at, name in enumerate(CARDS)]
    _script(folder / "nvidia-smi", "\n".join(f"echo '{row}'" for row in rows))
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    path = f"{folder}:{folder}/RoboLab:{_CHECKOUT}"
    package = f"from {__name__}.isaac.application import *\n"
    version = f"{ISAAC_SIM[release]}+release.1.gl"
    if archive:
        # Isaac Sim's premake5.lua copies python_packages, which has no metadata, and its `isaacsim/__init__.py` asks
        # about no licence there. scripts/python/linux-x86_64/python.sh sets ISAAC_PATH, may print first, and runs
        # Python as a child.
        root = folder / "isaac-sim"
        _write(root / "python_packages/isaacsim/__init__.py", package)
        _write(root / "VERSION", version)
        lines = [
            "echo 'Warning: running in conda env'",
            f'ISAAC_PATH={root} PYTHONPATH={root}/python_packages:{path} {sys.executable} "$@" || exit 1',
        ]
        return _script(root / "python.sh", "\n".join(lines))
    _write(folder / "isaacsim/__init__.py", package)
    _write(folder / "isaacsim/VERSION", version)
    # The 6.2 wheel's kit/kit_app.py reads the first line alone.
    _write(folder / "isaacsim/kit/EULA_ACCEPTED", "yes\nThis is no NVIDIA software, and there is no licence.")
    _distribution(folder, "isaacsim", f"{ISAAC_SIM[release].partition('-')[0]}.0")
    body = f'ISAAC_PATH={folder}/isaacsim PYTHONPATH={path} exec {sys.executable} "$@"'
    return _script(Path(folder, "python-with-stand-ins"), body)
