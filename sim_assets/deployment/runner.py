"""Bringing a home up to date through Dagster, in this process and with no server."""

import time
import uuid
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import dagster as dg

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.names import names_episode
from sim_assets.common.progress import about
from sim_assets.defs.metadata import POSTPONED, REDONE
from sim_assets.defs.registry import partition_key, register_partitions
from sim_assets.defs.standing import own_checks
from sim_assets.deployment import dagster_internals
from sim_assets.deployment.instance import open_instance
from sim_assets.deployment.location import NAMING, standalone_definitions
from sim_assets.deployment.places import remember_place
from sim_assets.deployment.recorded import IndexedVersions
from sim_assets.deployment.recovery import end_orphans
from sim_assets.home.changes import Change
from sim_assets.home.context import Context
from sim_assets.home.liveness import alive
from sim_assets.home.partition import Partition
from sim_assets.stages.base.stage import Stage
from sim_assets.stages.base.step import OwnError
from sim_assets.stages.graph.assets import JOBS, STAGES, Task, tasks
from sim_assets.stages.graph.currency import Currency
from sim_assets.stages.graph.withdrawals import Withdrawals

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass(frozen=True)
class Selection:
    assets: Collection[str] = tuple(STAGES)
    partitions: str = "*"
    force: bool = False


@dataclass
class Report:
    runs: int = 0
    redone: Counter[str] = field(default_factory=Counter)
    """Episodes worked on, by asset."""
    withdrawn: list[Change] = field(default_factory=list)
    postponed: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """Why runs failed, or were not launched."""
    tracebacks: list[str] = field(default_factory=list)
    """Of errors in sim_assets itself."""


def bring_up_to_date(context: Context, selection: Selection) -> Report:
    """Launches one run per job and partition that has work to do. A failure does not stop the other partitions."""
    unknown = set(selection.assets) - STAGES.keys()
    if unknown:
        raise SimAssetsError(f"There is no asset `{min(unknown)}`. Choose among: {', '.join(STAGES)}.")
    dagster_internals.sleep_while_waiting()
    with context.home.lock("run"), dagster_internals.reusing_sqlite_engines(), open_instance(context.home) as instance:
        end_orphans(instance, context.home)
        remember_place(instance, context.home)
        register_partitions(instance, context, NAMING)
        runner = _Runner(instance, context, selection)
        for _, of_one_job in groupby(_selected_tasks(context, selection), lambda task: task.job):
            currency = Currency(context, IndexedVersions(instance, context))
            runner.settle_all(list(of_one_job), currency)
    runner.report.withdrawn = context.once(Withdrawals).all()
    return runner.report


def _selected_tasks(context: Context, selection: Selection) -> list[Task]:
    selected = [
        task
        for task in tasks(context)
        if any(stage.name in selection.assets for stage in JOBS[task.job])
        and names_episode(selection.partitions, str(task.partition))
    ]
    if not selected and selection.partitions != "*":
        raise SimAssetsError(f"No partition of those assets is `{selection.partitions}`. Check --partition.")
    return selected


class _Runner:
    def __init__(self, instance: dg.DagsterInstance, context: Context, selection: Selection) -> None:
        self.report = Report()
        self._instance = instance
        self._context = context
        self._selection = selection
        # The runs share one look at the sources.
        self._definitions = standalone_definitions(dg.ResourceDefinition.hardcoded_resource(context))
        self._forced: set[tuple[str, Partition]] = set()
        """An asset can be in two jobs, and is forced only once."""

    def settle_all(self, of_one_job: Sequence[Task], currency: Currency) -> None:
        """Once a run has been timed, the progress also says how long the partitions after this one may take."""
        started = time.monotonic()
        runs_before = self.report.runs
        for done, task in enumerate(of_one_job):
            outlook = f"partition {done + 1:,} of {len(of_one_job):,}"
            after_this = len(of_one_job) - done - 1
            if after_this and self.report.runs > runs_before:
                outlook += f", then {about((time.monotonic() - started) / done * after_this)} more"
            self._context.outlook = f" ({outlook})" if len(of_one_job) > 1 else ""
            self._settle(task, currency)

    def _settle(self, task: Task, currency: Currency) -> None:
        stages = [stage for stage in JOBS[task.job] if stage.name in self._selection.assets]
        try:
            if not self._to_force(stages, task.partition) and currency.are_current(stages, task.partition):
                return
            while stages and not self._launch(task, stages):
                stages = currency.held_up_by_own_error(stages, task.partition)
        except SimAssetsError as refusal:
            self.report.errors.append(str(refusal))

    def _to_force(self, stages: Sequence[Stage[Any]], partition: Partition) -> list[str]:
        if not self._selection.force:
            return []
        return [stage.name for stage in stages if (stage.name, partition) not in self._forced]

    def _launch(self, task: Task, stages: Sequence[Stage[Any]]) -> bool:
        """Returns whether the run succeeded."""
        forced = self._to_force(stages, task.partition)
        self._forced |= {(name, task.partition) for name in forced}
        job = self._definitions.resolve_job_def(task.job.name)
        if len(stages) < len(JOBS[task.job]):
            assets = [NAMING.asset_key(stage) for stage in stages]
            job = dagster_internals.part_of(job, assets, own_checks(NAMING, stages))
        run_id = str(uuid.uuid4())
        with alive(self._context.home, run_id):
            result = job.execute_in_process(
                _QUIET | {"ops": {name: {"config": {"force": True}} for name in forced}},
                instance=self._instance,
                partition_key=partition_key(stages[0], task.partition),
                run_id=run_id,
                raise_on_error=False,
            )
        self.report.runs += 1
        for event in result.get_asset_materialization_events():
            metadata: Any = event.materialization.metadata
            self.report.redone[event.materialization.asset_key.path[-1]] += metadata[REDONE].value
            if POSTPONED in metadata:
                self.report.postponed += metadata[POSTPONED].value
        if not result.success:
            self._note_failure(task, result)
        return result.success

    def _note_failure(self, task: Task, result: dg.ExecuteInProcessResult) -> None:
        for event in result.get_step_failure_events():
            failure = event.step_failure_data
            if failure.user_failure_data and failure.user_failure_data.description:
                self.report.errors.append(failure.user_failure_data.description)
            elif failure.error:
                self._note_exception(
                    f"`{event.step_key}` failed for {task.partition}", failure.error.cause or failure.error
                )
        for event in result.all_events:
            if event.is_run_failure:  # such as an interrupt while it waits for a GPU slot
                _stop_if_interrupted(event.job_failure_data.error)
        if not result.get_step_failure_events():
            self.report.errors.append(
                f"The run of `{task.job.name}` for {task.partition} did not finish. `sim-assets ui` shows its log."
            )

    def _note_exception(self, what: str, error: Any) -> None:
        """`error` is Dagster's record of an exception. Only one of the machine's needs no traceback."""
        _stop_if_interrupted(error)
        if error.cls_name == OwnError.__name__:
            self.report.errors.append(error.message.partition(": ")[2].strip())
            self.report.tracebacks.append(error.cause.to_string())
            return
        self.report.errors.append(f"{what}: {error.message.strip()}")
        if "[Errno " not in error.message and error.cls_name not in ("MemoryError", "OperationalError"):
            self.report.tracebacks.append(error.to_string())


def _stop_if_interrupted(error: Any) -> None:
    if error and "Interrupt" in str(error.cls_name):
        raise KeyboardInterrupt
