"""The work on one row of a recipe's shaped exports. It holds all that it needs, so a worker process can do it."""

import glob
import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from sim_assets.common.errors import InvalidEpisode, SourceUnavailable
from sim_assets.common.fingerprint import digest
from sim_assets.common.publish import file_sizes, staged_directory
from sim_assets.common.textfiles import UnreadableText
from sim_assets.episodes.acceptance import BrokenRule
from sim_assets.episodes.editing import edited
from sim_assets.episodes.edits import Edit
from sim_assets.episodes.model import Episode
from sim_assets.exports import layout
from sim_assets.exports.layout import ExportRecord
from sim_assets.exports.publishing import staying_unchanged
from sim_assets.exports.reader import read_record
from sim_assets.exports.screen import HeldOut
from sim_assets.exports.videos import Stock
from sim_assets.exports.writer import write_export
from sim_assets.home.layout import SHAPED, Home
from sim_assets.home.rows import Cause, Outcome, Row
from sim_assets.recipes.choosing import why_not_chosen
from sim_assets.recipes.shape import DoesNotFit, Shape
from sim_assets.recipes.shaping import Shaping, shape_episode
from sim_assets.stages.accepted_exports import episode_of, stock_of
from sim_assets.stages.base.recordings import Recorded
from sim_assets.stages.base.step import Step
from sim_assets.stages.base.work import folder_of, has_outputs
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


@dataclass(frozen=True)
class Reshaping:
    step: Step
    """Of the episode's task."""
    shape: Shape
    export_key: str
    export_folder: Path
    source: Row[Recorded] | None
    edit: Edit
    scores: Scores | None
    render: NeededRender | None
    reusable: Row[Shaped] | None
    """The earlier row, unless its folder must be made again."""

    def __call__(self, row: Row[Shaped]) -> Row[Shaped]:
        kept = self._kept(row)
        is_untouched = kept is not None and (not kept.has_result or kept.details.recording == row.details.recording)
        if kept and is_untouched and not self.shape.recipe.where:
            return kept
        episode = self.episode()

        def make() -> Row[Shaped]:
            if kept is None:
                return self._write(episode, row, self._shaping(episode))
            return kept if is_untouched else self._renewed(episode, row, kept)

        return if_chosen(self.shape, episode, self.edit, self.scores, row, make)

    def episode(self) -> Episode:
        return episode_of(self.step, self._source)

    @property
    def _source(self) -> Row[Recorded]:
        if self.source is None:
            raise SourceUnavailable(f"{self.export_key}: is not read yet. Materialize `source_episodes` first.")
        return self.source

    def _kept(self, row: Row[Shaped]) -> Row[Shaped] | None:
        """`row` with the earlier folder, if that holds just what it needs and passes the present screen."""
        before = self.reusable
        home = self.step.home
        if before is None or before.details.made_as != row.fingerprint or not has_outputs(home, before):
            return None
        if cameras := before.details.cameras_to_screen:
            try:
                record = read_record(folder_of(home, before))
                if record is None:
                    return None
                screen_cameras(record, cameras, self.step.settings.screen)
            except HeldOut as finding:
                return _held_out(row, finding)
            except UnreadableText:
                return None
        return replace(before, outcome=Outcome.WRITTEN, reason=None, cause=None, kept=False, trigger=row.trigger)

    def _renewed(self, episode: Episode, row: Row[Shaped], kept: Row[Shaped]) -> Row[Shaped]:
        """For a recording that was touched. It is written again only if the signals that the recipe reads differ."""
        try:
            shaping = self._shaping(episode)
            with staying_unchanged(episode, self._source.details.stamp):
                is_same = shaping.signals_digest() == kept.details.signals
            if is_same:
                return replace(kept, details=replace(kept.details, recording=row.details.recording))
            return self._write(episode, row, shaping)
        except DoesNotFit as misfit:  # the recipe is as it was, so nobody decided this
            raise InvalidEpisode(f"Its recording has changed. Restore it, or exclude it. {misfit}") from None

    def _shaping(self, episode: Episode) -> Shaping:
        if self.render:
            return self.render.shaping(episode, self.edit)
        return shape_episode(episode, self.edit, self.shape, self.step.settings.export)

    def _stock(self, episode: Episode, folder: Path) -> Stock:
        if self.render:
            return Stock(digest(self.render.mark))
        of_any_recipe = (self.step.home.root / SHAPED).glob(f"*/{glob.escape(folder.name)}")
        others = [] if self.step.force else sorted(of_any_recipe)
        return stock_of(self.step, self._source, [self.export_folder, *others], episode)

    def _write(self, episode: Episode, row: Row[Shaped], shaping: Shaping) -> Row[Shaped]:
        settings = self.step.settings
        folder = shaped_folder(self.step.home, self.shape, row.key)
        stock = self._stock(episode, folder)
        cameras = {} if self.render else unscreened(shaping.videos, settings.export)
        with staged_directory(folder) as staging:
            with staying_unchanged(episode, self._source.details.stamp):
                signals = shaping.signals_digest() if self.shape.recipe.reads_signals else None
                fingerprint = digest(row.fingerprint, signals) if signals else row.fingerprint
                plan = shaping.plan(settings.export, stock)
                record = write_export(plan, staging, fingerprint, accepted=True)
            flags = screen_cameras(record, cameras, settings.screen)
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
            folder=self.step.home.stored(folder),
            files=file_sizes(folder),
            warnings=[*shaping.warnings, *flags],
        )


def shaped_folder(home: Home, shape: Shape, key: str) -> Path:
    return home.root / SHAPED / shape.name / f"{key.rpartition('/')[2][:40]}_{digest(key)[:16]}"


def if_chosen(
    shape: Shape, episode: Episode, edit: Edit, scores: Scores | None, row: Row[Shaped], make: Callable[[], Row[Shaped]]
) -> Row[Shaped]:
    """What `make` returns, or else `row` with the reason why the recipe does not take the episode."""
    try:
        if shape.recipe.where and (reason := why_not_chosen(shape, edited(episode, edit), scores)):
            return replace(row, outcome=Outcome.SKIPPED, reason=reason)
        return make()
    except HeldOut as finding:
        return _held_out(row, finding)
    except BrokenRule as error:
        return replace(row, outcome=Outcome.REJECTED, reason=str(error), cause=Cause.BROKEN_RULE)
    except DoesNotFit as misfit:
        reason = f"The recipe `{shape.name}` cannot take it. {misfit}"
        return replace(row, outcome=Outcome.REJECTED, reason=reason, cause=Cause.UNSUITABLE)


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
