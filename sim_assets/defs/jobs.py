"""The jobs."""

from typing import Any

import dagster as dg

from sim_assets.deployment.executor import QUEUE_TAG
from sim_assets.deployment.liveness import alive
from sim_assets.stages.jobs import JOB_ASSETS

_DESCRIPTIONS = {
    "collect_episodes": "Records one task's attempts.",
    "render_images": "Renders every state of one task's demos, where their source asks for that.",
    "export_episodes": "Validates one task's episodes and exports the accepted ones.",
    "build_datasets": "Brings one family's LeRobot dataset up to date with its exports.",
    "index_goldens": "Lists and verifies the current golden sets.",
    "check_episodes": "Renders and replays one task's episodes again, and compares them with the recordings.",
    "check_captures": "Checks one capture run, and animates its failed frames.",
}
_A_DAY = {"dagster/max_runtime": str(24 * 3600)}


@dg.op(tags={QUEUE_TAG: "cpu"})
def read_back(context: dg.OpExecutionContext, home: dg.ResourceParam[Any]) -> None:
    from sim_assets.stages import verifying

    with alive(home.home, context.run_id, "read_back"):
        found = verifying.verify_outputs(home)
    for damage in found:
        context.log.warning(f"{damage.path} is damaged{', and will be rebuilt' * damage.rebuilt}.")
    if lost := [str(damage.path) for damage in found if not damage.rebuilt]:
        raise dg.Failure(f"Damaged, and not to be made again: {', '.join(lost[:5])}. Restore these from a backup.")


@dg.job(
    description="Checks every stored output against its hash. The sensor then rebuilds what is damaged.", tags=_A_DAY
)
def verify_outputs() -> None:
    read_back()


JOBS: list[Any] = [
    *(
        dg.define_asset_job(name, list(assets), description=_DESCRIPTIONS[name], tags=_A_DAY)
        for name, assets in JOB_ASSETS.items()
    ),
    verify_outputs,
]
