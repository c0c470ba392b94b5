"""Which assets are made together, in the order in which they are made."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sim_assets.home.manifest import Partition

if TYPE_CHECKING:
    from sim_assets.stages.context import Context

JOB_ASSETS = {
    "collect_episodes": ("collected_episodes",),
    "render_images": ("source_episodes", "state_renders"),
    "export_episodes": ("source_episodes", "accepted_exports"),
    "build_datasets": ("lerobot_datasets",),
    "index_goldens": ("golden_sets",),
    "check_episodes": ("state_renders", "action_replays", "debug_views", "qa_reports", "diff_gifs"),
    "check_captures": ("captures", "capture_qa_reports", "capture_diff_gifs"),
}
"""A dataset waits only for the renders that are its pictures."""


def job_partitions(context: "Context") -> Iterator[tuple[str, Partition]]:
    for job, assets in JOB_ASSETS.items():
        for partition in context.partitions_of(assets[0]):
            if job != "render_images" or context.rerenders(partition):
                yield job, partition
