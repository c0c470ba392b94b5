"""`variant_renders`: the pictures that recipes ask for with `render` and `variants`.

A row is one episode of one recipe under one look. Its folder is named after all that decides its files, so rows that
want the same share one, and a change that leaves the pictures alone finds them ready.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from sim_assets.common.errors import BrokenEnvironment, NoSimulator, SimAssetsError
from sim_assets.common.fingerprint import digest, stamp
from sim_assets.exports import layout
from sim_assets.home.layout import Home
from sim_assets.home.partition import Partition
from sim_assets.home.rows import Manifest, Outcome, Row
from sim_assets.stages import source_episodes
from sim_assets.stages.base import previews
from sim_assets.stages.base.checks import Check, rows_that_are
from sim_assets.stages.base.episode_stage import EpisodeStage
from sim_assets.stages.base.jobs import Job
from sim_assets.stages.base.recordings import Recorded
from sim_assets.stages.base.rendered import Rendered
from sim_assets.stages.base.simulating import stage_of
from sim_assets.stages.base.stage import Preview
from sim_assets.stages.base.step import Step
from sim_assets.stages.base.work import Work, folder_of
from sim_assets.stages.variant_renders.records import Variant, key_of, rendered_variants, wish_of

if TYPE_CHECKING:
    from PIL.Image import Image

    from sim_assets.home.context import Context
    from sim_assets.simulation.variants.orders import RecipeRenders


class _Prepared(NamedTuple):
    renders: RecipeRenders
    mark: str
    """Of the code and the files that its renders depend on."""
    workers: int


class VariantRenders(EpisodeStage[Variant]):
    name = "variant_renders"
    description = (
        "The training pictures of each recipe that has `render` or `variants`: every row's recorded state, rendered "
        "into the dataset's own videos. A row is one episode under one seeded look."
    )
    kinds = ("mujoco", "ffmpeg")
    reads = (source_episodes.STAGE,)
    jobs = (
        Job(
            "render_variants", "Renders one task's episodes for the recipes that ask for it.", after="publish_datasets"
        ),
    )
    gpu = True
    folder = "variant_renders"
    details = Variant
    checks = (
        Check(
            "all_rendered",
            "Every episode was rendered as its recipes ask.",
            rows_that_are(Outcome.FAILED, Outcome.INVALID),
        ),
    )
    columns = {
        "Frames": lambda details: details.frames,
        "Seed": lambda details: details.seed,
        "Rendered on": Rendered.device,
    }
    label = "Rendering for recipes"
    unforeseeable = "Whether a scene loads and renders shows only in the simulator. Each is counted as rendered."

    def partitions(self, context: Context) -> list[Partition]:
        """Those that are gone come last, so that a renamed task can take over their renders."""
        stored = set(self.stored_partitions(context.home))
        if not stored and not any(recipe.needs_renders for recipe in context.settings.recipes.values()):
            return []
        tasks = [task for task in super().partitions(context) if task in stored or _recipes_of(context, task)]
        return sorted(tasks, key=lambda task: task in stored)

    def plan(self, step: Step, earlier: Manifest[Variant]) -> list[Work[Variant]]:
        sources = source_episodes.STAGE.manifest(step.home, step.partition)
        names = _recipes_of(step.context, step.partition)
        plan = [
            work
            for source in sources.rows
            if source.outcome == Outcome.ACCEPTED
            for name in names
            for work in self._plan_episode(step, source, name, earlier)
        ]
        undecided = {*sources.pending, *(source.key for source in sources.rows if source.is_undecided)}
        for row in earlier.rows:
            episode, name, _ = row.key.split("/")
            # Any of the recipes may be this one under a new name.
            if (episode in undecided and names) or _has_lost_its_families(step.context, name):
                plan.append(Work(row))
        return plan

    def _plan_episode(
        self, step: Step, source: Row[Recorded], name: str, earlier: Manifest[Variant]
    ) -> Iterator[Work[Variant]]:
        from sim_assets.stages.variant_renders.making import Making

        prepared = _prepared(step.context, name)
        edit = step.context.edit_of(source.details.episode_id)
        recorder = None if isinstance(prepared, str) else _recorder_mark(step, source)
        for variant in rendered_variants(step.settings.recipes[name], source):
            row = Row(key_of(source.key, name, variant), source.name, Variant())
            if isinstance(prepared, str):
                row.fingerprint = row.trigger = digest(prepared)
                yield Work(row, partial(_refuse, prepared))
                continue
            row.details.of = wish_of(step, prepared.renders.shape, source, variant)
            row.fingerprint = row.trigger = digest(row.details.of, prepared.mark, recorder)
            before = earlier.index.get(row.key)
            making = Making(step, self.outputs(step.home), source, edit, prepared.renders, variant, before)
            yield Work(row, making, prepared.workers)

    def foresee(self, step: Step, work: Work[Variant], earlier: Row[Variant] | None, row: Row[Variant]) -> Row[Variant]:
        from sim_assets.stages.variant_renders.making import Making

        assert work.run is not None
        return work.run.foresee(row) if isinstance(work.run, Making) else work.run(row)

    def is_intact(self, step: Step, row: Row[Variant]) -> bool:
        """Files that are only kept are checked when they are wanted again."""
        return row.kept or super().is_intact(step, row)

    def _strays(self, step: Step, earlier: Manifest[Variant], manifest: Manifest[Variant]) -> list[Path]:
        """A row's folder is known only once its recording is read, so a row that waits may want any of them."""
        return [] if manifest.pending else super()._strays(step, earlier, manifest)

    def was_made(self, row: Row[Variant]) -> bool:
        return row.is_undecided or (row.has_result and not row.details.was_there)

    def was_redone(self, earlier: Row[Variant], row: Row[Variant]) -> bool:
        return self.was_made(row)

    def named_files(self, context: Context) -> object:
        named = []
        for recipe in context.settings.recipes.values():
            if recipe.render and recipe.render.profile:
                named.append(stamp([context.home.resolve(recipe.render.profile)]))
            if recipe.variants and recipe.variants.materials.textures:
                from sim_assets.simulation.variants.textures import picture_files

                named.append(stamp(picture_files(context.home.resolve(recipe.variants.materials.textures))))
        return named

    def preview(self, home: Home, manifest: Manifest[Variant]) -> Preview | None:
        def strip(row: Row[Variant]) -> Image | None:
            return previews.picture_in(folder_of(home, row) / layout.PREVIEW) if row.has_result else None

        return previews.sheet_of_rows("The middle of an episode, under each of its looks.", manifest, strip)


def _recipes_of(context: Context, task: Partition) -> list[str]:
    recipes = context.settings.recipes
    return [name for name, recipe in recipes.items() if recipe.needs_renders and task.family in recipe]


def _has_lost_its_families(context: Context, name: str) -> bool:
    """Its dataset takes that for a typing error, and stays as it is. So do its renders."""
    recipe = context.settings.recipes.get(name)
    return recipe is not None and not any(family in recipe for family in context.once(_families))


def _families(context: Context) -> set[str]:
    return {task.family for task in source_episodes.STAGE.partitions(context)}


def _prepared(context: Context, name: str) -> _Prepared | str:
    """Or what is wrong with the recipe. That fails its own rows, and lets other recipes go on."""
    from sim_assets.simulation.backends.registry import default_backend
    from sim_assets.simulation.variants import orders
    from sim_assets.stages.base.shapes import shape_of

    known = context.once(_prepared_recipes)
    if name not in known:
        try:
            renders = orders.RecipeRenders.of(shape_of(context, name), context.home.root)
            version = context.simulators.version(renders.backend) if renders.backend else None
        except BrokenEnvironment:
            raise
        except SimAssetsError as error:
            known[name] = str(error)
        else:
            folder = renders.textures.folder
            textures = folder and stamp(folder / picture for picture in renders.textures.names)
            workers = context.simulators.workers(renders.backend or default_backend())
            known[name] = _Prepared(renders, digest(orders.VERSION, version, renders.profile, textures), workers)
    return known[name]


def _prepared_recipes(context: Context) -> dict[str, _Prepared | str]:
    return {}


def _recorder_mark(step: Step, source: Row[Recorded]) -> str | None:
    """The version of its simulator or, for a demo in a USD stage, that stage's digest."""
    from sim_assets.episodes.formats import format_named

    stage = stage_of(step, source)
    if stage and format_named(source.details.format).stage_simulator:
        return stage.whole_digest
    simulators = step.context.simulators
    try:
        return simulators.version(simulators.for_recorder(source.details.simulator))
    except NoSimulator:
        return None


def _refuse(reason: str, row: Row[Any]) -> NoReturn:
    raise SimAssetsError(reason)


STAGE = VariantRenders()
