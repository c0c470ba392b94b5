"""What a team's asset gets when it takes `lerobot_datasets` as an input."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dagster as dg

from sim_assets.common.errors import SimAssetsError
from sim_assets.defs.wiring import Wiring
from sim_assets.home.layout import Home
from sim_assets.home.partition import Partitioning
from sim_assets.stages import lerobot_datasets


@dataclass(frozen=True)
class DatasetVersion:
    """The current version of a dataset, as an asset downstream of `lerobot_datasets` receives it.

    Attributes:
        name: The dataset's name, which is its partition key.
        version: Such as `v0003`.
        path: The version's own folder, which never changes. Give it to LeRobot as `root`.
        format: `v3.0` or `v2.1`.
        episodes: How many episodes it has.
        frames: How many rows it has.
        validation_path: The version of its validation split, if it has one.
    """

    name: str
    version: str
    path: Path
    format: str
    episodes: int
    frames: int
    validation_path: Path | None = None


def _current_version(home: Home, key: str) -> DatasetVersion | None:
    name = Partitioning.FAMILY.parse(key).family
    training, validation = lerobot_datasets.STAGE.sides(home, name)
    if training is None:
        return None
    path = home.root / training.path
    validation_path = home.root / validation.path if validation else None
    return DatasetVersion(name, path.name, path, training.format, training.episodes, training.frames, validation_path)


class _Inputs(dg.IOManager):
    def __init__(self, home: Home, datasets: dg.AssetKey) -> None:
        self._home = home
        self._datasets = datasets

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        """The stages have written their outputs themselves."""

    def load_input(self, context: dg.InputContext) -> DatasetVersion | dict[str, DatasetVersion]:
        """As Dagster's own managers do: one partition by itself, several or a `dict` annotation by their keys."""
        if context.asset_key != self._datasets:
            raise dg.Failure(f"{context.asset_key.to_user_string()} has no value to load. Name it in `deps` instead.")
        keys = context.asset_partition_keys
        try:
            versions = {key: version for key in keys if (version := _current_version(self._home, key))}
        except SimAssetsError as error:
            raise dg.Failure(str(error)) from None
        if len(keys) != 1 or _is_mapping(context.dagster_type.typing_type):
            return versions
        if not versions:
            raise dg.Failure(f"The dataset {keys[0]} has no version in {self._home.root}. See `sim-assets status`.")
        return versions[keys[0]]


def _is_mapping(annotation: Any) -> bool:
    return getattr(annotation, "__origin__", annotation) is dict


def build_io_manager(wiring: Wiring) -> dg.IOManagerDefinition:
    @dg.io_manager(required_resource_keys={wiring.home_key}, description="Loads a dataset's current version.")
    def sim_assets_io(context: dg.InitResourceContext) -> dg.IOManager:
        return _Inputs(wiring.open_home(context.resources).home, wiring.naming.asset_key(lerobot_datasets.STAGE))

    return sim_assets_io
