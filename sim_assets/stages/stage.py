"""The one mechanism that keeps a partition current: plan a row per episode, and redo the rows that changed."""

import os
import time
from collections.abc import Callable
from contextlib import closing, nullcontext
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from sim_assets.common.errors import (
    BrokenEnvironment,
    EpisodeProblem,
    SimAssetsError,
    SimulationFailed,
    SourceUnavailable,
    UnsuitableOptions,
)
from sim_assets.common.fingerprint import digest, folder_checksum
from sim_assets.common.parallel import ordered_map
from sim_assets.common.publish import file_sizes, has_files, remove_if_empty, withdraw
from sim_assets.home.manifest import Manifest, Partition, Row
from sim_assets.qa.goldens import Goldens
from sim_assets.simulation.backends.base import NoSimulator
from sim_assets.stages.context import Context

_CHECKPOINT_S = 5


class Work(NamedTuple):
    """One episode's part of a stage."""

    row: Row
    """The row as planned: key, name, fingerprint and trigger. It is final if there is nothing to `run`."""
    run: Callable[[Row], Row] | None = None


@dataclass(frozen=True)
class Update:
    manifest: Manifest
    redone: int
    postponed: list[str] = field(default_factory=list)
    """Why some work has to wait for the next run."""


class Stage(Protocol):
    def is_current(self, context: Context, partition: Partition) -> bool: ...

    def update(self, context: Context, partition: Partition) -> Update: ...

    def manifest(self, context: Context, partition: Partition) -> Manifest: ...


def planned(upstream: Row, *inputs: Any) -> Row:
    """The row that follows from `upstream`, with a fingerprint of `inputs`."""
    fingerprint = digest(*inputs)
    return Row(upstream.key, upstream.name, "", fingerprint=fingerprint, trigger=fingerprint)


def skipped(upstream: Row, reason: str | None = None) -> Work:
    """Nothing to do for this episode: by default, for the reason that `upstream` gives."""
    details, reason = {"own_reason": reason is not None}, reason or upstream.reason
    fingerprint = digest(upstream.fingerprint, upstream.outcome, reason)
    return Work(Row(upstream.key, upstream.name, "skipped", reason, fingerprint, fingerprint, details=details))


def with_outputs(row: Row, context: Context, folder: Path, outcome: str, **fields: Any) -> Row:
    files = file_sizes(folder)
    fields = fields if "checksum" in fields else fields | {"checksum": folder_checksum(folder, files)}
    return replace(row, outcome=outcome, folder=context.home.stored(folder), files=files, **fields)


def has_outputs(context: Context, row: Row) -> bool:
    return row.folder is None or has_files(f"{context.home.root}/{row.folder}", row.files)


@dataclass(frozen=True)
class EpisodeStage:
    asset: str
    label: str
    plan: Callable[[Context, Partition, Manifest], list[Work]]
    """Cheap: it opens no recording."""
    parallel: bool = True
    """False where the work uses the partition's one simulator, or already fills the cores."""
    owns_outputs: bool = True
    """Whether outputs that no row names are deleted."""
    is_intact: Callable[[Context, Row], bool] = has_outputs
    delivered: str | None = None
    """The outcome that feeds the dataset. Settings that suit none of the rows which have it are refused."""
    retried: tuple[str, ...] = ()
    """Outcomes that can end with no change that the trigger would show."""

    def manifest(self, context: Context, partition: Partition) -> Manifest:
        return context.home.manifest(self.asset, partition)

    def is_current(self, context: Context, partition: Partition) -> bool:
        earlier = self.manifest(context, partition)
        plan, rows = self.plan(context, partition, earlier), earlier.by_key()
        done = len(plan) == len(rows) and all(self._is_done(context, work, rows) for work in plan)
        return done and not (self.owns_outputs and self._strays(context, partition, earlier))

    def update(self, context: Context, partition: Partition) -> Update:
        with context.home.lock(self.asset, *partition), closing(context.simulators):
            earlier = self.manifest(context, partition)
            plan, rows = self.plan(context, partition, earlier), earlier.by_key()
            forced = self._forced(context, partition, plan)
            todo = [work for work in plan if work.row.key in forced or not self._is_done(context, work, rows)]
            postponed, unsuitable, saved_at = [], {}, time.monotonic()

            def in_order() -> list[Row]:
                return [rows[work.row.key] for work in plan if work.row.key in rows]

            def save() -> Manifest:
                manifest = Manifest(in_order())
                context.home.save_manifest(self.asset, partition, manifest)
                return manifest

            report = partial(context.progress, f"{self.label} {partition}")
            report(0, len(todo))
            try:
                for done, result in enumerate((ordered_map if self.parallel else map)(_attempt, todo), 1):
                    if isinstance(result, SourceUnavailable):
                        postponed.append(str(result))
                    elif result.details.get("unsuitable"):
                        unsuitable[result.key] = result
                    else:
                        rows[result.key] = result
                    report(done, len(todo))
                    if time.monotonic() - saved_at > _CHECKPOINT_S:  # so that a kill loses little
                        save()
                        saved_at = time.monotonic()
                self._refuse_slip(context, in_order(), unsuitable)
                rows |= unsuitable
            finally:
                manifest = save()
            if self.owns_outputs:
                self._sweep(context, partition, manifest)
        return Update(manifest, sum(work.run is not None for work in todo) - len(postponed), postponed)

    def _forced(self, context: Context, partition: Partition, plan: list[Work]) -> set[str]:
        """A sample takes those with a golden set first, and others from day to day."""
        keys = [work.row.key for work in plan if work.run and self.asset in context.forced]
        goldens, today = Goldens(context.home.outputs("golden_sets"), nullcontext), date.today().isoformat()
        if context.sample:
            keys.sort(key=lambda key: (not goldens.current_version(f"{partition}/{key}"), digest(today, key)))
        return set(keys[: context.sample])

    def _refuse_slip(self, context: Context, rows: list[Row], unsuitable: dict[str, Row]) -> None:
        """A mistyped camera or rule must not delete hours of encoding."""
        keys = [row.key for row in rows if row.outcome == self.delivered]
        if keys and unsuitable.keys() >= set(keys):
            raise SimAssetsError(f"{context.home.settings_path}: {unsuitable[keys[0]].reason} Nothing is withdrawn.")

    def _is_done(self, context: Context, work: Work, rows: dict[str, Row]) -> bool:
        row = rows.get(work.row.key)
        return (
            row is not None
            and row.outcome not in self.retried
            and row.trigger == work.row.trigger
            and self.is_intact(context, row)
        )

    def _strays(self, context: Context, partition: Partition, manifest: Manifest) -> list[Path]:
        """Outputs that no row names, such as those that a killed run had yet to delete."""
        folder, wanted = context.home.outputs(self.asset, partition), {row.folder for row in manifest.rows}
        if (stored := context.home.stored(folder)) in wanted or not folder.is_dir():
            return []
        return [folder / name for name in os.listdir(folder) if f"{stored}/{name}" not in wanted]

    def _sweep(self, context: Context, partition: Partition, manifest: Manifest) -> None:
        folder = context.home.outputs(self.asset, partition)
        for path in self._strays(context, partition, manifest):
            withdraw(path)
        remove_if_empty(folder)
        remove_if_empty(folder.parent)


def _attempt(work: Work) -> Row | SourceUnavailable:
    """Bad input becomes an outcome. A broken environment stays an exception."""
    try:
        return work.run(work.row) if work.run else work.row
    except SourceUnavailable as error:
        return error
    except (BrokenEnvironment, OSError, MemoryError, ImportError):
        raise
    except NoSimulator as error:
        return replace(work.row, outcome="skipped", reason=str(error), details={"own_reason": True})
    except SimulationFailed as failure:
        return replace(work.row, outcome=failure.state, reason=str(failure), trigger="")
    except EpisodeProblem as problem:
        details = work.row.details | {"unsuitable": isinstance(problem, UnsuitableOptions)}
        return replace(work.row, outcome=problem.state, reason=str(problem), details=details)
    except SimAssetsError as error:
        return replace(work.row, outcome="invalid", reason=str(error))
    except Exception as error:  # input that no rule foresaw must not stop the other episodes either
        reason = (
            f"{work.row.name}: could not be processed ({type(error).__name__}: {error}). It is tried again next run."
        )
        return replace(work.row, outcome="invalid", reason=reason, trigger="")
