"""The check that speaks for all of an asset's partitions, and the sensor that keeps it true.

Dagster colours an asset by the latest result of each check, whichever partition that was for. This check has no
partitions, so it fails for as long as any of them does. Our jobs leave it out, since runs that overlap would each
report an older state than the other. The sensor alone reports it, after whatever they did.
"""

import json
import time
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import dagster as dg

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import digest, stamp
from sim_assets.common.names import counted
from sim_assets.defs.links import Links, listed, reasons
from sim_assets.defs.naming import Naming
from sim_assets.defs.wiring import Wiring
from sim_assets.home.partition import Partitioning
from sim_assets.review import links as pages
from sim_assets.review.destinations import subject_page
from sim_assets.stages.base.stage import Stage
from sim_assets.stages.graph.assets import STAGES

if TYPE_CHECKING:
    from sim_assets.stages.graph.status import Status

STANDING = "about_all_partitions"
"""It sorts before every other check, so it is the one that a click on an asset's checks opens."""
_PARTITIONED = [stage for stage in STAGES.values() if stage.partitioning != Partitioning.NONE]
_SHOWN = 50
_MARK_LENGTH = 12
_CUT_SHORT = "runs cut short"
_RUNS = 10


def standing_checks(wiring: Wiring, stages: Iterable[Stage[Any]]) -> dg.AssetSelection:
    keys = [dg.AssetCheckKey(wiring.naming.asset_key(stage), STANDING) for stage in stages if stage in _PARTITIONED]
    return dg.AssetSelection.checks(*keys)


def own_checks(naming: Naming, stages: Iterable[Stage[Any]]) -> list[dg.AssetCheckKey]:
    """All the others. A run of part of a job would get every check of its assets, unless it names these."""
    return [dg.AssetCheckKey(naming.asset_key(stage), check.name) for stage in stages for check in stage.checks]


def build_standing_checks(wiring: Wiring) -> list[dg.AssetChecksDefinition]:
    return [_build_check(stage, wiring) for stage in _PARTITIONED]


def _build_check(stage: Stage[Any], wiring: Wiring) -> dg.AssetChecksDefinition:
    @dg.asset_check(
        asset=wiring.naming.asset_key(stage),
        name=STANDING,
        description="Fails while another check of this asset does in any partition, and lists the reasons.",
        op_tags=wiring.op_tags(False),
        required_resource_keys={wiring.home_key},
    )
    def about_all_partitions(context: dg.AssetCheckExecutionContext) -> dg.AssetCheckResult:
        return _Standing(wiring, context.resources).result(stage)

    return about_all_partitions


class _Standing:
    """What fails now, from the same manifests as `status`."""

    def __init__(self, wiring: Wiring, resources: Any) -> None:
        opened = wiring.open_home(resources)
        self.home = opened.home
        self.links = Links.of(wiring, opened.settings)

    @cached_property
    def _status(self) -> "Status":
        from sim_assets.stages.graph.status import Status

        return Status(self.home)

    def result(self, stage: Stage[Any]) -> dg.AssetCheckResult:
        faults = sorted(self._status.tally(stage).faults, key=lambda fault: fault.check.warning)
        if not faults:
            description = "No check has found a fault. The asset's Partitions tab shows any run that failed."
            return dg.AssetCheckResult(passed=True, description=description, metadata={"faults": 0})
        separator = "/" if stage.partitioning == Partitioning.TASK else ", "
        named = []
        for fault in faults:
            name = str(fault.partition)
            if fault.subject != name:
                name += f"{separator}{fault.subject}"
            page = subject_page(stage, fault.partition, fault.subject)
            named.append((self.links.named(name, page), f"{fault.reason} ({fault.check.name})"))
        partitions = {fault.partition for fault in faults}
        heading = f"{counted(len(faults), 'fault')} in {counted(len(partitions), 'partition')}."
        if self.links.site is not None:
            heading += f" {self.links.named('See all that needs attention', pages.overview())}."
        return dg.AssetCheckResult(
            passed=False,
            severity=dg.AssetCheckSeverity.WARN if faults[0].check.warning else dg.AssetCheckSeverity.ERROR,
            description=f"{heading}\n\n{listed(reasons(named), _SHOWN)}",
            metadata={"faults": len(faults)},
        )


def build_show_failures(wiring: Wiring) -> dg.SensorDefinition:
    @dg.sensor(
        name=wiring.naming.name("show_failures"),
        description=f"Keeps each asset's check `{STANDING}` true, so that the graph shows a failure in any partition.",
        minimum_interval_seconds=10,
        default_status=dg.DefaultSensorStatus.RUNNING,
        required_resource_keys={wiring.home_key},
    )
    def show_failures(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        try:
            return _tick(wiring, context)
        except SimAssetsError as error:
            raise dg.Failure(str(error)) from None

    return show_failures


def _tick(wiring: Wiring, context: dg.SensorEvaluationContext) -> dg.SensorResult:
    """The cursor has two marks per asset, of what was looked at and of what Dagster was told, and some runs' ids."""
    standing = _Standing(wiring, context.resources)
    home = standing.home
    marks: dict[str, list[str]] = json.loads(context.cursor or "{}")
    _forget_unanswered(wiring.naming, context.instance, marks)
    evaluations = []
    for stage in _PARTITIONED:
        partitions = stage.stored_partitions(home)
        key = wiring.naming.asset_key(stage)
        latest = context.instance.fetch_materializations(key, 1).records if partitions else []
        # Dagster counts a result only if it is later than the materialization, and SQLite keeps whole seconds.
        if not latest or int(latest[0].timestamp) >= int(time.time()):
            continue
        in_dagster = latest[0].storage_id
        manifests = stamp(stage.manifest_path(home, partition) for partition in partitions)
        looked_at = digest(in_dagster, manifests, standing.links.site)[:_MARK_LENGTH]
        looked_at_before, told_before = marks.get(stage.name, ["", ""])
        if looked_at == looked_at_before:
            continue
        result = standing.result(stage)
        told = digest(in_dagster, result.description)[:_MARK_LENGTH]
        marks[stage.name] = [looked_at, told]
        if told != told_before:
            evaluations.append(_evaluation(key, result))
    if evaluations:
        return dg.SensorResult(asset_events=evaluations, cursor=json.dumps(marks))
    return dg.SensorResult(skip_reason="The graph shows every failure that stands.", cursor=json.dumps(marks))


def _forget_unanswered(naming: Naming, instance: dg.DagsterInstance, marks: dict[str, list[str]]) -> None:
    """A run from the UI includes the check, and leaves it with no result if it is cut short. No other run counts: in
    a team's Dagster, some fail all day."""
    cut_short = dg.RunsFilter(statuses=[dg.DagsterRunStatus.CANCELED, dg.DagsterRunStatus.FAILURE])
    runs = [record.dagster_run for record in instance.get_run_records(cut_short, _RUNS, "update_timestamp")]
    seen = marks.get(_CUT_SHORT, [])
    for run in runs:
        for stage in _PARTITIONED:
            if run.run_id not in seen and _includes_check(run, naming.asset_key(stage)):
                marks.pop(stage.name, None)
    marks[_CUT_SHORT] = [run.run_id for run in runs]


def _includes_check(run: dg.DagsterRun, asset: dg.AssetKey) -> bool:
    """A run that selects assets and names no checks gets all of theirs."""
    if run.asset_check_selection is None:
        return asset in (run.asset_selection or ())
    return dg.AssetCheckKey(asset, STANDING) in run.asset_check_selection


def _evaluation(asset: dg.AssetKey, result: dg.AssetCheckResult) -> dg.AssetCheckEvaluation:
    return dg.AssetCheckEvaluation(
        asset, STANDING, result.passed, result.metadata, severity=result.severity, description=result.description
    )
