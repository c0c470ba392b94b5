"""Which episodes a recipe would take, without shaping any."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from sim_assets.common.errors import SourceUnavailable
from sim_assets.exports.videos import Stock
from sim_assets.home.changes import Ground, Why
from sim_assets.home.partition import Partition
from sim_assets.home.rows import Outcome, Row
from sim_assets.recipes.shape import Shape
from sim_assets.recipes.shaping import plan_shaping
from sim_assets.stages.accepted_exports import episode_of
from sim_assets.stages.base.step import Step
from sim_assets.stages.base.work import Work, attempt
from sim_assets.stages.lerobot_datasets.foreseeing import Prospect
from sim_assets.stages.lerobot_datasets.scoring import Scores
from sim_assets.stages.lerobot_datasets.shaped_exports import Shaped, ShapedExports


def foresee_shaping(step: Step, shape: Shape, prospects: Sequence[Prospect], scores: Mapping[str, Scores]) -> list[str]:
    """Marks the prospects that would be shaped anew or left out. Returns what cannot be known."""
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
        if before and wanted and before.trigger == wanted.trigger and not before.is_undecided:
            row = before
        elif wanted is None and recipe.reads_score("scores"):
            unknown.add(
                f"The `where` of `{shape.name}` reads scores, which only an export gives. Episodes that are yet to be "
                "exported are counted as chosen."
            )
            continue
        else:
            row = _judged(step, shape, shaping, prospect)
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
    return sorted(unknown)


def _judged(step: Step, shape: Shape, shaping: ShapedExports, prospect: Prospect) -> Row[Shaped]:
    """One whose recording or rendered pictures cannot be read just now is taken to fit."""
    fitting = Row(prospect.key, prospect.source.name, Shaped(), Outcome.WRITTEN)

    def judge(row: Row[Shaped]) -> Row[Shaped]:
        episode = episode_of(replace(step, partition=prospect.task), prospect.source)
        edit = step.context.edit_of(episode.episode_id)
        plan = partial(plan_shaping, episode, edit, shape, step.settings.export, Stock(""))
        return shaping.if_chosen(step, episode, row, lambda: replace(row, warnings=plan()[1]))

    return attempt(Work(fitting, judge)).row or fitting
