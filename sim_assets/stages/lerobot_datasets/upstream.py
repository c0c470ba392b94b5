"""The manifests that a dataset is built from."""

from typing import NamedTuple

from sim_assets.common.errors import SimAssetsError
from sim_assets.home.layout import Home
from sim_assets.home.partition import Partition
from sim_assets.home.rows import Manifest
from sim_assets.stages import accepted_exports, source_episodes
from sim_assets.stages.accepted_exports import Export
from sim_assets.stages.base.recordings import Recorded


class TaskManifests(NamedTuple):
    sources: Manifest[Recorded]
    exports: Manifest[Export]


def manifests_of(home: Home, task: Partition) -> TaskManifests:
    """Refuses if one is damaged, or is missing although the task has exports."""
    for stage in (source_episodes.STAGE, accepted_exports.STAGE):
        path = stage.manifest_path(home, task)
        if not path.exists() and any(accepted_exports.STAGE.outputs(home, task).glob("traj_*")):
            raise SimAssetsError(
                f"{path}: is missing, so the dataset is not changed. `sim-assets run` writes it again."
            )
    return TaskManifests(source_episodes.STAGE.manifest(home, task), accepted_exports.STAGE.manifest(home, task))
