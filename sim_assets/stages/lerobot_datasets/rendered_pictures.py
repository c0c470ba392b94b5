"""How a recipe's shaped exports get at what `variant_renders` has made for them."""

from dataclasses import dataclass, replace

from sim_assets.common.errors import InvalidEpisode, SourceUnavailable
from sim_assets.episodes.edits import Edit
from sim_assets.episodes.model import Camera, Episode
from sim_assets.home.rows import Cause, Outcome, Row
from sim_assets.recipes.shape import DoesNotFit, Shape
from sim_assets.recipes.shaping import Shaping
from sim_assets.simulation.variants.orders import shaping_with
from sim_assets.simulation.variants.taking import with_render
from sim_assets.stages import variant_renders
from sim_assets.stages.base.recordings import Recorded
from sim_assets.stages.base.step import Step
from sim_assets.stages.base.work import folder_of
from sim_assets.stages.variant_renders.records import Variant, key_of, rendered_variants, wish_of


@dataclass(frozen=True)
class NeededRender:
    step: Step
    """Of the episode's task."""
    shape: Shape
    source: Row[Recorded]
    variant: int
    row: Row[Variant] | None
    """None if it is missing, or follows other settings."""

    @classmethod
    def of(cls, step: Step, shape: Shape, source: Row[Recorded] | None, variant: int) -> "NeededRender | None":
        """None where the recorded pictures are used."""
        if source is None or not shape.recipe.needs_renders:
            return None
        rows = variant_renders.STAGE.manifest(step.home, step.partition).index
        row = rows.get(key_of(source.key, shape.name, variant))
        if source.outcome != Outcome.ACCEPTED:  # its recording cannot be read, so it stays as it was
            return cls(step, shape, source, variant, row) if row or variant or shape.recipe.render else None
        if variant not in rendered_variants(shape.recipe, source):
            return None
        has_failed = row is not None and row.is_undecided and row.cause != Cause.UNSUITABLE
        if row and not has_failed and row.details.of != wish_of(step, shape, source, variant):
            row = None
        return cls(step, shape, source, variant, row)

    @property
    def mark(self) -> object:
        """For a fingerprint."""
        row = self.row
        if row is None:
            return None
        return [self.variant, row.fingerprint, row.checksum, row.details.in_scene] if row.has_result else row.reason

    def shaping(self, episode: Episode, edit: Edit) -> Shaping:
        """Raises as shaping does, with the render's own fault if it has one."""
        row = self.ready_row()
        cameras = row.details.promised
        promised = None if cameras is None else [Camera(**camera) for camera in cameras]
        shaping = shaping_with(episode, promised, edit, self.shape, self.step.settings.export)
        shaping = with_render(shaping, folder_of(self.step.home, row), row.details.in_scene, self.variant)
        return replace(shaping, warnings=[*shaping.warnings, *row.warnings])

    def ready_row(self) -> Row[Variant]:
        row = self.row
        if row is None:
            raise SourceUnavailable(
                f"{self.step.partition}/{self.source.name}: waits for its rendered pictures. "
                "Materialize `variant_renders` first."
            )
        if row.cause == Cause.UNSUITABLE:
            raise DoesNotFit(row.reason)
        if not row.has_result:
            raise InvalidEpisode(f"It was not rendered. {row.reason}")
        return row
