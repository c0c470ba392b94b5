"""Which episodes a recipe would take, without shaping any."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from sim_assets.common.errors import SourceUnavailable
from sim_assets.episodes.model import Episode
from sim_assets.home.changes import Ground, Why
from sim_assets.home.partition import Partition
from sim_assets.home.rows import Outcome, Row
from sim_assets.recipes.shape import Shape
from sim_assets.recipes.shaping import shape_episode
from sim_assets.stages.accepted_exports import episode_of
from sim_assets.stages.base.step import Step
from sim_assets.stages.base.work import Work, attempt
from sim_assets.stages.lerobot_datasets.foreseeing import Prospect
from sim_assets.stages.lerobot_datasets.records import variant_key
from sim_assets.stages.lerobot_datasets.rendered_pictures import NeededRender
from sim_assets.stages.lerobot_datasets.reshaping import Shaped, if_chosen
from sim_assets.stages.lerobot_datasets.scoring import Scores
from sim_assets.stages.lerobot_datasets.shaped_exports import ShapedExports


def foresee_shaping(step: Step, shape: Shape, prospects: list[Prospect], scores: Mapping[str, Scores]) -> list[str]:
    """Marks the prospects that would be shaped anew or left out, and adds their variants. Returns the unknowns."""
    recipe = shape.recipe
    shaping = ShapedExports(shape, [prospect.ready for prospect in prospects if prospect.ready], scores)
    earlier = shaping.salvaged(step.home, Partition(shape.name))
    planned = {work.row.key: work.row for work in shaping.plan(step, earlier)}
    unknown = set()
    firsts: dict[str, Prospect] = {}
    for prospect in sorted(prospects, key=lambda prospect: prospect.entry is None):
        before = earlier.index.get(prospect.key)
        wanted = planned.get(prospect.key)
        is_same = before is not None and not prospect.is_changed
        if before and wanted and before.fingerprint != wanted.fingerprint:
            is_same = False
            prospect.is_changed = True
            prospect.why = Why(Ground.RECIPE, "The recipe has changed, or the export that it is shaped from.")
        elif is_same and before and wanted and before.details.recording != wanted.details.recording:
            unknown.add(f"Whether a touched recording has other signals for `{shape.name}` shows only in the build.")
        keys = [variant_key(prospect.key, variant) for variant in range(1 + recipe.variant_count)]
        if all(_stands(earlier.index.get(key), planned.get(key)) for key in keys):
            row = earlier.index[next((key for key in keys if not earlier.index[key].has_result), prospect.key)]
        elif wanted is None and recipe.reads_score("scores"):
            unknown.add(
                f"The `where` of `{shape.name}` reads scores, which only an export gives. Episodes that are yet to be "
                "exported are counted as chosen."
            )
            continue
        else:
            row = _judged(step, shape, scores.get(prospect.key), prospect)
        if row.is_undecided and prospect.entry:
            raise SourceUnavailable(f"{prospect.key} is in it, and cannot be shaped anew. {row.reason}")
        if row.outcome != Outcome.WRITTEN:
            prospect.left_out = row.outcome, row.reason
        elif recipe.drop_duplicates and is_same and before and before.details.content:
            first = firsts.setdefault(before.details.content, prospect)
            if first is not prospect:
                prospect.left_out = Outcome.SKIPPED, f"It has the same content as {first.task}/{first.source.name}."
        elif recipe.drop_duplicates:
            unknown.add(f"Which episodes `{shape.name}` drops as duplicates shows only once they are shaped.")
    for prospect in list(prospects):
        for variant in range(1, 1 + recipe.variant_count):
            key = variant_key(prospect.key, variant)
            copy = replace(prospect, key=key, variant=variant)
            before = earlier.index.get(key)
            wanted = planned.get(key)
            if before and wanted and before.fingerprint != wanted.fingerprint and not copy.is_changed:
                copy.is_changed = True
                copy.why = Why(Ground.RECIPE, "Its look, or what it is rendered with, has changed.")
            if copy.left_out is None:
                prospects.append(copy)
    return sorted(unknown)


def _stands(before: Row[Shaped] | None, wanted: Row[Shaped] | None) -> bool:
    return before is not None and wanted is not None and before.trigger == wanted.trigger and not before.is_undecided


def _judged(step: Step, shape: Shape, scores: Scores | None, prospect: Prospect) -> Row[Shaped]:
    """One whose recording or rendered pictures cannot be read just now is taken to fit."""
    fitting = Row(prospect.key, prospect.source.name, Shaped(), Outcome.WRITTEN)
    of_task = replace(step, partition=prospect.task)
    variants = range(1 + shape.recipe.variant_count)
    edit = step.context.edit_of(prospect.source.details.episode_id)

    def judge(row: Row[Shaped]) -> Row[Shaped]:
        episode = episode_of(of_task, prospect.source)
        return if_chosen(shape, episode, edit, scores, row, partial(fit, episode))

    def fit(episode: Episode) -> Row[Shaped]:
        """The rehearsal of `variant_renders` has shaped whatever is to be rendered."""
        renders = [NeededRender.of(of_task, shape, prospect.source, variant) for variant in variants]
        for render in filter(None, renders):
            render.ready_row()
        if renders[0] is None:
            shape_episode(episode, edit, shape, step.settings.export)
        return fitting

    return attempt(Work(fitting, judge)).row or fitting
