"""The assets and their jobs, each in the order in which they are made."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from sim_assets.home.layout import Home
from sim_assets.home.partition import Partition, Partitioning
from sim_assets.stages.base.jobs import Job
from sim_assets.stages.base.stage import Stage
from sim_assets.stages.base.step import Step

if TYPE_CHECKING:
    from sim_assets.home.context import Context

# An asset is made after those that it reads, and otherwise in this order: datasets come before anything that could
# keep them waiting.
_MODULES = (
    "collected_episodes",
    "source_episodes",
    "accepted_exports",
    "variant_renders",
    "lerobot_datasets",
    "published_datasets",
    "golden_sets",
    "state_renders",
    "action_replays",
    "debug_views",
    "qa_reports",
    "diff_gifs",
    "captures",
    "capture_qa_reports",
    "capture_diff_gifs",
    "policy_evaluations",
)


def _inputs_first(stages: Iterable[Stage[Any]]) -> dict[str, Stage[Any]]:
    ordered: dict[str, Stage[Any]] = {}
    for stage in stages:
        ordered |= _inputs_first(stage.reads)
        ordered[stage.name] = stage
    return ordered


def _members_by_job(stages: list[Stage[Any]]) -> dict[Job, list[Stage[Any]]]:
    """A job takes its place in the order from its last asset, unless it names the job that it comes after."""
    members: dict[Job, list[Stage[Any]]] = {}
    for stage in stages:
        for job in stage.jobs:
            members[job] = [*members.pop(job, []), stage]
    places = {job.name: place for place, job in enumerate(members)}
    ordered = sorted(members, key=lambda job: (places[job.after or job.name], job.after is not None))
    return {job: members[job] for job in ordered}


STAGES = _inputs_first(import_module(f"sim_assets.stages.{name}").STAGE for name in _MODULES)
JOBS = _members_by_job(list(STAGES.values()))


class Task(NamedTuple):
    """A job and one of its partitions: what one run does."""

    job: Job
    partition: Partition

    def __str__(self) -> str:
        return f"{self.job.name}/{self.partition}"


def tasks(context: Context) -> Iterator[Task]:
    """All that a home can need, upstream first."""
    places = {stage: place for place, members in enumerate(JOBS.values()) for stage in members}
    put_off: dict[tuple[Stage[Any], Partition], int] = {}
    late: defaultdict[int, list[Task]] = defaultdict(list)

    def earliest_place(task: Task) -> int:
        """Later than its job's for a recipe that has renders, or that chooses by replays, and for what reads that."""
        first = JOBS[task.job][0]
        if first.partitioning != Partitioning.FAMILY or not context.settings.recipes:
            return 0
        inputs = first.inputs(Step(context, task.partition))
        return max((put_off.get((stage, partition), places[stage]) for stage, partition in inputs), default=0)

    for place, (job, members) in enumerate(JOBS.items()):
        for partition in members[0].partitions(context):
            task = Task(job, partition)
            if job.only_if is not None and not job.only_if(context, partition):
                continue
            earliest = earliest_place(task)
            if earliest > place:
                late[earliest].append(task)
                put_off |= {(stage, partition): earliest for stage in members}
            else:
                yield task
        yield from late.pop(place, [])


def create_home(home: Home) -> None:
    """Makes the home if it is not there yet."""
    home.create(output_folders())


def output_folders() -> list[str]:
    return [stage.folder for stage in STAGES.values() if stage.folder]
