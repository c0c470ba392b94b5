"""One episode's part of a stage, and what becomes of each way in which it can fail."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Generic

from sim_assets.common.errors import (
    BrokenEnvironment,
    EpisodeProblem,
    NoSimulator,
    SimAssetsError,
    SimulationFailed,
    SourceUnavailable,
    UnsuitableOptions,
)
from sim_assets.common.fingerprint import folder_checksum
from sim_assets.common.parallel import ordered_map
from sim_assets.common.publish import file_sizes, has_files
from sim_assets.home.layout import Home
from sim_assets.home.manifest import DamagedManifest
from sim_assets.home.rows import Cause, Details, Outcome, Row


@dataclass(slots=True)
class Work(Generic[Details]):
    row: Row[Details]
    """The row as planned: key, name, fingerprint and trigger. It is final if there is nothing to `run`."""
    run: Callable[[Row[Details]], Row[Details]] | None = None
    workers: int = 1
    """For work that needs a simulator, how many like it may run at once. Take it from `Simulators.workers`."""


@dataclass(frozen=True)
class Attempt(Generic[Details]):
    """How a piece of work ended."""

    row: Row[Details] | None
    """None if the input is unavailable for now, in which case the earlier row stands."""
    error: Exception | None = None
    """Why it is unavailable or, beside a row, our own error."""


def attempt(work: Work[Details]) -> Attempt[Details]:
    """Tells bad input, unavailable input and our own errors apart. Only a broken machine raises."""
    row = work.row
    try:
        return Attempt(work.run(row) if work.run else row)
    except (BrokenEnvironment, OSError, MemoryError, ImportError):
        raise
    except (SourceUnavailable, DamagedManifest) as error:
        return Attempt(None, error)
    except NoSimulator as error:
        return Attempt(replace(row, outcome=Outcome.SKIPPED, reason=str(error), cause=Cause.NOT_APPLICABLE))
    except SimulationFailed as error:
        return Attempt(replace(row, outcome=Outcome.FAILED, reason=str(error), retry=True))
    except EpisodeProblem as problem:
        traceback.clear_frames(problem.__traceback__)  # they may hold the recording open, which locks out its writer
        cause = Cause.UNSUITABLE if isinstance(problem, UnsuitableOptions) else None
        return Attempt(replace(row, outcome=Outcome(problem.state), reason=str(problem), cause=cause))
    except SimAssetsError as error:
        return Attempt(replace(row, outcome=Outcome.INVALID, reason=str(error)))
    except Exception as error:
        reason = f"sim_assets itself failed on it ({type(error).__name__}: {error}). The next run tries again."
        return Attempt(replace(row, outcome=Outcome.FAILED, reason=reason, cause=Cause.OWN_ERROR, retry=True), error)


def attempts_in_processes(todo: list[Work[Details]]) -> AbstractContextManager[Iterator[Attempt[Details]]]:
    """For a stage's `attempts`. Each `run` must pickle."""
    from sim_assets.common.processes import WORKERS, in_worker

    elsewhere = [replace(work, run=partial(in_worker, work.run)) if work.run else work for work in todo]
    return nullcontext(ordered_map(attempt, elsewhere, WORKERS))


def keeping_outputs(row: Row[Details], earlier: Row[Details] | None) -> Row[Details]:
    """`row`, with the outputs of `earlier` if a fault is all that would take them away."""
    if earlier is None or earlier.folder is None or row.folder is not None or not row.is_undecided:
        return row
    return replace(
        row, details=earlier.details, folder=earlier.folder, files=earlier.files, checksum=earlier.checksum, kept=True
    )


def keeping_folder(row: Row[Details], home: Home, folder: Path) -> Row[Details]:
    """`row`, with outputs whose own row is lost. They may be all that is left of a damaged recording."""
    return replace(with_outputs(row, home, folder, row.outcome, row.details), kept=True)


def with_outputs(row: Row[Details], home: Home, folder: Path, outcome: Outcome, details: Details) -> Row[Details]:
    """`row` as the owner of the files in `folder`, with their sizes and a checksum for `verify`."""
    files = file_sizes(folder)
    checksum = folder_checksum(folder, files)
    return replace(row, outcome=outcome, details=details, folder=home.stored(folder), files=files, checksum=checksum)


def has_outputs(home: Home, row: Row[Details]) -> bool:
    """Whether every file that the row names is there, at its size."""
    return row.folder is None or has_files(f"{home.root}/{row.folder}", row.files)


def folder_of(home: Home, row: Row[Details]) -> Path:
    assert row.folder is not None, f"{row.key} has no outputs"
    return home.root / row.folder
