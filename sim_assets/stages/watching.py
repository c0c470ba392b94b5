"""Deciding, tick by tick, which partitions to run. It is cheap while nothing changes, and never runs one twice over.

Each job and partition has a mark of its inputs, from file times alone. Only when that changes are the stages asked
whether they are current, so a change outdates exactly what `run` would redo.
"""

import os
import time
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from sim_assets import __version__
from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import digest, stamp
from sim_assets.common.names import counted
from sim_assets.episodes.discovery import watched_files
from sim_assets.home.manifest import Partition
from sim_assets.stages.context import Context
from sim_assets.stages.jobs import JOB_ASSETS, job_partitions

Task = tuple[str, Partition]
"""A job and one of its partitions."""

_ASKING_S = 20
_AUDITING_S = 0.7
_MAX_IN_FLIGHT = 8
_WRITING = "still being written"
_UPSTREAM = {
    "render_images": ("collect_episodes",),
    "export_episodes": ("collect_episodes", "render_images"),
    "check_episodes": ("collect_episodes", "render_images", "export_episodes"),
}
_READS = {
    "export_episodes": ("collected_episodes",),
    "build_datasets": ("source_episodes", "accepted_exports"),
    "check_episodes": ("source_episodes", "accepted_exports"),
}


@dataclass
class _Seen:
    inputs: str = ""
    files: str = ""
    """The part of `inputs` that others write, and that must go quiet."""
    changed_at: float = 0
    due_since: float = 0
    current_with: str = ""
    """The mark of its own manifests when it was last found current."""
    tries: int = 0
    tried_at: float = 0


@dataclass
class Tick:
    requests: list[Task] = field(default_factory=list)
    waiting: Counter[str] = field(default_factory=Counter)
    """How many partitions are not current and not requested, by reason."""
    problems: list[str] = field(default_factory=list)
    memory: dict[str, Any] = field(default_factory=dict)
    """For the next tick, as JSON."""

    def explanation(self) -> str:
        reasons = [f"{counted(count, 'partition')} {why}." for why, count in self.waiting.items()]
        return " ".join([*(reasons or ["Everything is up to date."]), *self.problems[:3]])


class Watch:
    def __init__(
        self, context: Context, memory: dict[str, Any], is_current: Callable[[str, Partition], bool], now: float
    ) -> None:
        self._context, self._memory, self._is_current, self._now = context, memory, is_current, now
        self._files: dict[Partition, str] = {}

    def tick(self, in_flight: Collection[Task]) -> Tick:
        tick, unsettled, running = Tick(), set[Task](), Counter(job for job, _ in in_flight)
        tasks = list(job_partitions(self._context))
        seen = {task: _Seen(*self._memory.get("tasks", {}).get(f"{task[0]}/{task[1]}", ())) for task in tasks}
        marks = {task: self._mark(task, seen[task]) for task in tasks}
        deadline, busy_families = time.monotonic() + _ASKING_S, set[str]()
        for task in tasks:
            job, partition = task
            if task in in_flight:
                why: str | None = "in a run"
            elif seen[task].current_with == marks[task]:
                continue
            else:
                blocked = any((earlier, partition) in unsettled for earlier in _UPSTREAM.get(job, ()))
                overdue = self._now - seen[task].due_since >= self._context.settings.automation.max_wait_s
                blocked |= job == "build_datasets" and partition.family in busy_families and not overdue
                why = self._hindrance(seen[task], blocked, overdue, running[job], deadline)
            if why is None:
                try:
                    current = self._is_current(job, partition)
                except SimAssetsError as error:
                    current, tick.problems = False, [*tick.problems, str(error)]
                if current:
                    seen[task].current_with, seen[task].tries, seen[task].due_since = marks[task], 0, 0
                    continue
                why = self._retry_hindrance(seen[task])
            if why is None:
                tick.requests.append(task)
                running[job] += 1
                seen[task].tries, seen[task].tried_at, seen[task].due_since = seen[task].tries + 1, self._now, self._now
            else:
                tick.waiting[why] += 1
            if not (why or "").startswith(("failed", "to be tried")):
                unsettled.add(task)
                # A task that is being recorded must not hold back a dataset that the other tasks can add to.
                if job in _UPSTREAM["check_episodes"] and (why != _WRITING or not self._has_exports(partition.family)):
                    busy_families.add(partition.family)
        audited = self._audit([task for task in tasks if task[0] != "build_datasets"], seen) if not unsettled else 0
        tick.memory = {
            "audited": audited,
            "tasks": {f"{job}/{cell}": list(vars(each).values()) for (job, cell), each in seen.items()},
        }
        return tick

    def _has_exports(self, family: str) -> bool:
        return (self._context.home.root / "manifests/accepted_exports" / family).is_dir()

    def _hindrance(self, seen: _Seen, blocked: bool, overdue: bool, running: int, deadline: float) -> str | None:
        if self._now - seen.changed_at < self._context.settings.automation.quiet_s and not overdue:
            return _WRITING
        if blocked:
            return "waiting for an earlier step"
        return "waiting for a turn" if running >= _MAX_IN_FLIGHT or time.monotonic() > deadline else None

    def _retry_hindrance(self, seen: _Seen) -> str | None:
        settings = self._context.settings.automation
        if seen.tries > settings.retries:
            return f"failed {counted(seen.tries, 'time')}; a change or a run by hand tries again"
        if seen.tries and self._now - seen.tried_at < settings.retry_wait_s * 2 ** (seen.tries - 1):
            return "to be tried again shortly"
        return None

    def _audit(self, tasks: list[Task], seen: dict[Task, _Seen]) -> int:
        """Asks a few stages in turn, for what no mark shows: a deleted output, or a lesser file edited in place."""
        position, deadline = self._memory.get("audited", 0), time.monotonic() + _AUDITING_S
        for _ in tasks:
            task = tasks[(position := position + 1) % len(tasks)]
            try:
                if seen[task].current_with and not self._is_current(*task):
                    seen[task].current_with = ""
            except SimAssetsError:
                seen[task].current_with = ""
            if time.monotonic() > deadline:
                break
        return position % max(len(tasks), 1)

    def _mark(self, task: Task, seen: _Seen) -> str:
        """Brings `seen` up to date, and returns the mark under which the task counts as current."""
        (job, partition), context = task, self._context
        files = (
            self._episode_files(partition) if job in ("render_images", "export_episodes") else self._other_files(task)
        )
        reads = (
            *_READS.get(job, ()),
            *(["state_renders"] if job == "export_episodes" and context.rerenders(partition) else ()),
        )
        cells = self._families.get(partition.family, []) if job == "build_datasets" else [partition]
        manifests = stamp(f"{context.home.root}/manifests/{asset}/{cell}.json" for asset in reads for cell in cells)
        inputs = digest(
            files, manifests, self._everywhere, self._goldens if job.startswith(("check", "index")) else None
        )[:16]
        if files != seen.files:
            seen.files, seen.changed_at = files, self._now
        if inputs != seen.inputs:
            seen.inputs, seen.current_with, seen.tries = inputs, "", 0
        own = stamp(f"{context.home.root}/manifests/{asset}/{partition}.json" for asset in JOB_ASSETS[job])[:16]
        seen.due_since = (seen.due_since or self._now) if seen.current_with != own else 0
        return own

    def _episode_files(self, partition: Partition) -> str:
        if partition not in self._files:
            paths = watched_files(item for item, _ in self._context.scan.items.get(partition, ()))
            self._files[partition] = digest("".join(paths), stamp(paths), sorted(self._context.scan.absent_sources))[
                :16
            ]
        return self._files[partition]

    def _other_files(self, task: Task) -> str:
        job, partition = task
        if job != "check_captures" or partition not in self._context.captures.runs:
            return ""
        # A folder's time changes as files arrive in it. The audit finds a frame that is overwritten in place.
        folders, pending = list[str](), [str(self._context.captures.runs[partition][0])]
        while pending and len(folders) < 10_000:
            folders.append(folder := pending.pop())
            if os.path.isdir(folder) and os.access(folder, os.R_OK):
                pending += sorted(entry.path for entry in os.scandir(folder) if entry.is_dir(follow_symlinks=False))
        return stamp(folders)[:16]

    @cached_property
    def _families(self) -> dict[str, list[Partition]]:
        """The cells that a family's datasets read, those of families it is combined with included."""
        cells, groups = sorted(self._context.partitions()), self._context.settings.datasets.combined.values()
        kin = {
            family: {family}.union(*(group for group in groups if family in group))
            for family in {cell.family for cell in cells}
        }
        return {family: [cell for cell in cells if cell.family in members] for family, members in kin.items()}

    @cached_property
    def _goldens(self) -> str:
        return stamp(sorted(self._context.home.outputs("golden_sets").glob("*/current.json")))

    @cached_property
    def _everywhere(self) -> str:
        """The settings, the code, the simulators and the files that the settings name."""
        context, versions = self._context, []
        for backend in context.simulators.configured():
            try:
                versions.append(context.simulators.version(backend))
            except SimAssetsError as error:
                versions.append(str(error))
        firsts = (next(iter(draws.values())) for draws in context.draws.values())
        collected, settings = [[draw.configuration, draw.profile] for draw in firsts], context.settings
        named = [
            settings.renders.profile,
            *(each for named in settings.replays.controllers.values() for each in (named, named.rpartition(":")[0])),
            *(source.stage.usd for source in settings.sources if source.stage),
        ]
        return digest(__version__, settings, versions, collected, stamp(map(context.home.resolve, filter(None, named))))
