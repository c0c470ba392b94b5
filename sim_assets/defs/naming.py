"""What one home's assets, jobs and partitions are called in Dagster."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import dagster as dg

from sim_assets.common.errors import SimAssetsError
from sim_assets.home.partition import Partitioning
from sim_assets.stages.base.stage import Stage

_PARTITIONS = {
    Partitioning.TASK: "family_task",
    Partitioning.FAMILY: "family",
    Partitioning.CAPTURE: "capture",
    Partitioning.CHECKPOINT: "checkpoint",
}


@dataclass(frozen=True)
class Naming:
    prefix: tuple[str, ...] = ()

    @classmethod
    def of(cls, key_prefix: str | Sequence[str] | None) -> "Naming":
        parts = key_prefix.split("/") if isinstance(key_prefix, str) else list(key_prefix or ())
        if not all(re.fullmatch(r"[A-Za-z0-9_]+", part) for part in parts):
            raise SimAssetsError(
                f"key_prefix {key_prefix!r} cannot be part of a Dagster name. Use letters, digits and underscores."
            )
        return cls(tuple(parts))

    def name(self, plain: str) -> str:
        """Of a job, sensor, schedule, resource or group."""
        return "_".join([*self.prefix, plain])

    def asset_key(self, stage: Stage[Any]) -> dg.AssetKey:
        return dg.AssetKey([*self.prefix, stage.name])

    def partitions_name(self, partitioning: Partitioning) -> str:
        return self.name(_PARTITIONS[partitioning])

    def partitions(self, partitioning: Partitioning) -> dg.DynamicPartitionsDefinition:
        return dg.DynamicPartitionsDefinition(name=self.partitions_name(partitioning))


class PartitionsDefinitions(NamedTuple):
    """The partitions of one home's assets. The sensor `keep_current` adds their keys.

    Attributes:
        tasks: Of the episode assets, with keys such as `cube_stack|task_0000`.
        families: Of `lerobot_datasets`.
        capture_runs: Of `captures` and the assets after it.
        checkpoints: Of `policy_evaluations`, with keys such as `act@005000`.
    """

    tasks: dg.DynamicPartitionsDefinition
    families: dg.DynamicPartitionsDefinition
    capture_runs: dg.DynamicPartitionsDefinition
    checkpoints: dg.DynamicPartitionsDefinition


def partitions_definitions(key_prefix: str | Sequence[str] | None = None) -> PartitionsDefinitions:
    """The partitions definitions, for your own assets to share.

    Args:
        key_prefix: The one that was given to `build_definitions`.

    Returns:
        Those of tasks, of families, of capture runs and of checkpoints.

    Raises:
        SimAssetsError: If the prefix cannot be part of a Dagster name.
    """
    naming = Naming.of(key_prefix)
    return PartitionsDefinitions(
        tasks=naming.partitions(Partitioning.TASK),
        families=naming.partitions(Partitioning.FAMILY),
        capture_runs=naming.partitions(Partitioning.CAPTURE),
        checkpoints=naming.partitions(Partitioning.CHECKPOINT),
    )
