"""Reading stored outputs back against their hashes. What is damaged is marked, so that the next run rebuilds it."""

from sim_assets.home.context import Context
from sim_assets.stages.base.step import Damage, Step
from sim_assets.stages.graph.assets import STAGES


def verify_outputs(context: Context) -> list[Damage]:
    found = []
    for stage in STAGES.values():
        partitions = stage.verified_partitions(context.home)
        for done, partition in enumerate(partitions):
            context.progress(f"Verifying {stage.name} {partition}", done, len(partitions))
            found += stage.verify(Step(context, partition))
    return found


def after_rebuilding(context: Context, found: list[Damage]) -> list[Damage]:
    """`found` as it stands once a run has made again what it could."""
    for stage in STAGES.values():
        found = stage.reassess(context.home, found)
    return found
