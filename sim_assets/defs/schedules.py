"""The nightly regression and the weekly verification."""

import dagster as dg

from sim_assets.defs.assets import FORCE_TAG, SAMPLE_TAG
from sim_assets.defs.jobs import VERIFY_OUTPUTS
from sim_assets.defs.wiring import Wiring
from sim_assets.home.layout import Home
from sim_assets.home.partition import Partition, in_order
from sim_assets.stages.base.jobs import CHECK_EPISODES
from sim_assets.stages.graph.assets import JOBS


def _worth_repeating(home: Home) -> dict[Partition, list[str]]:
    """The assets of each task that have something to make again."""
    found: dict[Partition, list[str]] = {}
    for stage in JOBS[CHECK_EPISODES]:
        for partition in stage.stored_partitions(home):
            if stage.nightly_rows(stage.salvaged(home, partition)):
                found.setdefault(partition, []).append(stage.name)
    return found


def build_nightly_regression(wiring: Wiring) -> dg.ScheduleDefinition:
    @dg.schedule(
        name=wiring.naming.name("nightly_regression"),
        description="Renders and replays a sample of episodes anew, on the GPU, and compares them with their goldens.",
        cron_schedule="0 2 * * *",
        job_name=wiring.naming.name(CHECK_EPISODES.name),
        default_status=dg.DefaultScheduleStatus.STOPPED,
        required_resource_keys={wiring.home_key},
    )
    def nightly_regression(context: dg.ScheduleEvaluationContext) -> list[dg.RunRequest] | dg.SkipReason:
        opened = wiring.open_home(context.resources)
        automation = opened.settings.automation
        assets = _worth_repeating(opened.home)
        if not assets:
            return dg.SkipReason("No episode has been rendered or replayed yet.")
        partitions = in_order(assets)
        count = min(automation.nightly_tasks, len(partitions))
        first = context.scheduled_execution_time.toordinal() * count
        tonight = [partitions[(first + offset) % len(partitions)] for offset in range(count)]
        return [
            dg.RunRequest(
                run_key=partition.key,
                partition_key=partition.key,
                tags={FORCE_TAG: ",".join(assets[partition]), SAMPLE_TAG: str(automation.nightly_episodes)},
            )
            for partition in tonight
        ]

    return nightly_regression


def build_weekly_verification(wiring: Wiring) -> dg.ScheduleDefinition:
    return dg.ScheduleDefinition(
        name=wiring.naming.name("weekly_verification"),
        description="Checks every stored output against its hash.",
        cron_schedule="0 4 * * 0",
        job_name=wiring.naming.name(VERIFY_OUTPUTS),
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
