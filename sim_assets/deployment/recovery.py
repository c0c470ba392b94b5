"""Ending runs whose process has died. Dagster would leave them started, holding their GPU slot."""

import time

import dagster as dg

from sim_assets.defs.assets import GPU_POOL
from sim_assets.defs.jobs import OWN_RUN_TAG
from sim_assets.deployment import dagster_internals
from sim_assets.home.layout import Home
from sim_assets.home.liveness import signs_of_life

_LAUNCHED = [
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]
START_LIMIT_S = 900
"""How long a process of Dagster's may take to start. On a loaded machine, its own 60 and 180 s are too short."""


def end_orphans(instance: dg.DagsterInstance, home: Home) -> None:
    """Only a run that left a lock in this home, or that is of one of its jobs, is ever ended."""
    signs = signs_of_life(home)
    for record in instance.get_run_records(dg.RunsFilter(statuses=_LAUNCHED)):
        run = record.dagster_run
        own = [sign for sign in signs if sign.run_id == run.run_id]
        if not any(sign.is_dead for sign in own) and (own or not _never_began(record, home)):
            continue
        if any(not sign.is_of_step and not sign.is_dead for sign in own):  # it still waits for the step's worker
            dagster_internals.terminate(instance, run.run_id)
        dagster_internals.mark_failed(
            instance, run, "The process that was executing this run died without finishing it."
        )
        dagster_internals.free_slots(instance, run.run_id)
    for sign in signs:
        if sign.is_dead:
            dagster_internals.free_slots(instance, sign.run_id)
            sign.path.unlink(missing_ok=True)
    dagster_internals.restore_slots(instance, GPU_POOL)


def _never_began(record: dg.RunRecord, home: Home) -> bool:
    run = record.dagster_run
    if run.tags.get(OWN_RUN_TAG) != "sim_assets" or time.time() - record.update_timestamp.timestamp() <= START_LIMIT_S:
        return False
    return all(sign.run_id != run.run_id for sign in signs_of_life(home))  # it may have begun just now
