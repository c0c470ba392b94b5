"""What an evaluation's result depends on, told cheaply: the checkpoint's files, and its entry in the settings."""

from __future__ import annotations

import glob
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import digest, stamp
from sim_assets.evaluation.options import WatchedCheckpoints
from sim_assets.simulation.controller_code import code_digests

if TYPE_CHECKING:
    from sim_assets.home.context import Context

VERSION = 1
_WRITTEN_LAST = "policy_postprocessor.json"
_NOT_CONDITIONS = {"path", "name", "policy_files", "policy_python", "policy_timeout_s"}
_COVERED_BY_CONTENT = {"scene", "controller", "profile"}


def stamp_of(policy: Path, loaded: Sequence[str]) -> str:
    """Changes whenever the policy might have. `loaded` are the files that a `FILE.py` named when it last ran."""
    places = [policy]
    if os.path.isfile(policy):
        with suppress(OSError):
            places += [policy.parent / module for module in code_digests(policy) if module]
        places += [policy.parent / name for name in loaded]
    return _stamp_of_all(places)


def stamp_beside(policy: Path, label: str) -> str:
    """Of where a `FILE.py` probably has its weights, which it names only once it has been loaded."""
    if not os.path.isfile(policy):
        return ""
    if policy.parent.name == label:
        return _stamp_of_all([policy.parent])
    names = sorted(glob.glob(f"{glob.escape(policy.stem)}.*", root_dir=policy.parent))
    return _stamp_of_all([policy.parent / name for name in names])


def _stamp_of_all(places: Sequence[Path]) -> str:
    files = [file for place in places for file in _files_at(place)]
    return digest([os.path.basename(file) for file in files], stamp(files))


def _files_at(place: Path) -> Iterator[str]:
    if not os.path.isdir(place):
        yield str(place)
    for folder, inner, names in os.walk(place):
        inner[:] = sorted(name for name in inner if name != "__pycache__")
        yield from (f"{folder}/{name}" for name in sorted(names))


def is_being_saved(policy: Path) -> bool:
    """`lerobot-train` writes a model's files in place, with the postprocessor last, and then the training state."""
    if not os.path.isdir(policy):
        return False
    try:
        json.loads((policy / _WRITTEN_LAST).read_bytes())
    except (FileNotFoundError, ValueError):
        return not os.path.exists(policy.parent / "training_state/training_step.json")
    except OSError:  # the evaluation says why it cannot be read
        pass
    return False


def conditions(context: Context) -> dict[str, str | SimAssetsError]:
    """By the name of each entry, a digest of what it decides of a result, or else why it cannot be used."""
    found: dict[str, str | SimAssetsError] = {}
    for watched in context.settings.checkpoints:
        try:
            found[watched.title] = _conditions_of(watched, context.home.root)
        except (SimAssetsError, OSError) as error:
            found[watched.title] = SimAssetsError(str(error))
    return found


def _conditions_of(watched: WatchedCheckpoints, root: Path) -> str:
    from sim_assets.evaluation.setting import Setting

    setting = Setting.of(watched.options_for(watched.path), None, root)
    draw = setting.first
    return digest(
        VERSION,
        watched.model_dump(exclude=_NOT_CONDITIONS | _COVERED_BY_CONTENT, exclude_none=True),
        draw.collection.family,
        draw.scene.digest if draw.scene else None,
        [draw.controller["code"], draw.controller["name"]] if draw.controller else None,
        draw.profile if watched.profile else None,
        setting.textures.names,
    )
