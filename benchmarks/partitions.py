"""The benchmarks of what a partition costs in Dagster, each against the release."""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks import homes
from benchmarks.measuring import RELEASE, TODAY, Code, Figure, measure
from benchmarks.sizes import Sizes
from sim_assets_tests.factories import write_demos

_DAY_S = 24 * 3600
_BYTES_IN_USE = """
SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""
_NEVER_QUIET = {"quiet_s": 30 * _DAY_S, "max_wait_s": 30 * _DAY_S}


def _cpu_of_run(code: Code, source: Path, task_count: int) -> float:
    """Of a first `run`, which must deliver one episode from each of so many tasks."""
    home = source.with_name(f"{source.name}.{code.name}")
    cost = measure(*code.sim_assets, "run", source, "--home", home, "--json")
    status = json.loads(cost.output)
    delivered = {(episode["family"], episode["task"]) for episode in status["episodes"] if episode["dataset"]}
    assert len(delivered) == task_count, f"{code.name} delivered {len(delivered)} of {task_count} tasks"
    return cost.cpu_s


def _times_less(name: str, today: float, released: float, factor: int) -> Figure:
    measured = f"{released / today:.1f} times less ({today:.1f} against {released:.1f} s)"
    return Figure(f"{name}: CPU against the release", measured, f"{factor} times less", released >= factor * today)


def _demo_files(root: Path, count: int) -> Path:
    for number in range(count):
        write_demos(root / f"demos_{number}.hdf5", {number: (6, True)}, camera=True, env=f"Environment{number}-v0")
    return root


def files(work: Path, sizes: Sizes) -> Iterator[Figure]:
    few = sizes.files
    many = 10 * few
    source = _demo_files(work / "few", few)
    released = _cpu_of_run(RELEASE, source, few)
    today = _cpu_of_run(TODAY, source, few)
    yield _times_less(f"`run` on {few} one-demo files", today, released, 3)
    tenfold = _cpu_of_run(TODAY, _demo_files(work / "many", many), many)
    measured = f"{tenfold / today:.1f} times ({tenfold:.1f} s)"
    yield Figure(f"{many} such files: CPU against {few}", measured, "11 times", tenfold <= 11 * today)


def tasks(work: Path, sizes: Sizes) -> Iterator[Figure]:
    source = homes.tiny_collection(work / "in", sizes.tasks, per_task=1)
    released = _cpu_of_run(RELEASE, source, sizes.tasks)
    today = _cpu_of_run(TODAY, source, sizes.tasks)
    yield _times_less(f"`run` on {sizes.tasks} one-episode tasks", today, released, 2)


def _number(database: Path, query: str) -> int:
    with closing(sqlite3.connect(database, timeout=60)) as connection:
        return connection.execute(query).fetchone()[0]


def _stored_bytes(folder: Path) -> int:
    """A database counts by its pages in use, in its file or still in its write-ahead log, which comes and goes."""
    total = 0
    for path in folder.rglob("*"):
        if path.name.endswith(".db"):
            total += _number(path, _BYTES_IN_USE)
        elif not path.name.endswith((".db-wal", ".db-shm")):
            with suppress(FileNotFoundError):  # it was being staged
                total += path.lstat().st_blocks * 512
    return total


@dataclass(frozen=True)
class _Reading:
    at: float
    size: int
    ticks: int
    failed_ticks: int
    runs: int

    @classmethod
    def of(cls, home: Path) -> "_Reading":
        schedules = home / "dagster/schedules/schedules.db"
        return cls(
            size=_stored_bytes(home),
            at=time.monotonic(),
            ticks=_number(schedules, "SELECT count(*) FROM job_ticks"),
            failed_ticks=_number(schedules, "SELECT count(*) FROM job_ticks WHERE status = 'FAILURE'"),
            runs=_number(home / "dagster/history/runs.db", "SELECT count(*) FROM runs"),
        )


def _growth_per_day(code: Code, home: Path, seconds: int) -> tuple[float, str]:
    """Megabytes, and how they came about."""
    with homes.ui(code, home):
        time.sleep(seconds / 3)  # the first ticks register what they find
        before = _Reading.of(home)
        time.sleep(seconds)
        after = _Reading.of(home)
    ticks = after.ticks - before.ticks
    assert ticks > 0 and after.failed_ticks == 0, f"the sensors of {code.name} did not tick, or failed"
    assert after.runs == before.runs, f"{code.name} was not idle"
    grown = after.size - before.size
    elapsed = after.at - before.at
    megabytes = grown / elapsed * _DAY_S / 1e6
    return megabytes, f"{megabytes:,.1f} MB a day ({grown / 1000:,.0f} kB in {elapsed:.0f} s and {ticks} ticks)"


def idle(work: Path, sizes: Sizes) -> Iterator[Figure]:
    """Today's tasks are really current. The release's are only watched, since it would need 20 minutes for them."""
    source = homes.tiny_collection(work / "in", sizes.idle_tasks, per_task=1)
    current = homes.configure(work / "current", source, **homes.NO_GPU_OPS)
    homes.run(TODAY, current)
    megabytes, measured = _growth_per_day(TODAY, current, sizes.idle_s)
    yield Figure(f"Growth of an idle home, {sizes.idle_tasks} current tasks", measured, "20 MB a day", megabytes < 20)
    watched = homes.create(RELEASE, work / "watched", source, automation=_NEVER_QUIET, **homes.NO_GPU_OPS)
    _, measured = _growth_per_day(RELEASE, watched, sizes.idle_s)
    yield Figure("The release's, while it waits for those tasks to go quiet", measured)
