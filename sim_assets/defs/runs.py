"""Telling one home's runs from all the others in an instance."""

import dagster as dg

from sim_assets.common.errors import SimAssetsError
from sim_assets.defs.jobs import OWN_RUN_TAG
from sim_assets.defs.naming import Naming
from sim_assets.home.layout import Home
from sim_assets.home.liveness import signs_of_life
from sim_assets.home.partition import WHOLE
from sim_assets.stages.base.jobs import Job
from sim_assets.stages.graph.assets import JOBS, Task

PARTITION_TAG = "dagster/partition"
_UNFINISHED = [
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]


def is_run_of(run: dg.DagsterRun, naming: Naming, job_name: str) -> bool:
    """The name alone does not tell, since another code location may have a job of that name."""
    return run.job_name == naming.name(job_name) and OWN_RUN_TAG in run.tags


def jobs_of(run: dg.DagsterRun, naming: Naming) -> list[Job]:
    """The job that it is a run of. A run from the UI counts for each job that shares an asset with it."""
    for job in JOBS:
        if is_run_of(run, naming, job.name):
            return [job]
    selected = run.asset_selection or ()
    return [job for job, members in JOBS.items() if any(naming.asset_key(stage) in selected for stage in members)]


def tasks_in_flight(instance: dg.DagsterInstance, home: Home, naming: Naming) -> set[Task]:
    """A run whose process has died does not count, whether or not anything has marked it as failed."""
    dead = {sign.run_id for sign in signs_of_life(home) if sign.is_dead}
    found = set()
    for record in instance.get_run_records(dg.RunsFilter(statuses=_UNFINISHED)):
        run = record.dagster_run
        key = run.tags.get(PARTITION_TAG)
        for job in jobs_of(run, naming) if run.run_id not in dead else ():
            try:
                found.add(Task(job, JOBS[job][0].partitioning.parse(key) if key else WHOLE))
            except SimAssetsError:  # a key of another asset in the run, or one that was mistyped in the UI
                continue
    return found
