"""The jobs that assets can join. Their members and their order follow from the assets' declarations."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sim_assets.home.partition import Partition

if TYPE_CHECKING:
    from sim_assets.home.context import Context


@dataclass(frozen=True)
class Job:
    """Assets that are made in one run. They must be partitioned alike."""

    name: str
    description: str
    only_if: Callable[[Context, Partition], bool] | None = None
    """Which partitions need it. By default, all do."""
    after: str | None = None
    """A job that goes first although it reads this one's assets. Its partitions that really do are put off."""
    gives_way: bool = False
    """Whether the sensor starts no more of its runs than there are GPUs, so that other work gets its turn."""


RENDER_IMAGES = Job(
    "render_images",
    "Renders every state of one task's demos, where their source asks for that.",
    only_if=lambda context, partition: context.rerenders(partition),
)
EXPORT_EPISODES = Job("export_episodes", "Validates one task's episodes and exports the accepted ones.")
CHECK_EPISODES = Job(
    "check_episodes", "Renders and replays one task's episodes again, and compares them with the recordings."
)
CHECK_CAPTURES = Job("check_captures", "Checks one capture run, and animates its failed frames.")
