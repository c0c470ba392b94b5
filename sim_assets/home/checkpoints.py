"""One look at the watched folders of checkpoints. It reads no file, and never refuses: datasets do not wait for it."""

import glob
import os
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from sim_assets.common.names import safe_name, short_hash
from sim_assets.evaluation.options import WatchedCheckpoints
from sim_assets.home.layout import Home
from sim_assets.home.partition import Partition
from sim_assets.home.settings import Settings

_MODEL = "pretrained_model"
_AVERAGED = "pretrained_model_ema"
_NOT_SEARCHED = ("training_state", "wandb", "__pycache__")
_MAX_DEPTH = 6


@dataclass(frozen=True)
class Found:
    path: Path
    """The folder of a LeRobot model, or a `FILE.py`."""
    watched: WatchedCheckpoints
    run: str
    """The series that it belongs to."""
    label: str
    """What tells it from the others of its run."""

    @property
    def step(self) -> int | None:
        if re.fullmatch("v[0-9]+", self.label):  # a version, as of the dataset that it was trained on
            return None
        numbers = re.findall("[0-9]{1,15}", self.label)
        return int(numbers[-1]) if numbers else None


@dataclass
class CheckpointScan:
    found: dict[Partition, Found] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def scan_checkpoints(home: Home, settings: Settings) -> CheckpointScan:
    scan = CheckpointScan()
    for watched in settings.checkpoints:
        root = home.resolve(watched.path)
        inside = [*_models(root, watched, home), *_policy_files(root, watched)]
        if not inside:
            scan.notes.append(
                f"{root}: holds no checkpoint yet, of LeRobot's or matching `{watched.policy_files}`. If it should, "
                "mount it, or correct `path` or `policy_files` in `checkpoints`."
            )
        for found in inside:
            name = f"{found.run}@{found.label}"
            if Partition(safe_name(name)) in scan.found:
                name += f"_{short_hash(str(found.path.relative_to(root)))}"
            scan.found[Partition(safe_name(name))] = found
    return scan


def _models(root: Path, watched: WatchedCheckpoints, home: Home) -> Iterator[Found]:
    for folder in _model_folders(root, home):
        names = [name for name in folder.relative_to(root).parts if name not in ("checkpoints", _MODEL, _AVERAGED)]
        label = names.pop() if names else "model"
        if folder.name == _AVERAGED:
            names.append("ema")
        yield Found(folder, watched, ".".join([watched.title, *names]), label)


def _model_folders(root: Path, home: Home) -> Iterator[Path]:
    """Links are followed last, so that one such as `best` adds nothing when what it leads to is there too."""
    visited = {os.path.realpath(home.root)}
    folders = deque([root])
    links: deque[Path] = deque()
    while folders or links:
        folder = (folders or links).popleft()
        real = os.path.realpath(folder)
        if real in visited:
            continue
        visited.add(real)
        try:
            names = sorted(name for name in os.listdir(folder) if name[0] != "." and name not in _NOT_SEARCHED)
        except OSError:
            continue
        has_weights = any(name.endswith(".safetensors") for name in names)
        if folder.name in (_MODEL, _AVERAGED) or ("config.json" in names and has_weights):
            yield folder
        elif len(folder.parts) - len(root.parts) < _MAX_DEPTH:
            if "last" in names and any(name.isdecimal() for name in names):  # a copy may have made a folder of the link
                names.remove("last")
            for inner in filter(os.path.isdir, (folder / name for name in names)):
                (links if os.path.islink(inner) else folders).append(inner)


def _policy_files(root: Path, watched: WatchedCheckpoints) -> Iterator[Found]:
    """In `step_100/policy.py`, the folder is the label."""
    for name in sorted(glob.glob(watched.policy_files, root_dir=root)):
        path = root / name
        if path.name.startswith("_") or not os.path.isfile(path):
            continue
        names = list(Path(name).with_suffix("").parts)
        is_numbered = re.search("[0-9]", path.stem) is not None
        label = names.pop(-1 if is_numbered or len(names) == 1 else -2)
        yield Found(path, watched, ".".join([watched.title, *names]), label)
