"""The one folder that holds everything the platform writes. This module owns its layout."""

import os
from dataclasses import dataclass
from pathlib import Path

from filelock import BaseFileLock, FileLock

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.names import natural_key
from sim_assets.common.paths import resolve
from sim_assets.common.publish import write_file
from sim_assets.common.stored import MARKER, require_version
from sim_assets.common.textfiles import json_bytes, read_json_object
from sim_assets.home.manifest import Manifest, Partition, read_manifest, write_manifest
from sim_assets.home.settings import TEMPLATE

FORMAT_VERSION = 1
HOME_VARIABLE = "SIM_ASSETS_HOME"

_OUTPUT_FOLDERS = {
    "collected_episodes": "collected",
    "accepted_exports": "exports",
    "lerobot_datasets": "datasets",
    "state_renders": "renders",
    "action_replays": "replays",
    "debug_views": "debug_views",
    "qa_reports": "qa",
    "diff_gifs": "diff_gifs",
    "golden_sets": "goldens",
    "capture_qa_reports": "capture_qa",
    "capture_diff_gifs": "capture_diff_gifs",
}


@dataclass(frozen=True)
class Home:
    root: Path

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

    def create(self) -> None:
        if self.exists():
            return
        if self.root.is_file():
            raise SimAssetsError(f"{self.root}: is a file. Name a new or empty folder with --home.")
        # The graph deletes outputs that it no longer wants, so it must own these folders outright.
        if taken := [name for name in _OUTPUT_FOLDERS.values() if (self.root / name).exists()]:
            raise SimAssetsError(
                f"{self.root}: is not a sim_assets home, yet already holds `{taken[0]}`, which a home would "
                "overwrite. Name a new or empty folder with --home."
            )
        if not self.settings_path.exists():
            write_file(self.settings_path, TEMPLATE.encode())
        write_file(self.root / MARKER, json_bytes({"format_version": FORMAT_VERSION}))

    @property
    def settings_path(self) -> Path:
        return self.root / "sim_assets.yaml"

    @property
    def dagster(self) -> Path:
        return self.root / "dagster"

    def outputs(self, asset: str, partition: Partition | None = None) -> Path:
        return self.root.joinpath(_OUTPUT_FOLDERS[asset], *(partition or ()))

    def manifest_path(self, asset: str, partition: Partition) -> Path:
        return self.root / "manifests" / asset / f"{partition}.json"

    def manifest(self, asset: str, partition: Partition) -> Manifest:
        return read_manifest(self.manifest_path(asset, partition))

    def save_manifest(self, asset: str, partition: Partition, manifest: Manifest) -> None:
        write_manifest(self.manifest_path(asset, partition), manifest)

    def partitions(self, asset: str) -> list[Partition]:
        """The partitions of `asset` that have a manifest."""
        folder = self.root / "manifests" / asset
        found = [Partition(*path.relative_to(folder).with_suffix("").parts) for path in folder.rglob("*.json")]
        return sorted(found, key=lambda partition: natural_key(str(partition)))

    def lock(self, *name: str) -> BaseFileLock:
        path = self.root.joinpath("locks", *name)
        path.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(f"{path}.lock")

    def stored(self, path: Path) -> str:
        """`path` as manifests keep it: relative if it is inside the home, so that the home can move."""
        return "." if path == self.root else str(path).removeprefix(f"{self.root}/")

    def resolve(self, stored: str) -> Path:
        return Path(os.path.normpath(self.root / os.path.expanduser(stored)))
