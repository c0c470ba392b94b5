"""Two ways in which the pinned Dagster's `gpu` pool would keep a run waiting for ever."""

import time

import dagster as dg
from dagster._core.errors import raise_execution_interrupts
from dagster._core.execution.plan.active import ActiveExecution

GPU_POOL = "gpu"
_POLL_S = 0.2


def restore_slots(instance: dg.DagsterInstance) -> None:
    """`dagster run wipe` deletes a pool's slots but keeps its limit, so that they are never made again."""
    storage = instance.event_log_storage
    for pool in storage.get_pool_limits():
        if pool.name == GPU_POOL and pool.limit and not storage.get_concurrency_info(GPU_POOL).slot_count:
            if pool.from_default:
                storage.initialize_concurrency_limit_to_default(GPU_POOL)
            else:
                storage.set_concurrency_slots(GPU_POOL, pool.limit)


def _sleep(execution: ActiveExecution) -> None:
    with raise_execution_interrupts():
        time.sleep(max(execution.sleep_interval(), _POLL_S))


def sleep_while_waiting() -> None:
    """A run that waits for a slot would otherwise keep a core busy, and ignore both Ctrl-C and a cancel."""
    ActiveExecution.sleep_til_ready = _sleep  # type: ignore[method-assign, assignment]
