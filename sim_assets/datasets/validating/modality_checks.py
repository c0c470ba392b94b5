"""Whether GR00T's `meta/modality.json` describes the dataset. LeRobot never reads it, so a fault is a warning."""

import math
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from sim_assets.common.textfiles import UnreadableText
from sim_assets.datasets.validating.findings import Fault
from sim_assets.datasets.validating.info import Info
from sim_assets.datasets.validating.meta_files import BrokenIndex, conforming, read_document


class _Entry(BaseModel):
    model_config = ConfigDict(defer_build=True)

    original_key: str | None = None


class _Slice(_Entry):
    start: int
    end: int


class _Modality(BaseModel):
    model_config = ConfigDict(defer_build=True)

    state: dict[str, _Slice] = {}
    action: dict[str, _Slice] = {}
    video: dict[str, _Entry] = {}
    annotation: dict[str, _Entry] | None = None


def check_modality(root: Path, info: Info) -> Iterator[Fault]:
    path = root / "meta/modality.json"
    if not path.exists():
        return
    try:
        texts = list(_mismatches(conforming(_Modality, read_document(path), "it"), info))
    except (BrokenIndex, UnreadableText) as error:
        texts = [str(error).removeprefix(f"{path}: ").rstrip(".")]
    for text in texts:
        yield Fault.warning("modality", path, f"{text}. Correct it before training GR00T")


def _mismatches(modality: _Modality, info: Info) -> Iterator[str]:
    for section, default, groups in (
        ("state", "observation.state", modality.state),
        ("action", "action", modality.action),
    ):
        for name, group in groups.items():
            key = group.original_key or default
            if key not in info.features:
                yield f"`{section}.{name}` names `{key}`, which is not a feature"
            elif not 0 <= group.start < group.end <= (width := math.prod(info.features[key].shape)):
                yield f"`{section}.{name}` takes the values {group.start} to {group.end} of `{key}`, which has {width}"
    for name, entry in modality.video.items():
        key = entry.original_key or f"observation.images.{name}"
        if key not in info.keys_of("video") and (entry.original_key or name) not in info.keys_of("video"):
            yield f"`video.{name}` names `{key}`, which is not a video of the dataset"
    for name, entry in (modality.annotation or {}).items():
        key = entry.original_key or f"annotation.{name}"
        if key not in info.features:
            yield f"`annotation.{name}` names `{key}`, which is not a feature"
