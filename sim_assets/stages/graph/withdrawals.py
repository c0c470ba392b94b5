"""What steps have withdrawn and why, told from their manifests before and after. A dry run is told the same way."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from sim_assets.datasets.split import SUFFIX
from sim_assets.home.changes import Action, Change, Ground, Why
from sim_assets.home.log import StepLog
from sim_assets.home.partition import Partition, Partitioning
from sim_assets.home.rows import Cause, Manifest, Outcome, Row
from sim_assets.stages import accepted_exports, collected_episodes, lerobot_datasets, source_episodes, variant_renders
from sim_assets.stages.base.episode_stage import EpisodeStage
from sim_assets.stages.base.recordings import Recorded
from sim_assets.stages.base.stage import Stage
from sim_assets.stages.base.step import Step, Update
from sim_assets.stages.lerobot_datasets.records import Member

if TYPE_CHECKING:
    from sim_assets.home.context import Context

_GONE_EARLIER = Why(Ground.DELETED, "Its recording is no longer in the sources.")


def subject_of(stage: Stage[Any], partition: Partition, row: Row[Any]) -> str:
    if stage.partitioning == Partitioning.TASK:
        return f"{partition}/{row.name}"
    if stage is lerobot_datasets.STAGE:
        return "/".join([*row.key.split("/")[:2], row.name])
    return row.name


def logged_update(stage: Stage[Any], step: Step, log: StepLog) -> Update:
    """`stage.update`, with its outcome in the log. What it withdraws is noted even if it then fails."""
    before = stage.reported(step)
    log.write("Started.")
    try:
        update = stage.update(step)
    except Exception as error:
        log.write(f"Failed: {error}")
        raise
    finally:
        withdrawn = step.context.once(Withdrawals).note(stage, step, before)
        log.write(*(f"Withdrew {change.subject} from {change.place}. {change.reason}" for change in withdrawn))
    log.write(*update.postponed, f"Done. Episodes worked on: {update.redone:,}.")
    return update


class Withdrawals:
    """Those of all the steps that share a context. Get it with `context.once(Withdrawals)`."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._changes: list[Change] = []
        self._gone: dict[str, Why] = {}
        """By subject, why an episode has no row any more."""
        self._gone_ids: dict[str, str] = {}
        self._arrived: dict[str | None, str] = {}
        """By episode id, the subject under which it is new."""

    def note(self, stage: Stage[Any], step: Step, before: Manifest[Any]) -> list[Change]:
        """Call it after the step, however that ended. `before` is what `stage.reported` gave."""
        after = stage.reported(step)
        found: Iterator[tuple[Row[Any], Why]]
        if stage is source_episodes.STAGE:
            found = self._of_sources(step.partition, before, after)
        elif stage is lerobot_datasets.STAGE:
            found = self._of_datasets(before, after)
        elif isinstance(stage, EpisodeStage) and stage.owns_outputs:
            found = self._of_outputs(stage, step.partition, before, after)
        else:
            return []
        changes = []
        for row, why in found:
            dataset = row.details.dataset if isinstance(row.details, Member) else None
            changes.append(Change(Action.WITHDRAW, stage.name, dataset, subject_of(stage, step.partition, row), *why))
        self._changes += changes
        return changes

    def all(self) -> list[Change]:
        """Only now is it known which of the recordings that are gone have turned up under another name."""
        changes = []
        for change in self._changes:
            if now := self._moved_to(change.subject):
                change = replace(change, cause=Ground.MOVED, reason=f"It is {now} now.")
            changes.append(change)
        return changes

    def moves(self) -> dict[str, str]:
        """The former subject of each episode that has turned up under another."""
        return {now: subject for subject in self._gone_ids if (now := self._moved_to(subject))}

    def _moved_to(self, subject: str) -> str | None:
        return self._arrived.get(self._gone_ids[subject]) if subject in self._gone_ids else None

    def _of_sources(
        self, task: Partition, before: Manifest[Recorded], after: Manifest[Recorded]
    ) -> Iterator[tuple[Row[Recorded], Why]]:
        rows = after.by_key()
        for arrival in after.rows:
            if arrival.key not in before.keys:
                self._arrived[arrival.details.episode_id] = f"{task}/{arrival.name}"
        for earlier in before.rows:
            row = rows.get(earlier.key)
            subject = f"{task}/{earlier.name}"
            if row is None:
                self._gone[subject] = self._why_gone(earlier.details)
                if earlier.details.episode_id:
                    self._gone_ids[subject] = earlier.details.episode_id
                yield earlier, self._gone[subject]
            elif row.is_turned_down and earlier.outcome == Outcome.ACCEPTED:
                yield earlier, self._why_turned_down(row)

    def _why_gone(self, recorded: Recorded) -> Why:
        context = self._context
        path = context.home.root / recorded.path
        roots = [collected_episodes.STAGE.outputs(context.home), *context.scan.roots]
        is_stated = any(source.path == recorded.source for source in context.settings.sources)
        if is_stated or any(map(path.is_relative_to, roots)):
            where = path if recorded.group else path.parent
            return Why(Ground.DELETED, f"Its recording is no longer in {where}.")
        return Why(Ground.SOURCE_REMOVED, f"Its source {recorded.source} is no longer in the settings.")

    def _why_turned_down(self, source: Row[Recorded]) -> Why:
        edit = self._context.edit_of(source.details.episode_id)
        if source.cause == Cause.EXCLUDED:
            return Why(Ground.EDIT if edit.exclude else Ground.EXCLUDED, str(source.reason))
        if source.cause == Cause.UNSUITABLE:
            return Why(Ground.SETTING, str(source.reason))
        return Why(Ground.EDIT if edit.outcome == "failure" else Ground.RULE, str(source.reason))

    def _why_upstream(self, subject: str, source: Row[Recorded] | None) -> Why | None:
        if source is None:
            return self._gone.get(subject, _GONE_EARLIER)
        return self._why_turned_down(source) if source.is_turned_down else None

    def _of_outputs(
        self, stage: Stage[Any], partition: Partition, before: Manifest[Any], after: Manifest[Any]
    ) -> Iterator[tuple[Row[Any], Why]]:
        rows = after.by_key()
        is_of_episodes = stage.partitioning == Partitioning.TASK
        sources = source_episodes.STAGE.salvaged(self._context.home, partition).by_key() if is_of_episodes else {}
        folders = {row.folder for row in after.rows}
        for earlier in before.rows:
            row = rows.get(earlier.key)
            if earlier.folder is None or earlier.folder in folders or (row and row.folder):
                continue
            why = None
            if is_of_episodes and (row is None or stage is accepted_exports.STAGE):
                why = self._why_upstream(f"{partition}/{earlier.name}", sources.get(earlier.key.partition("/")[0]))
            yield earlier, why or _own_why(stage, row)

    def _of_datasets(self, before: Manifest[Member], after: Manifest[Member]) -> Iterator[tuple[Row[Member], Why]]:
        stage = lerobot_datasets.STAGE
        rows = {(row.details.dataset, row.key): row for row in after.rows}
        members = {
            (row.details.dataset, subject_of(stage, Partition(""), row)) for row in after.having(Outcome.INCLUDED)
        }
        for earlier in sorted(before.having(Outcome.INCLUDED), key=lambda row: row.key):
            dataset = earlier.details.dataset
            subject = subject_of(stage, Partition(""), earlier)
            if (dataset, subject) in members or (dataset, self._moved_to(subject)) in members:
                continue
            if row := rows.get((dataset, earlier.key)):
                is_of_recipe = dataset.removesuffix(SUFFIX) in self._context.settings.recipes
                yield earlier, Why(Ground.RECIPE if is_of_recipe else Ground.SETTING, str(row.reason))
            else:
                other_side = dataset.removesuffix(SUFFIX) if dataset.endswith(SUFFIX) else dataset + SUFFIX
                moves = Why(Ground.SETTING, f"The validation split puts it in {other_side}.")
                yield earlier, moves if (other_side, subject) in members else self._why_not_offered(subject, earlier)

    def _why_not_offered(self, subject: str, member: Row[Member]) -> Why:
        home = self._context.home
        family, task, key, *variant = member.key.split("/")
        partition = Partition(family, task)
        if why := self._why_upstream(subject, source_episodes.STAGE.salvaged(home, partition).index.get(key)):
            return why
        export = accepted_exports.STAGE.salvaged(home, partition).index.get(key)
        if export and export.folder is None:
            return _own_why(accepted_exports.STAGE, export)
        if variant:
            return Why(Ground.RECIPE, "The recipe no longer takes that variant, or its episode.")
        return Why(Ground.SETTING, f"The settings no longer give the family {family} to this dataset.")


def _own_why(stage: Stage[Any], row: Row[Any] | None) -> Why:
    if row is None and stage is variant_renders.STAGE:
        return Why(Ground.RECIPE, "No recipe asks for that render any more.")
    if row is None:
        return Why(Ground.DELETED, "What it was made from is gone.")
    reason = row.reason or "What it was made from is withdrawn."
    if row.cause in (Cause.UNSUITABLE, Cause.NOT_APPLICABLE):
        return Why(Ground.SETTING, reason)
    if stage is accepted_exports.STAGE and row.outcome == Outcome.REJECTED:
        return Why(Ground.SCREEN, reason)
    return Why(Ground.UPSTREAM, reason)
