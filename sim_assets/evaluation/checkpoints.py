"""What a LeRobot checkpoint's files say of it, read without LeRobot."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import folder_checksum
from sim_assets.common.lfs import pointer_message
from sim_assets.common.paths import resolve
from sim_assets.common.textfiles import read_json_object, validate

_CONFIG = "config.json"
_PREPROCESSOR = "policy_preprocessor.json"
_POSTPROCESSOR = "policy_postprocessor.json"
_TRAINING = "train_config.json"
_PLACES = ("", "pretrained_model", "last/pretrained_model", "checkpoints/last/pretrained_model")
"""The model's own folder, that of one step, that of all steps, and that of a whole training run."""


class _Feature(BaseModel):
    shape: list[int]


class _Config(BaseModel):
    type: str
    input_features: dict[str, _Feature]
    output_features: dict[str, _Feature]


class _Step(BaseModel):
    registry_name: str | None = None
    config: dict[str, Any] = {}


class _Pipeline(BaseModel):
    steps: list[_Step]


class _Dataset(BaseModel):
    root: str | None = None
    subfolder: str | None = None


class _Training(BaseModel):
    dataset: _Dataset = _Dataset()


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    type: str
    inputs: dict[str, list[int]]
    outputs: dict[str, list[int]]
    """Shapes by the features' names in the dataset. A picture's channels come first."""
    renamed: dict[str, str]
    """From the policy's name to the dataset's, where they differ."""
    dataset: Path | None
    """As the training run was given it, so it may be relative."""

    @classmethod
    def at(cls, folder: Path) -> "Checkpoint":
        found = [folder / place for place in _PLACES if (folder / place / _CONFIG).is_file()]
        if not found and (files := sorted(folder.glob("[!_.]*.py"))):
            raise SimAssetsError(
                f"{folder}: has no {_CONFIG}, so it is no LeRobot checkpoint. For a policy of your own, name its file, "
                f"such as {files[0]}."
            )
        if not found:
            raise SimAssetsError(
                f"{folder}: has no {_CONFIG}, so it is no LeRobot checkpoint. Name a folder such as "
                "checkpoints/last/pretrained_model."
            )
        path = resolve(found[0])
        for name in (_PREPROCESSOR, _POSTPROCESSOR):
            if not (path / name).is_file():
                raise SimAssetsError(
                    f"{path}: has no {name}. It is incomplete, or from before LeRobot 0.4; convert such a one with "
                    "`python -m lerobot.processor.migrate_policy_normalization`."
                )
        for weights in path.glob("*.safetensors"):
            if pointer := pointer_message(weights):
                raise SimAssetsError(pointer)
        config = validate(_Config, read_json_object(path / _CONFIG, allow_nan=True), path / _CONFIG)
        pipeline = validate(_Pipeline, read_json_object(path / _PREPROCESSOR), path / _PREPROCESSOR)
        renamed = {new: old for step in pipeline.steps for old, new in step.config.get("rename_map", {}).items()}
        return cls(
            path=path,
            type=config.type,
            inputs={renamed.get(name, name): feature.shape for name, feature in config.input_features.items()},
            outputs={renamed.get(name, name): feature.shape for name, feature in config.output_features.items()},
            renamed=renamed,
            dataset=_dataset_named_in(path / _TRAINING),
        )

    @property
    def written(self) -> float:
        """When it was saved, or later if it was copied."""
        return (self.path / _CONFIG).stat().st_mtime

    def digest(self) -> str:
        """Covers its weights, its settings and its processors, wherever they lie."""
        files = (path for path in self.path.rglob("*") if path.is_file())
        names = (path.relative_to(self.path).as_posix() for path in files)
        ignored = (_TRAINING, "README.md")
        return folder_checksum(self.path, [name for name in names if name not in ignored and name[0] != "."])


def _dataset_named_in(path: Path) -> Path | None:
    if not path.is_file():
        return None
    named = validate(_Training, read_json_object(path, allow_nan=True), path).dataset
    return Path(named.root, named.subfolder or "").expanduser() if named.root else None
