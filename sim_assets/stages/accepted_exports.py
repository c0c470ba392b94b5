"""`accepted_exports`: a `traj_*` folder for each accepted episode that passes the frame screen."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sim_assets.common.errors import SourceUnavailable
from sim_assets.common.fingerprint import digest
from sim_assets.common.publish import file_sizes
from sim_assets.episodes.edits import Edit
from sim_assets.exports import layout
from sim_assets.exports.options import ExportOptions
from sim_assets.exports.seals import is_as_sealed
from sim_assets.home.layout import DATASETS, EXPORTS, Home
from sim_assets.home.partition import Partition
from sim_assets.home.rows import Cause, Manifest, Outcome, Row
from sim_assets.stages import source_episodes, state_renders
from sim_assets.stages.base import previews
from sim_assets.stages.base.checks import Check, rows_that_are
from sim_assets.stages.base.episode_stage import EpisodeStage
from sim_assets.stages.base.jobs import EXPORT_EPISODES
from sim_assets.stages.base.recordings import Recorded, export_folder_name, instructions, reopen
from sim_assets.stages.base.stage import Fact, Preview, Stage
from sim_assets.stages.base.step import Step
from sim_assets.stages.base.work import Attempt, Work, attempts_in_processes, folder_of, has_outputs

if TYPE_CHECKING:
    from PIL.Image import Image

    from sim_assets.episodes.model import Episode
    from sim_assets.exports.videos import Stock

_NOT_OF_PICTURES = ("prompt", "cameras", "viewport", "state", "state_field", "action", "action_source")
"""The `ReadOptions` that leave each camera's pictures as they are."""


@dataclass
class Export:
    steps: int | None = None
    cameras: int | None = None
    prompt: str | None = None
    written_ns: int | None = None
    seal: str | None = None
    """Shows that nothing has written to the folder since its files were last hashed."""
    scores: dict[str, Any] | None = None
    """Its `OwnScores`."""


def _was_screened(row: Row[Export]) -> bool:
    return row.outcome == Outcome.REJECTED or (row.has_result and bool(row.details.cameras))


class AcceptedExports(EpisodeStage[Export]):
    name = "accepted_exports"
    description = (
        "A `traj_*` folder per accepted episode: states and actions, and an H.264 video per camera. The pass that "
        "encodes the frames also holds out episodes with a black or frozen camera. It reads renders only where a "
        "source has `rerender`."
    )
    kinds = ("ffmpeg",)
    reads = (source_episodes.STAGE, state_renders.STAGE)
    jobs = (EXPORT_EPISODES,)
    folder = EXPORTS
    details = Export
    checks = (
        Check(
            "all_exported",
            "Every frame decodes and is encoded.",
            rows_that_are(Outcome.INVALID, Outcome.INCOMPLETE, Outcome.FAILED),
        ),
        Check(
            "frame_screen",
            "No camera is black or frozen, throughout or for a stretch.",
            rows_that_are(Outcome.REJECTED),
            examines=_was_screened,
            warning=True,
        ),
    )
    columns = {"Steps": lambda details: details.steps, "Cameras": lambda details: details.cameras}
    label = "Exporting"
    parallel = True
    delivered = Outcome.EXPORTED
    unforeseeable = (
        "A picture that does not decode, or a black or frozen camera, shows only when it is encoded. Episodes that are "
        "yet to be exported are counted as sound."
    )

    def inputs(self, step: Step) -> list[tuple[Stage[Any], Partition]]:
        """A dataset waits for a GPU only if it asked for renders."""
        reads = self.reads if step.context.rerenders(step.partition) else (source_episodes.STAGE,)
        return [(stage, step.partition) for stage in reads]

    def plan(self, step: Step, earlier: Manifest[Export]) -> list[Work[Export]]:
        earlier_rows = earlier.by_key()
        screen = step.settings.screen.model_dump()
        plan = []
        for source in source_episodes.STAGE.manifest(step.home, step.partition).rows:
            before = earlier_rows.get(source.key)
            if source.outcome != Outcome.ACCEPTED:
                plan.append(self.passed_over(source, before))
                continue
            fingerprint = fingerprint_for(step, source)
            row = Row(source.key, source.name, Export(), fingerprint=fingerprint, trigger=digest(fingerprint, screen))
            anew = step.force or (before is not None and before.cause == Cause.DAMAGED_OUTPUT)
            edit = step.context.edit_of(source.details.episode_id)
            plan.append(Work(row, partial(self._export, step, source, edit, anew)))
        return plan

    def attempts(self, step: Step, todo: list[Work[Export]]) -> AbstractContextManager[Iterator[Attempt[Export]]]:
        from sim_assets.exports.spreading import needs_processes

        sources = source_episodes.STAGE.manifest(step.home, step.partition).index
        keys = [work.row.key for work in todo if work.run and work.row.key in sources]
        if needs_processes([partial(episode_of, step, sources[key]) for key in keys]):
            return attempts_in_processes(todo)
        return super().attempts(step, todo)

    def folder_for(self, step: Step, key: str) -> Path:
        keys = source_episodes.STAGE.manifest(step.home, step.partition).keys
        return self.outputs(step.home, step.partition) / export_folder_name(key, keys)

    def _export(self, step: Step, source: Row[Recorded], edit: Edit, anew: bool, row: Row[Export]) -> Row[Export]:
        from sim_assets.exports.publishing import ExportSource, update_export
        from sim_assets.exports.scores import score_export

        folder = self.folder_for(step, row.key)
        export_source = ExportSource(
            fingerprint=row.fingerprint,
            stamp=source.details.stamp,
            read=partial(episode_of, step, source),
            edit=edit,
            stock=partial(stock_of, step, source, [] if anew else [folder]),
        )
        options = ExportOptions(step.settings.export, step.settings.screen, anew=anew)
        exported = update_export(folder, export_source, options)
        details = Export(
            steps=exported.record.length,
            cameras=len(exported.record.videos),
            prompt=edit.instruction or source.details.prompt,
            written_ns=(folder / layout.RECORD).stat().st_mtime_ns,
            seal=exported.seal,
            scores=dict(score_export(folder, exported.record.fps)),
        )
        return replace(
            row,
            outcome=Outcome.EXPORTED,
            details=details,
            folder=step.home.stored(folder),
            files=file_sizes(folder),
            warnings=exported.warnings,
        )

    def foresee(self, step: Step, work: Work[Export], earlier: Row[Export] | None, row: Row[Export]) -> Row[Export]:
        """An export that can be kept is checked as in a run. One that is yet to be made has no seal."""
        from sim_assets.episodes.editing import edited
        from sim_assets.exports.publishing import reuse_export
        from sim_assets.exports.videos import wanted_videos

        folder = self.folder_for(step, row.key)
        row = replace(row, outcome=Outcome.EXPORTED, folder=step.home.stored(folder))
        if earlier is None or earlier.cause != Cause.DAMAGED_OUTPUT:
            options = ExportOptions(step.settings.export, step.settings.screen)
            if kept := reuse_export(folder, row.fingerprint, options):
                return replace(row, details=replace(earlier.details if earlier else row.details, seal=kept.seal))
        source = source_episodes.STAGE.manifest(step.home, step.partition).index[row.key]
        if not source.details.rerender:  # these two refuse an edit or a setting that does not suit the episode
            episode = reopen(step, source)
            edited(episode, step.context.edit_of(episode.episode_id))
            wanted_videos(episode, step.settings.export)
        return row

    def is_intact(self, step: Step, row: Row[Export]) -> bool:
        from sim_assets.datasets.versions import Versions

        if not row.has_result:
            return True
        if row.details.seal is None or row.details.scores is None:
            return False
        linked = Versions(step.home.root / DATASETS / step.partition.family).sound_files()
        return is_as_sealed(f"{step.home.root}/{row.folder}", row.details.seal, linked)

    def was_redone(self, earlier: Row[Export], row: Row[Export]) -> bool:
        is_same_export = row.has_result and row.details.written_ns == earlier.details.written_ns
        return not is_same_export or row.trigger != earlier.trigger

    def matches_hashes(self, folder: Path, row: Row[Export]) -> bool:
        from sim_assets.exports.publishing import has_its_hashes

        return has_its_hashes(folder)

    def preview(self, home: Home, manifest: Manifest[Export]) -> Preview | None:
        def strip(row: Row[Export]) -> Image | None:
            return previews.picture_in(folder_of(home, row) / layout.PREVIEW) if row.folder else None

        caption = "The middle of each episode; its state over time if it has no camera."
        return previews.sheet_of_rows(caption, manifest, strip)

    def facts(self, step: Step, manifest: Manifest[Export]) -> dict[str, Fact]:
        return instructions(row.details.prompt for row in manifest.rows)


def fingerprint_for(step: Step, source: Row[Recorded]) -> str:
    """What the export of that episode must have, with today's settings and edits."""
    from sim_assets.exports.writer import export_fingerprint

    edit = step.context.edit_of(source.details.episode_id)
    return export_fingerprint(source.fingerprint, step.settings.export, edit)


def stock_of(step: Step, source: Row[Recorded], folders: list[Path], episode: Episode) -> Stock:
    """The videos of that episode which those exports may hold."""
    from sim_assets.episodes import formats
    from sim_assets.exports import writer
    from sim_assets.exports.videos import Stock

    recorded = source.details
    reading = {key: value for key, value in recorded.options.items() if key not in _NOT_OF_PICTURES}
    footage = digest(formats.VERSION, writer.VERSION, recorded.format, recorded.content, reading, recorded.rendering())
    unedited = writer.export_fingerprint(source.fingerprint, step.settings.export)
    return Stock(footage, folders).knowing(unedited, episode, step.settings.export)


def episode_of(step: Step, source: Row[Recorded]) -> Episode:
    """With its rendered pictures, if its source asks for them."""
    from sim_assets.simulation.rerendered import with_rendered_pictures

    episode = reopen(step, source)
    if not source.details.rerender:
        return episode
    render = state_renders.STAGE.manifest(step.home, step.partition).by_key().get(source.key)
    if render and render.has_result and render.details.of == source.fingerprint and has_outputs(step.home, render):
        return with_rendered_pictures(episode, folder_of(step.home, render))
    why = render.reason if render and render.is_undecided else "Materialize `state_renders` first."
    raise SourceUnavailable(f"{step.partition}/{source.name}: waits for its rendered pictures. {why}")


STAGE = AcceptedExports()
