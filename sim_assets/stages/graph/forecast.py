"""What a run would do. Each stage rehearses its update in the run's own order, on records that are thrown away."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.progress import Progress
from sim_assets.home.changes import Action, Change, Ground, Why
from sim_assets.home.context import Context
from sim_assets.home.layout import Home
from sim_assets.home.partition import Partition
from sim_assets.home.rehearsal import rehearsing
from sim_assets.home.removals import note_removal
from sim_assets.home.rows import Manifest, Outcome, Row
from sim_assets.home.settings import Settings
from sim_assets.stages import (
    accepted_exports,
    collected_episodes,
    lerobot_datasets,
    policy_evaluations,
    source_episodes,
)
from sim_assets.stages.base.stage import Stage
from sim_assets.stages.base.step import Foreseen, OwnError, Step
from sim_assets.stages.graph import reasons
from sim_assets.stages.graph.assets import JOBS, tasks
from sim_assets.stages.graph.idle_settings import idle_settings
from sim_assets.stages.graph.withdrawals import Withdrawals, subject_of


@dataclass(frozen=True)
class LeftOut:
    """An episode that would be looked at, and go no further."""

    dataset: str | None
    """None if it reaches none."""
    subject: str
    state: Outcome
    reason: str


@dataclass
class Forecast:
    changes: list[Change] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    postponed: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    """What only the run itself can show, and what is assumed of it."""


def forecast(home: Home, settings: Settings, progress: Progress, removed: Sequence[str] = ()) -> Forecast:
    """Of a run with those settings, after `sources remove` has taken out the sources `removed`.

    New and changed recordings are read, but no picture is decoded. The home is only read, and need not exist.
    """
    with rehearsing(home) as stand_in:
        context = Context(stand_in, progress)
        context.settings = settings
        note_removal(stand_in, removed, [source.path for source in settings.sources])
        result = _rehearse_all(context)
        # What is yet to be collected may be just what a setting names.
        if not removed and all(change.asset != collected_episodes.STAGE.name for change in result.changes):
            result.warnings = [*result.warnings, *idle_settings(stand_in, settings)]
        return result


def _rehearse_all(context: Context) -> Forecast:
    rehearsal = _Rehearsal(context)
    for task in list(tasks(context)):  # all at once, as a run lists them
        try:
            for stage in JOBS[task.job]:
                rehearsal.take(stage, Step(context, task.partition, progress=context.progress))
        except (SimAssetsError, OwnError) as refusal:
            rehearsal.result.refused.append(str(refusal))
    result = rehearsal.result
    withdrawals = context.once(Withdrawals)
    moves = withdrawals.moves()
    for position, change in enumerate(result.changes):
        if change.subject in moves:
            result.changes[position] = replace(change, cause=Ground.MOVED, reason=f"It was {moves[change.subject]}.")
    result.changes += withdrawals.all()
    result.warnings = [*context.scan.notes, *context.checkpoints.notes, *result.warnings]
    for messages in (result.postponed, result.refused, result.unknown):
        real = (message.replace(str(context.home.scratch), str(context.home.root)) for message in messages)
        messages[:] = dict.fromkeys(real)
    return result


class _Rehearsal:
    def __init__(self, context: Context) -> None:
        self.result = Forecast()
        self._withdrawals = context.once(Withdrawals)
        self._taken: set[tuple[str, Partition]] = set()
        self._whys: defaultdict[str, dict[str, Why]] = defaultdict(dict)
        """By asset and subject, of the changes that can reach the assets after it."""

    def take(self, stage: Stage[Any], step: Step) -> None:
        if (stage.name, step.partition) in self._taken or stage.is_current(step):
            return
        before = stage.reported(step)
        foreseen = stage.rehearse(step)
        self._taken.add((stage.name, step.partition))
        self._withdrawals.note(stage, step, before)
        self.result.postponed += foreseen.postponed
        self.result.unknown += foreseen.unknown
        self.result.changes += foreseen.changes
        if stage is lerobot_datasets.STAGE:
            self._note_members(step, before, foreseen)
        else:
            self._note_rows(stage, step, before, foreseen)

    def _note_rows(self, stage: Stage[Any], step: Step, before: Manifest[Any], foreseen: Foreseen) -> None:
        for row in foreseen.rows:
            earlier = before.index.get(row.key)
            subject = subject_of(stage, step.partition, row)
            if stage is source_episodes.STAGE:
                is_redone = earlier is not None
                why = reasons.why_read(step, earlier, row)
                if earlier is None or (earlier.fingerprint, earlier.outcome) != (row.fingerprint, row.outcome):
                    self._whys[stage.name][subject] = why
            else:
                is_redone = earlier is not None and (earlier.folder is not None or stage.folder is None)
                why = self._whys[stage.name][subject] = self._why(stage, step, subject, earlier, row)
            self.result.changes.append(
                Change(Action.REDO if is_redone else Action.MAKE, stage.name, None, subject, *why)
            )
            if stage in (source_episodes.STAGE, accepted_exports.STAGE) and row.reason:
                self._note_reason(step, subject, row)

    def _note_reason(self, step: Step, subject: str, row: Row[Any]) -> None:
        """A fault takes no export away."""
        export = accepted_exports.STAGE.salvaged(step.home, step.partition).index.get(row.key)
        if row.is_undecided and export and export.folder:
            self.result.warnings.append(f"{subject}: is {row.outcome}, and stays as it was exported. {row.reason}")
        else:
            self.result.left_out.append(LeftOut(None, subject, row.outcome, str(row.reason)))

    def _why(self, stage: Stage[Any], step: Step, subject: str, earlier: Row[Any] | None, row: Row[Any]) -> Why:
        of_source = self._whys[source_episodes.STAGE.name].get(subject)
        if of_source and source_episodes.STAGE in stage.reads:
            return of_source
        if earlier is None:
            return reasons.NEW
        if stage is accepted_exports.STAGE:
            source = source_episodes.STAGE.manifest(step.home, step.partition).index[row.key]
            return reasons.why_exported_again(step, earlier, row, source)
        if stage is policy_evaluations.STAGE:
            return reasons.why_evaluated_again(earlier, row)
        return reasons.why_made_again(
            earlier, row, [read.name for read in stage.reads if subject in self._whys[read.name]]
        )

    def _note_members(self, step: Step, before: Manifest[Any], foreseen: Foreseen) -> None:
        stage = lerobot_datasets.STAGE
        members = {
            (row.details.dataset, subject_of(stage, step.partition, row)) for row in before.having(Outcome.INCLUDED)
        }
        moves = self._withdrawals.moves()
        known = {(row.details.dataset, row.key, row.outcome) for row in before.rows}
        for row in stage.reported(step).rows:
            if row.outcome != Outcome.INCLUDED and (row.details.dataset, row.key, row.outcome) not in known:
                left_out = LeftOut(
                    row.details.dataset, subject_of(stage, step.partition, row), row.outcome, str(row.reason)
                )
                self.result.left_out.append(left_out)
        for row in foreseen.rows:
            dataset = row.details.dataset
            subject = subject_of(stage, step.partition, row)
            is_member = (dataset, moves.get(subject, subject)) in members
            why = foreseen.whys.get((dataset, row.key)) or self._whys[accepted_exports.STAGE.name].get(subject)
            if why is None and is_member:
                why = Why(Ground.UPSTREAM, "Its export, or where that comes from, has changed.")
            elif why is None:
                why = Why(Ground.NEW, "It is new to this dataset.")
            self.result.changes.append(
                Change(Action.REDO if is_member else Action.MAKE, stage.name, dataset, subject, *why)
            )
