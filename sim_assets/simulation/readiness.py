"""Whether a back end can run here. Nothing of a vendor's is imported, so no licence prompt can appear."""

import json
import os
import subprocess
import sys
import time
from functools import lru_cache
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from sim_assets.common.errors import BrokenEnvironment
from sim_assets.simulation.options import Simulator
from sim_assets.simulation.rtx.cards import given_card

_ASK = """import json, sys, importlib.metadata as m, importlib.util as u
versions = [each.version for name in sys.argv[1:] for each in m.distributions(name=name)]
isaac = u.find_spec("isaacsim")
print(json.dumps([versions[0] if versions else None, list(isaac.submodule_search_locations or ()) if isaac else []]))"""
_LICENCE_VARIABLE = "OMNI_KIT_ACCEPT_EULA"
_REMEMBERED_S = 120
_UNASKED = {
    "maniguard": "OmniGibson accepts NVIDIA's Omniverse licence by itself when it starts",
    "ovrtx": "ovstage treats any use as agreement to NVIDIA's licence",
}
_OLDEST_DRIVER = (550, 90, 7)
_VERSIONS = {"isaacsim": "6.", "ovrtx": "0.6."}


class Installed(NamedTuple):
    version: str
    isaac_folders: list[str]


def installed(name: str, python: str, distributions: tuple[str, ...]) -> Installed:
    """Of the first of `distributions` that the interpreter has. The sensor lives long, so it asks anew now and then."""
    return _installed(name, python, distributions, int(time.monotonic() // _REMEMBERED_S))


@lru_cache(maxsize=32)
def _installed(name: str, python: str, distributions: tuple[str, ...], period: int) -> Installed:
    if name == "mujoco" and python == sys.executable:
        return Installed(next(each.version for one in distributions for each in metadata.distributions(name=one)), [])
    remedy = f"Correct `simulators.{name}.python` (--python)."
    try:
        asked = subprocess.run(
            [python, "-c", _ASK, *distributions], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60
        )
        found = Installed(*json.loads(asked.stdout.splitlines()[-1]))
    except (OSError, subprocess.TimeoutExpired, ValueError, IndexError) as error:
        raise BrokenEnvironment(f"{python}: cannot be run as Python ({error}). {remedy}") from None
    if found.version is None:
        raise BrokenEnvironment(
            f"{python}: lacks `{distributions[0]}`. Install it there, with dagster-pipes. Or: {remedy}"
        )
    if not found.version.startswith(_VERSIONS.get(name, "")):
        raise BrokenEnvironment(
            f"{python}: has {name} {found.version}, but the back end is for {_VERSIONS[name]}x. Install that."
        )
    return found


def require_rtx(name: str, python: str, settings: Simulator, visible: str | None) -> None:
    if name in _UNASKED and not settings.accept_nvidia_licence:
        raise BrokenEnvironment(
            f"{_UNASKED[name]}, so the back end `{name}` needs your consent. If you agree to that licence, set "
            f"`simulators.{name}.accept_nvidia_licence: true`."
        )
    if name == "robolab" and not Path(settings.checkout or "/", "examples/run_recorded.py").is_file():
        raise BrokenEnvironment(
            "`simulators.robolab.checkout` must name RoboLab's folder, with examples/run_recorded.py."
        )
    if name in ("isaacsim", "robolab") and not _is_accepted(installed(name, python, ("isaacsim",)).isaac_folders):
        raise BrokenEnvironment(
            f"NVIDIA's Omniverse licence has not been accepted for {python}, and that decision is yours. To read it "
            f"and answer, run: {python} -c 'import isaacsim'"
        )
    if not (card := given_card(visible)):
        raise BrokenEnvironment(
            f"The back end `{name}` needs an NVIDIA RTX card, and nvidia-smi shows none for it. Use `mujoco` here."
        )
    if not card.is_rtx:
        raise BrokenEnvironment(
            f"{card.name} has no ray reconstruction, so it cannot render `high_fidelity` or run the back end `{name}`. "
            f"Choose an RTX card with `simulators.{name}.gpu`, or use `mujoco`."
        )
    if tuple(int(part) for part in card.driver.split(".") if part.isdigit()) < _OLDEST_DRIVER:
        raise BrokenEnvironment(
            f"The NVIDIA driver {card.driver} is too old for RTX rendering. Install 580.95.05 or later."
        )


def _is_accepted(folders: list[str]) -> bool:
    """Only reads the two places in which the user's own answer is kept."""
    answered = any(Path(folder, "kit/EULA_ACCEPTED").is_file() for folder in folders)
    return answered or os.environ.get(_LICENCE_VARIABLE, "").lower() in ("y", "yes", "1")
