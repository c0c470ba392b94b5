"""Ending runs whose process has died. Dagster would leave them started, holding their GPU slot.

A run holds a file lock while it lives, and so does each step. The kernel lets go of it however the process ends.
"""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg

from sim_assets.deployment.pool import restore_slots
from sim_assets.home.layout import Home

_LAUNCHED = [dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]
UNFINISHED = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.NOT_STARTED, *_LAUNCHED]
_STARTING_S = 180


@contextmanager
def alive(home: Home, run_id: str, step: str = "") -> Iterator[None]:
    """The file goes when the block ends, so one that is there and not locked was left by a death."""
    path = home.root / "locks/runs" / f"{run_id}.{step}"
    path.parent.mkdir(parents=True, exist_ok=True)
    hidden = path.with_name(f".{path.name}")
    with hidden.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        hidden.replace(path)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def _has_died(path: Path) -> bool:
    try:
        with path.open("r+") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return path.exists()
    except (BlockingIOError, FileNotFoundError):
        return False


def end_orphans(instance: dg.DagsterInstance, home: Home) -> int:
    """Returns how many runs it ended."""
    folder, ended = home.root / "locks/runs", 0
    files = list(folder.glob("[!.]*"))
    dead = [path for path in files if _has_died(path)]
    for record in instance.get_run_records(dg.RunsFilter(statuses=[dg.DagsterRunStatus.NOT_STARTED, *_LAUNCHED])):
        run = record.dagster_run
        never_began = (
            not any(path.stem.startswith(run.run_id) for path in files)
            and time.time() - record.update_timestamp.timestamp() > _STARTING_S
        )
        if any(path.name.startswith(run.run_id) for path in dead) or (
            never_began and not (folder / f"{run.run_id}.").exists()
        ):
            if (folder / f"{run.run_id}.") in set(files) - set(dead):  # it still waits for the step's worker
                instance.run_launcher.terminate(run.run_id)
            instance.report_run_failed(run, "The process that was executing this run died without finishing it.")
            instance.event_log_storage.free_concurrency_slots_for_run(run.run_id)
            ended += 1
    for path in dead:
        instance.event_log_storage.free_concurrency_slots_for_run(path.name.partition(".")[0])
        path.unlink(missing_ok=True)
    restore_slots(instance)
    return ended
