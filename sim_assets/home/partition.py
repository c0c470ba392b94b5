"""How a home's work is divided."""

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.names import natural_key, safe_name


class Partition(NamedTuple):
    """A family and one of its tasks. That of a dataset, a capture run or a checkpoint is just a name, with no task."""

    family: str
    task: str = ""

    def __str__(self) -> str:
        return f"{self.family}/{self.task}" if self.task else self.family

    @property
    def key(self) -> str:
        """Its partition key in Dagster."""
        return f"{self.family}|{self.task}" if self.task else self.family


WHOLE = Partition("all")
"""The one partition of an asset that is not partitioned."""


class Partitioning(Enum):
    """What one partition of an asset is. Each value is the form of its keys."""

    TASK = "family|task"
    FAMILY = "family"
    CAPTURE = "capture"
    CHECKPOINT = "checkpoint"
    NONE = "all"

    @property
    def depth(self) -> int:
        """How many names a key has."""
        return len(self.value.split("|"))

    def parse(self, key: str) -> Partition:
        """The partition with that key. Dagster's UI takes any text as a key, so one that cannot be ours is refused."""
        names = key.split("|")
        if len(names) != self.depth or any(safe_name(name) != name for name in names):
            raise SimAssetsError(
                f"{key!r} is not a partition of the form `{self.value}`, with names that can be folders. "
                "Delete it: partitions are added by themselves as episodes, capture runs and checkpoints arrive."
            )
        return Partition(*names)


def in_order(partitions: Iterable[Partition]) -> list[Partition]:
    """Each once, with `task_2` before `task_12`."""
    return sorted(set(partitions), key=lambda partition: natural_key(str(partition)))
