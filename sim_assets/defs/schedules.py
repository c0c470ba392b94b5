"""The nightly regression and the weekly check."""

from typing import Any

import dagster as dg

from sim_assets.defs.assets import FORCE_TAG, SAMPLE_TAG
from sim_assets.defs.partitions import key_of


@dg.schedule(
    description="Renders and replays a sample of episodes anew, on the GPU, and compares them with their goldens.",
    cron_schedule="0 2 * * *",
    job_name="check_episodes",
    default_status=dg.DefaultScheduleStatus.STOPPED,
)
def nightly_regression(
    context: dg.ScheduleEvaluationContext, home: dg.ResourceParam[Any]
) -> list[dg.RunRequest] | dg.SkipReason:
    settings, day = home.settings.automation, context.scheduled_execution_time.toordinal()
    assets = ("state_renders", "action_replays")
    cells = [
        cell
        for cell in home.home.partitions(assets[0])
        if any(
            row.folder and not row.details.get("of") for asset in assets for row in home.home.manifest(asset, cell).rows
        )
    ]
    if not cells:
        return dg.SkipReason("No episode has been rendered or replayed yet.")
    tags, count = (
        {FORCE_TAG: ",".join(assets), SAMPLE_TAG: str(settings.nightly_episodes)},
        min(settings.nightly_tasks, len(cells)),
    )
    return [
        dg.RunRequest(partition_key=key_of(cells[(day * count + at) % len(cells)]), tags=tags) for at in range(count)
    ]


weekly_verification = dg.ScheduleDefinition(
    name="weekly_verification",
    description="Checks every stored output against its hash.",
    cron_schedule="0 4 * * 0",
    job_name="verify_outputs",
    default_status=dg.DefaultScheduleStatus.RUNNING,
)
