"""Deciding, tick by tick, which partitions to run. It is cheap while nothing changes, and never runs one twice over.

Only when a task's mark changes are its stages asked whether they are current, so a change outdates exactly what
`run` would redo.
"""

import time
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.names import counted
from sim_assets.home.options import Automation
from sim_assets.home.partition import Partition
from sim_assets.stages.base.jobs import Job
from sim_assets.stages.base.stage import Stage
from sim_assets.stages.graph.assets import JOBS, Task, tasks
from sim_assets.stages.graph.currency import Currency
from sim_assets.stages.graph.marks import Mark, Marks
from sim_assets.stages.graph.memory import Memory, Seen

_ASKING_S = 20
_AUDITING_S = 0.7
_MAX_IN_FLIGHT = 8
_SHOWN_PROBLEMS = 3


class Wait(Enum):
    """Why an outdated task is not requested."""

    IN_A_RUN = auto()
    BEING_WRITTEN = auto()
    FOR_UPSTREAM = auto()
    FOR_A_TURN = auto()
    FOR_A_RETRY = auto()
    GIVEN_UP = auto()


class Request(NamedTuple):
    task: Task
    only: list[Stage[Any]]
    """The assets to make, if not all of the job's."""


@dataclass
class Tick:
    requests: list[Request] = field(default_factory=list)
    waiting: Counter[Wait] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)
    """What stages have refused."""

    def explanation(self, automation: Automation) -> str:
        tries = counted(automation.retries + 1, "time")
        words = {
            Wait.IN_A_RUN: "in a run",
            Wait.BEING_WRITTEN: "still being written",
            Wait.FOR_UPSTREAM: "waiting for an earlier step",
            Wait.FOR_A_TURN: "waiting for a turn",
            Wait.FOR_A_RETRY: "to be tried again shortly",
            Wait.GIVEN_UP: f"failed {tries}; a change or a run by hand tries again",
        }
        sentences = [f"{counted(count, 'partition')} {words[wait]}." for wait, count in self.waiting.items()]
        problems = list(dict.fromkeys(self.problems))[:_SHOWN_PROBLEMS]
        return " ".join([*(sentences or ["Everything is up to date."]), *problems])


class Watch:
    """One tick. It brings `memory` up to date."""

    def __init__(self, currency: Currency, memory: Memory, in_flight: Collection[Task], now: float) -> None:
        self._currency = currency
        self._memory = memory
        self._in_flight = in_flight
        self._now = now
        self._home = currency.context.home
        self._automation = currency.context.settings.automation
        self._marks = Marks(currency.context)
        self._running = Counter[Job](task.job for task in in_flight)
        self._unsettled: dict[tuple[Stage[Any], Partition], Wait] = {}
        """The partitions of assets that are about to change."""
        self._tick = Tick()

    def tick(self) -> Tick:
        wanted = list(tasks(self._currency.context))
        self._memory.seen = {str(task): self._memory.seen.get(str(task), Seen()) for task in wanted}
        marks = {task: self._look_at(task) for task in wanted}
        deadline = time.monotonic() + _ASKING_S
        for task in wanted:
            self._decide(task, marks[task], deadline)
        if not self._unsettled:
            self._audit(wanted)
        return self._tick

    def _look_at(self, task: Task) -> Mark:
        seen = self._memory.seen[str(task)]
        mark = self._marks.of(task)
        if mark.outside != seen.outside:
            seen.outside = mark.outside
            seen.changed_at = self._now
        if mark.inputs != seen.inputs:
            seen.inputs = mark.inputs
            seen.current_with = None
            seen.tries = 0
        if seen.current_with == mark.own:
            seen.due_since = None
        elif seen.due_since is None:
            seen.due_since = self._now
        return mark

    def _decide(self, task: Task, mark: Mark, deadline: float) -> None:
        seen = self._memory.seen[str(task)]
        if task in self._in_flight:
            self._wait(task, Wait.IN_A_RUN)
        elif seen.current_with == mark.own:
            return
        elif wait := self._hindrance(task, seen, deadline):
            self._wait(task, wait)
        elif self._is_current(task):
            seen.current_with = mark.own
            seen.tries = 0
            seen.due_since = None
        elif wait := self._retry_hindrance(seen):
            self._tick.waiting[wait] += 1  # what is downstream goes on with what there is
        else:
            self._request(task, seen)

    def _wait(self, task: Task, wait: Wait) -> None:
        self._tick.waiting[wait] += 1
        self._unsettle(task, wait)

    def _unsettle(self, task: Task, wait: Wait) -> None:
        for stage in JOBS[task.job]:
            self._unsettled[stage, task.partition] = wait

    def _request(self, task: Task, seen: Seen) -> None:
        try:
            only = self._currency.held_up_by_own_error(JOBS[task.job], task.partition) if seen.tries else []
        except SimAssetsError:
            only = []
        self._tick.requests.append(Request(task, only))
        self._unsettle(task, Wait.IN_A_RUN)
        self._running[task.job] += 1
        seen.tries += 1
        seen.tried_at = self._now
        seen.due_since = self._now

    def _is_current(self, task: Task) -> bool:
        """A task that a stage refuses is outdated, so that a failed run shows the refusal."""
        try:
            return self._currency.are_current(JOBS[task.job], task.partition)
        except SimAssetsError as error:
            self._tick.problems.append(str(error))
            return False

    def _hindrance(self, task: Task, seen: Seen, deadline: float) -> Wait | None:
        overdue = seen.due_since is not None and self._now - seen.due_since >= self._automation.max_wait_s
        if self._now - seen.changed_at < self._automation.quiet_s and not overdue:
            return Wait.BEING_WRITTEN
        if self._is_blocked(task, overdue):
            return Wait.FOR_UPSTREAM
        if self._running[task.job] >= self._most_in_flight(task.job) or time.monotonic() > deadline:
            return Wait.FOR_A_TURN
        return None

    def _most_in_flight(self, job: Job) -> int:
        if not job.gives_way:
            return _MAX_IN_FLIGHT
        cluster = self._currency.context.settings.cluster
        return max(1, min(cluster.gpus, cluster.runs - 1)) if cluster else 1

    def _is_blocked(self, task: Task, overdue: bool) -> bool:
        """A task always waits for its own partition upstream, and for others only until it is overdue."""
        inputs = self._marks.inputs(task)
        own = {(stage, task.partition) for stage in JOBS[task.job]}
        waits = {item: self._unsettled[item] for item in inputs | own if item in self._unsettled}
        if any(partition == task.partition for _, partition in waits):
            return True
        if overdue or not waits:
            return False
        if all(wait == Wait.BEING_WRITTEN for wait in waits.values()):
            # A task that is being recorded must not hold back a dataset that the other tasks can add to.
            return not any(stage.manifest_path(self._home, partition).exists() for stage, partition in inputs)
        return True

    def _retry_hindrance(self, seen: Seen) -> Wait | None:
        if seen.tries > self._automation.retries:
            return Wait.GIVEN_UP
        if seen.tries and self._now - seen.tried_at < self._automation.retry_wait_s * 2 ** (seen.tries - 1):
            return Wait.FOR_A_RETRY
        return None

    def _audit(self, wanted: list[Task]) -> None:
        """Asks a few stages in turn, for what no mark shows: a deleted output, or a lesser file edited in place."""
        audited = [task for task in wanted if all(stage.audited for stage in JOBS[task.job])]
        deadline = time.monotonic() + _AUDITING_S
        for _ in audited:
            self._memory.audited = (self._memory.audited + 1) % len(audited)
            task = audited[self._memory.audited]
            seen = self._memory.seen[str(task)]
            if seen.current_with and not self._is_current(task):
                seen.current_with = None
            if time.monotonic() > deadline:
                break
