"""The versions that are to be published: finding them, and making sure that they are whole."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import FileRecord, digest
from sim_assets.common.names import counted, safe_name
from sim_assets.common.sound_files import SoundFiles
from sim_assets.common.versions import version_number
from sim_assets.datasets import lineage
from sim_assets.datasets.split import SUFFIX
from sim_assets.datasets.versions import FOLDER, Versions

INFO = "meta/info.json"
"""No loader opens a dataset without it."""


class DamagedVersion(SimAssetsError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path}: is missing or is not what was built, so its version is not published. "
            "`sim-assets verify` builds it again."
        )


@dataclass(frozen=True)
class Outgoing:
    """A version whose files had their hashes when it was opened."""

    root: Path
    record: lineage.Record
    files: dict[str, FileRecord]
    strays: list[str]
    """Files that someone has added to its folder since it was built."""

    @cached_property
    def label(self) -> str:
        """Such as `v0002-3fa9c2d1e07b`. Two homes can each have a `v0002`, but one label means one set of bytes."""
        return f"{self.record.version}-{digest(self.files)[:12]}"

    @property
    def warnings(self) -> list[str]:
        if not self.strays:
            return []
        return [
            f"{self.root}: {counted(len(self.strays), 'file')} that sim-assets did not build, such as "
            f"{self.strays[0]}, stayed behind."
        ]


def open_version(root: Path) -> Outgoing:
    """Raises `DamagedVersion` or `NoLineage`. Files that the builds know to be sound are not read."""
    record = lineage.read_record(root)
    name = record.name.removesuffix(SUFFIX)
    if safe_name(name) != name or not version_number(record.version):
        raise DamagedVersion(root / lineage.RECORD)
    files = lineage.read_files(root)
    if INFO not in files:
        raise DamagedVersion(root / lineage.FILES)
    sound = Versions.holding(root).sound_files() if _is_in_a_store(root) else SoundFiles()
    if changed := sound.changed_file(root, files):
        raise DamagedVersion(changed)
    files |= {name: FileRecord.of(root / name) for name in (lineage.FILES, lineage.RECORD)}
    present = (os.path.join(folder, name) for folder, _, names in os.walk(root) for name in names)
    strays = {path.removeprefix(f"{root}/") for path in present} - files.keys()
    return Outgoing(root, record, files, sorted(strays))


def validation_of(root: Path) -> Path | None:
    """The version of the validation dataset that was current when this one last was. A copy has none."""
    if not _is_in_a_store(root):
        return None
    training = Versions.holding(root)
    validation = training.validation
    retired = training.history().retired.get(root.name)
    if training.current() == root or retired is None:
        return validation.current()
    ends = validation.history().retired
    for version in validation.all():
        if version == validation.current() or (version.name in ends and ends[version.name] >= retired):
            # One that came later may hold episodes that this version trains on.
            return None if _episode_ids(version) & _episode_ids(root) else version
    return None


def has_validation_now(root: Path) -> bool:
    """Whether the dataset that this is a version of has a validation dataset today."""
    return _is_in_a_store(root) and Versions.holding(root).validation.current() is not None


def _episode_ids(root: Path) -> set[str]:
    return {entry.episode_id for entry in lineage.read_entries(root)}


def _is_in_a_store(root: Path) -> bool:
    return root.parent.parent.name == FOLDER
