"""A recipe's own export of each episode, in `datasets/.shaped/<recipe>/`. Its dataset is built from those.

This is a part of building the dataset and no asset, but it keeps its rows as the assets do.
"""

import glob
import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from sim_assets.common.errors import InvalidEpisode, SourceUnavailable
from sim_assets.common.fingerprint import digest
from sim_assets.common.publish import file_sizes, staged_directory
from sim_assets.common.textfiles import UnreadableText
from sim_assets.datasets.candidates import Candidate
from sim_assets.episodes.acceptance import BrokenRule, rule_input, verdict
from sim_assets.episodes.editing import edited
from sim_assets.episodes.model import Episode
from sim_assets.exports import layout
from sim_assets.exports.layout import ExportRecord
from sim_assets.exports.publishing import staying_unchanged
from sim_assets.exports.reader import read_record
from sim_assets.exports.screen import HeldOut
from sim_assets.exports.videos import Stock
from sim_assets.exports.writer import write_export
from sim_assets.home.layout import SHAPED
from sim_assets.home.partition import Partition, Partitioning
from sim_assets.home.rows import Cause, Manifest, Outcome, Row
from sim_assets.recipes.shape import DoesNotFit, Shape
from sim_assets.recipes.shaping import Shaping, shape_episode
from sim_assets.stages import source_episodes
from sim_assets.stages.accepted_exports import episode_of, stock_of
from sim_assets.stages.base.episode_stage import EpisodeStage
from sim_assets.stages.base.recordings import Recorded
from sim_assets.stages.base.step import Step
from sim_assets.stages.base.work import Work, folder_of, has_outputs
from sim_assets.stages.lerobot_datasets.records import variant_key
from sim_assets.stages.lerobot_datasets.rendered_pictures import NeededRender
from sim_assets.stages.lerobot_datasets.scoring import Scores
from sim_assets.stages.lerobot_datasets.screening import screen_cameras, unscreened


@dataclass
class Shaped:
    made_as: str | None = None
    """The fingerprint of what is in its folder, which is an earlier one than the row's if the folder was only kept."""
    content: str | None = None
    """The same for two episodes with the same numbers, pictures and instructions."""
    cameras_to_screen: dict[str, str] | None = None
    """As `unscreened` gives them."""
    is_held_out: bool = False
    """By the frame screen."""
    recording: str | None = None
    """The recording's mark when `signals` was taken. Both are None unless the recipe reads signals."""
    signals: str | None = None


class ShapedExports(EpisodeStage[Shaped]):
    name = "shaped_exports"
    partitioning = Partitioning.FAMILY
    folder = SHAPED
    details = Shaped
    label = "Shaping"
    parallel = True
    delivered = Outcome.WRITTEN

    def __init__(self, shape: Shape, exports: Sequence[Candidate], scores: Mapping[str, Scores]) -> None:
        self._shape = shape
        self._exports = exports
        self._scores = scores
        self.damaged: set[str] = set()
        """The keys of rows whose folders must be made again."""

    def folder_for(self, step: Step, key: str) -> Path:
        return self.outputs(step.home, step.partition) / f"{key.rpartition('/')[2][:40]}_{digest(key)[:16]}"

    def is_intact(self, step: Step, row: Row[Shaped]) -> bool:
        """The build checks each file against its hash. A row that met a fault is tried again by every build."""
        return row.key not in self.damaged and not row.is_undecided and has_outputs(step.home, row)

    def plan(self, step: Step, earlier: Manifest[Shaped]) -> list[Work[Shaped]]:
        earlier_rows = earlier.by_key()
        sources: dict[Partition, dict[str, Row[Recorded]]] = {}
        screen = step.settings.screen.model_dump() if step.settings.export.cameras is not None else None
        plan = []
        for export in self._exports:
            task = Partition(export.family, export.task)
            if task not in sources:
                sources = {task: source_episodes.STAGE.manifest(step.home, task).by_key()}
            source = sources[task].get(export.key.rpartition("/")[2])
            fingerprint = digest(export.trajectory.fingerprint, self._shape.name, self._shape.fingerprint)
            choice = self._shape.recipe.where, self._scores.get(export.key)
            of_task = replace(step, partition=task)
            for variant in range(1 + self._shape.recipe.variant_count):
                render = NeededRender.of(of_task, self._shape, source, variant)
                own = digest(fingerprint, render.mark) if render else fingerprint
                key = variant_key(export.key, variant)
                before = earlier_rows.get(key)
                details = Shaped(recording=self._mark_of(source, before))
                trigger = digest(own, choice, screen, details.recording)
                row = Row(key, export.name, details, fingerprint=own, trigger=trigger)
                plan.append(Work(row, partial(self._make, of_task, step, export, source, render, before)))
        return plan

    def _mark_of(self, source: Row[Recorded] | None, before: Row[Shaped] | None) -> str | None:
        """One whose recording cannot be read stays as it was."""
        if not self._shape.recipe.reads_signals:
            return None
        if source and source.outcome == Outcome.ACCEPTED:
            return source.details.mark()
        return before.details.recording if before else None

    def _make(
        self,
        of_task: Step,
        step: Step,
        export: Candidate,
        source: Row[Recorded] | None,
        render: NeededRender | None,
        before: Row[Shaped] | None,
        row: Row[Shaped],
    ) -> Row[Shaped]:
        kept = None if step.force or before is None else self._kept(step, before, row)
        is_untouched = kept is not None and (not kept.has_result or kept.details.recording == row.details.recording)
        if kept and is_untouched and not self._shape.recipe.where:
            return kept
        if source is None:
            raise SourceUnavailable(f"{export.key}: is not read yet. Materialize `source_episodes` first.")
        episode = episode_of(of_task, source)
        shape = partial(self._shaping, step, render, episode)
        write = partial(self._write, step, export, source, render, episode, row)

        def make() -> Row[Shaped]:
            if kept is None:
                return write(shape())
            if is_untouched:
                return kept
            try:
                shaping = shape()
                with staying_unchanged(episode, source.details.stamp):
                    is_same = shaping.signals_digest() == kept.details.signals
                if is_same:
                    return replace(kept, details=replace(kept.details, recording=row.details.recording))
                return write(shaping)
            except DoesNotFit as misfit:  # the recipe is as it was, so nobody decided this
                raise InvalidEpisode(f"Its recording has changed. Restore it, or exclude it. {misfit}") from None

        return self.if_chosen(step, episode, export.key, row, make)

    def if_chosen(
        self, step: Step, episode: Episode, key: str, row: Row[Shaped], make: Callable[[], Row[Shaped]]
    ) -> Row[Shaped]:
        """What `make` returns, or else `row` with the reason why the recipe does not take the episode of that key."""
        where = self._shape.recipe.where
        try:
            if where and not self._is_chosen(step, episode, where, key):
                return replace(row, outcome=Outcome.SKIPPED, reason=f"The recipe's `where` is false: `{where}`.")
            return make()
        except HeldOut as finding:
            return _held_out(row, finding)
        except BrokenRule as error:
            return replace(row, outcome=Outcome.REJECTED, reason=str(error), cause=Cause.BROKEN_RULE)
        except DoesNotFit as misfit:
            reason = f"The recipe `{self._shape.name}` cannot take it. {misfit}"
            return replace(row, outcome=Outcome.REJECTED, reason=reason, cause=Cause.UNSUITABLE)

    def _kept(self, step: Step, before: Row[Shaped], row: Row[Shaped]) -> Row[Shaped] | None:
        """`row` with the folder of `before`, if that holds just what it needs and passes the present screen."""
        if before.details.made_as != row.fingerprint or row.key in self.damaged or not has_outputs(step.home, before):
            return None
        if cameras := before.details.cameras_to_screen:
            try:
                record = read_record(folder_of(step.home, before))
                if record is None:
                    return None
                screen_cameras(record, cameras, step.settings.screen)
            except HeldOut as finding:
                return _held_out(row, finding)
            except UnreadableText:
                return None
        return replace(before, outcome=Outcome.WRITTEN, reason=None, cause=None, kept=False, trigger=row.trigger)

    def _is_chosen(self, step: Step, episode: Episode, where: str, key: str) -> bool:
        document = rule_input(edited(episode, step.context.edit_of(episode.episode_id)))
        document["scores"] = self._scores.get(key)
        return verdict(where, document, episode.location, is_users=True, setting=self._shape.setting("where"))

    def _shaping(self, step: Step, render: NeededRender | None, episode: Episode) -> Shaping:
        edit = step.context.edit_of(episode.episode_id)
        if render:
            return render.shaping(episode, edit)
        return shape_episode(episode, edit, self._shape, step.settings.export)

    def _write(
        self,
        step: Step,
        export: Candidate,
        source: Row[Recorded],
        render: NeededRender | None,
        episode: Episode,
        row: Row[Shaped],
        shaping: Shaping,
    ) -> Row[Shaped]:
        folder = self.folder_for(step, row.key)
        if render:
            stock = Stock(digest(render.mark))
        else:
            others = [] if step.force else sorted(self.outputs(step.home).glob(f"*/{glob.escape(folder.name)}"))
            stock = stock_of(step, source, [export.trajectory.folder, *others], episode)
        cameras = {} if render else unscreened(shaping.videos, step.settings.export)
        with staged_directory(folder) as staging:
            with staying_unchanged(episode, source.details.stamp):
                signals = shaping.signals_digest() if self._shape.recipe.reads_signals else None
                fingerprint = digest(row.fingerprint, signals) if signals else row.fingerprint
                plan = shaping.plan(step.settings.export, stock)
                record = write_export(plan, staging, fingerprint, accepted=True)
            flags = screen_cameras(record, cameras, step.settings.screen)
        return replace(
            row,
            outcome=Outcome.WRITTEN,
            details=replace(
                row.details,
                made_as=row.fingerprint,
                content=_content(plan.episode, record),
                cameras_to_screen=cameras,
                signals=signals,
            ),
            folder=step.home.stored(folder),
            files=file_sizes(folder),
            warnings=[*shaping.warnings, *flags],
        )


def _held_out(row: Row[Shaped], finding: HeldOut) -> Row[Shaped]:
    """Skipped and not rejected, since the frame screen warns and fails no check."""
    return replace(row, outcome=Outcome.SKIPPED, reason=str(finding), details=Shaped(is_held_out=True))


def _content(episode: Episode, record: ExportRecord) -> str:
    """The tracing columns are no part of it: a copy that was cut from a longer recording is still a copy."""
    vectors = [
        hashlib.sha256(signal.values.astype("<f4").tobytes()).hexdigest() for signal in (episode.state, episode.action)
    ]
    videos = {name: record.files[layout.video_name(name)] for name in record.videos}
    return digest(vectors, videos, episode.instruction, episode.row_instructions)
