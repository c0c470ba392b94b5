"""Deleting old runs from a home's Dagster instance, and giving their space back."""

import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import dagster as dg

from sim_assets.common.disk import Meter
from sim_assets.common.publish import remove
from sim_assets.deployment import dagster_internals
from sim_assets.deployment.instance import open_instance
from sim_assets.deployment.location import NAMING
from sim_assets.home.layout import Home
from sim_assets.home.liveness import signs_of_life
from sim_assets.stages.graph.assets import STAGES

_FINISHED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]
_COMMON_DATABASES = ("history/runs.db", "history/runs/index.db")


@dataclass(frozen=True)
class PrunedHistory:
    runs: int = 0
    bytes: int = 0
    """For a dry run, only those of the runs' own files."""


def prune_history(home: Home, age: timedelta, dry_run: bool) -> PrunedHistory:
    """Keeps each partition's latest materialization: without it, the partition would look as if it was never made."""
    if not home.dagster.is_dir():
        return PrunedHistory()
    before = Meter().measure([home.dagster])
    with open_instance(home) as instance:
        finished = dg.RunsFilter(statuses=_FINISHED, updated_before=datetime.now(UTC) - age)
        old = dagster_internals.run_ids(instance, finished)
        needed = set()
        for stage in STAGES.values() if old else ():
            needed |= dagster_internals.runs_of_latest_materializations(instance, NAMING.asset_key(stage))
        unwanted = [run_id for run_id in old if run_id not in needed]
        if dry_run or not unwanted:
            files = [path for run_id in unwanted for path in _files_of(home, run_id)]
            return PrunedHistory(len(unwanted), Meter().measure(files))
        for run_id in unwanted:
            instance.delete_run(run_id)
            for path in _files_of(home, run_id):
                remove(path)
    if all(sign.is_dead for sign in signs_of_life(home)):  # shrinking would keep a run from writing its events
        for name in _COMMON_DATABASES:
            _shrink(home.dagster / name)
    return PrunedHistory(len(unwanted), max(0, before - Meter().measure([home.dagster])))


def _files_of(home: Home, run_id: str) -> list[Path]:
    """Its event log, which Dagster empties but leaves, and its steps' output."""
    event_log = [home.dagster / f"history/runs/{run_id}.db{ending}" for ending in ("", "-wal", "-shm")]
    return [*event_log, home.dagster / "storage" / run_id]


def _shrink(database: Path) -> None:
    """A database that is absent, busy or on a full disk stays as large as it is, and reuses the space later."""
    with (
        suppress(sqlite3.OperationalError),
        closing(sqlite3.connect(f"{database.as_uri()}?mode=rw", uri=True)) as connection,
    ):
        connection.execute("VACUUM")
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
