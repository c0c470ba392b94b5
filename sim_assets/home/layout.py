"""The one folder that holds everything the platform writes. Each asset declares its own folder in it."""

import glob
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from filelock import BaseFileLock, FileLock

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.paths import resolve
from sim_assets.common.publish import write_file
from sim_assets.common.stored import MARKER, SETTINGS, require_version
from sim_assets.common.textfiles import json_bytes, read_json_object
from sim_assets.home.partition import Partition, Partitioning, in_order
from sim_assets.home.settings import TEMPLATE

FORMAT_VERSION = 1
HOME_VARIABLE = "SIM_ASSETS_HOME"
# The folders of outputs that more than one asset needs to find.
EXPORTS = "exports"
DATASETS = "datasets"
SHAPED = f"{DATASETS}/.shaped"
GOLDENS = "goldens"


@dataclass(frozen=True)
class Home:
    root: Path
    scratch: Path | None = None
    """Takes the place of `root` for the records, while a run is only rehearsed."""

    @classmethod
    def locate(cls, path: Path | str | None = None) -> "Home":
        """`path`, else `SIM_ASSETS_HOME`, else `./sim-assets-home`. It need not exist yet."""
        home = cls(resolve(os.path.expanduser(path or os.environ.get(HOME_VARIABLE) or "sim-assets-home")))
        if home.exists():
            marker = home.root / MARKER
            require_version(read_json_object(marker).get("format_version"), FORMAT_VERSION, marker)
        return home

    def exists(self) -> bool:
        return (self.root / MARKER).is_file()

    def require(self) -> None:
        if not self.exists():
            raise SimAssetsError(
                f"{self.root}: there is no sim_assets home here. Make one with `sim-assets run SOURCE` or "
                "`sim-assets demo`, or name yours with --home."
            )

    def create(self, output_folders: Iterable[str]) -> None:
        """Refuses as `require_room` does."""
        if self.exists():
            return
        self.require_room(output_folders)
        if not self.settings_path.exists():
            write_file(self.settings_path, TEMPLATE.encode())
        write_file(self.root / MARKER, json_bytes({"format_version": FORMAT_VERSION}))

    def require_room(self, output_folders: Iterable[str]) -> None:
        """Refuses a place that is no home yet has one of those folders, since the graph deletes strays there."""
        if self.exists():
            return
        if self.root.is_file():
            raise SimAssetsError(f"{self.root}: is a file. Name a new or empty folder with --home.")
        for name in output_folders:
            if (self.root / name).exists():
                raise SimAssetsError(
                    f"{self.root}: is not a sim_assets home, yet already holds `{name}`, which a home would "
                    "overwrite. Name a new or empty folder with --home."
                )

    @property
    def records(self) -> Path:
        """The folder of the manifests, the locks and what is remembered of decisions."""
        return self.scratch or self.root

    @property
    def settings_path(self) -> Path:
        return self.root / SETTINGS

    @property
    def edits_path(self) -> Path:
        return self.root / "edits.yaml"

    @property
    def dagster(self) -> Path:
        return self.root / "dagster"

    def manifest_path(self, asset: str, partition: Partition) -> Path:
        return Path(f"{self.records}/manifests/{asset}/{partition}.json")

    def stored_partitions(self, asset: str, partitioning: Partitioning, family: str | None = None) -> list[Partition]:
        """The partitions that have a manifest of `asset`, which may be `*`. `family` narrows a list of tasks."""
        names = [glob.escape(family) if family else "*", "*"][: partitioning.depth]
        folder = f"{self.records}/manifests"
        found = glob.glob(f"{asset}/{'/'.join(names)}.json", root_dir=folder)
        files = [name for name in found if os.path.isfile(f"{folder}/{name}")]
        return in_order(Partition(*name.removesuffix(".json").split("/")[1:]) for name in files)

    def stored_tasks(self, family: str | None = None) -> list[Partition]:
        """The tasks, by default of all families, that have any manifest or a folder of exports."""
        pattern = f"{glob.escape(family) if family else '*'}/*/"
        exported = [Partition(*Path(name).parts) for name in glob.glob(pattern, root_dir=self.root / EXPORTS)]
        return in_order([*self.stored_partitions("*", Partitioning.TASK, family), *exported])

    def has_traces(self, partition: Partition) -> bool:
        """Whether any asset has a manifest or a folder of that partition."""
        name = glob.escape(str(partition))
        manifests = glob.glob(f"manifests/*/{name}.json", root_dir=self.records)
        return bool(manifests or glob.glob(f"*/{name}/", root_dir=self.root))

    def lock(self, *name: str) -> BaseFileLock:
        path = self.records.joinpath("locks", *name)
        path.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(f"{path}.lock")

    def stored(self, path: Path) -> str:
        """`path` as manifests keep it: relative if it is inside the home, so that the home can move."""
        return "." if path == self.root else str(path).removeprefix(f"{self.root}/")

    def resolve(self, stored: str) -> Path:
        return Path(os.path.normpath(self.root / os.path.expanduser(stored)))
