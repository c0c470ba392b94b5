"""The work on one row: working out its order, and rendering that unless its files are there."""

import glob
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from sim_assets.common.errors import UnsuitableOptions
from sim_assets.common.fingerprint import digest
from sim_assets.common.publish import link_or_copy, staged_directory, taking_turns
from sim_assets.episodes.acceptance import BrokenRule
from sim_assets.episodes.editing import edited
from sim_assets.episodes.edits import Edit
from sim_assets.episodes.model import Camera, Episode
from sim_assets.exports.options import CameraScreen
from sim_assets.exports.publishing import staying_unchanged
from sim_assets.home.rows import Cause, Outcome, Row
from sim_assets.recipes.choosing import why_not_chosen
from sim_assets.recipes.shape import DoesNotFit
from sim_assets.simulation.deputy import delegate
from sim_assets.simulation.simulators import Simulators
from sim_assets.simulation.variants import folders
from sim_assets.simulation.variants.folders import RenderRecord
from sim_assets.simulation.variants.looks import look_warnings
from sim_assets.simulation.variants.orders import Order, RecipeRenders, order_of
from sim_assets.simulation.variants.rendering import render_order
from sim_assets.stages.base.recordings import Recorded, reopen
from sim_assets.stages.base.simulating import stage_of
from sim_assets.stages.base.step import Step
from sim_assets.stages.base.work import with_outputs
from sim_assets.stages.variant_renders.records import Variant


@dataclass(frozen=True)
class Making:
    step: Step
    outputs: Path
    """The asset's folder."""
    source: Row[Recorded]
    edit: Edit
    renders: RecipeRenders
    variant: int
    earlier: Row[Variant] | None

    def __call__(self, row: Row[Variant]) -> Row[Variant]:
        return delegate(self._carry_out, self.step.context.simulators, row)

    def foresee(self, row: Row[Variant]) -> Row[Variant]:
        return self._if_wanted(row, self.step.context.simulators, self._expect)

    def _carry_out(self, simulators: Simulators, row: Row[Variant]) -> Row[Variant]:
        """In a deputy, `simulators` has the running workers, and the step's context has none."""
        return self._if_wanted(row, simulators, partial(self._make, simulators))

    def _if_wanted(
        self, row: Row[Variant], simulators: Simulators, make: Callable[[Row[Variant], Order, Path], Row[Variant]]
    ) -> Row[Variant]:
        """A slip in a recipe must not cost hours of rendering, so what was rendered earlier stays."""
        step = self.step
        episode = self._episode()
        edit = self.edit
        content = str(self.source.details.content)
        try:
            if reason := self._turned_down(edited(episode, edit)):
                return self._with_earlier_files(replace(row, outcome=Outcome.SKIPPED, reason=reason))
            order = order_of(
                episode, edit, self.renders, self.variant, step.settings.export, simulators, stage_of(step, self.source)
            )
            address = order.address(content, simulators)
            promised = None if order.promised is None else [asdict(camera) for camera in order.promised]
            details = replace(
                row.details,
                frames=order.episode.length * len(order.views),
                seed=order.look.seed if order.look else None,
                promised=promised,
                in_scene=order.in_scene,
            )
            folder = self.outputs.joinpath(*step.partition, address)
            return make(replace(row, fingerprint=address, details=details), order, folder)
        except (DoesNotFit, UnsuitableOptions) as misfit:
            return self._with_earlier_files(
                replace(row, outcome=Outcome.INVALID, reason=str(misfit), cause=Cause.UNSUITABLE)
            )

    def _episode(self) -> Episode:
        """With the cameras that its export has."""
        episode = reopen(self.step, self.source)
        rerender = self.source.details.rerender
        if not rerender:
            return episode
        return replace(episode, cameras=tuple(Camera(name, *rerender["resolution"]) for name in rerender["cameras"]))

    def _turned_down(self, episode: Episode) -> str | None:
        """Scores come from other assets, so a `where` that reads them is left to the dataset."""
        shape = self.renders.shape
        if shape.recipe.where is None or shape.recipe.reads_score("scores"):
            return None
        try:
            return why_not_chosen(shape, episode, None)
        except BrokenRule as error:
            return str(error)

    def _with_earlier_files(self, row: Row[Variant]) -> Row[Variant]:
        earlier = self.earlier
        if earlier is None or earlier.folder is None:
            return row
        return replace(row, folder=earlier.folder, files=earlier.files, checksum=earlier.checksum, kept=True)

    def _make(self, simulators: Simulators, row: Row[Variant], order: Order, folder: Path) -> Row[Variant]:
        step = self.step
        with taking_turns(folder):  # of two rows that want the same files, only the first renders them
            record = None if step.force else self._found(folder)
            was_there = record is not None
            if record is None:
                with staged_directory(folder) as staging, staying_unchanged(order.episode, self.source.details.stamp):
                    record = render_order(order, staging, simulators)
            details = replace(row.details, renderer=record.runtime["renderer"], was_there=was_there)
            row = with_outputs(row, step.home, folder, Outcome.RENDERED, details)
        return replace(row, warnings=_warnings(order, record))

    def _found(self, folder: Path) -> RenderRecord | None:
        """Puts the render there if another task has it, as after a folder was renamed."""
        ready = self._ready(folder)
        if ready is None:
            return None
        place, record = ready
        if place != folder:
            with staged_directory(folder) as staging:
                for name in (*record.files, folders.RECORD):
                    link_or_copy(place / name, staging / name)
        return record

    def _ready(self, folder: Path) -> tuple[Path, RenderRecord] | None:
        if record := folders.intact_record(folder):
            return folder, record
        for other in self.outputs.glob(f"*/*/{glob.escape(folder.name)}"):
            if record := folders.intact_record(other):
                return other, record
        return None

    def _expect(self, row: Row[Variant], order: Order, folder: Path) -> Row[Variant]:
        home = self.step.home
        row = replace(row, outcome=Outcome.RENDERED, folder=home.stored(folder), checksum=digest(row.fingerprint))
        ready = self._ready(folder)
        if ready is None:
            return row
        found = with_outputs(row, home, ready[0], Outcome.RENDERED, replace(row.details, was_there=True))
        return replace(found, folder=row.folder)


def _warnings(order: Order, record: RenderRecord) -> list[str]:
    warnings = [
        f"The rendered `{view.camera.name}` is black throughout. Check where it stands, and the scene's lights."
        for view in order.views
        if record.videos[view.stem].brightest <= CameraScreen().black_level
    ]
    if not_drawn := (record.runtime.get("render_settings") or {}).get("not_drawn"):
        warnings.append(f"`{record.backend}` does not draw all of the scene: {'; '.join(not_drawn)}")
    if order.look:
        warnings += look_warnings(order.look.ranges, order.look.textures, record.look, record.unmatched, "variants.")
    return warnings
