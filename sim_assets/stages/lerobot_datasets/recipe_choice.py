"""Which of its shaped exports a recipe offers to its dataset, and why it leaves out the others."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sim_assets.common.errors import SourceUnavailable
from sim_assets.datasets.candidates import Candidate
from sim_assets.datasets.omissions import Omission
from sim_assets.home.rows import Outcome, Row
from sim_assets.recipes.options import Recipe
from sim_assets.stages.lerobot_datasets.offering import Members
from sim_assets.stages.lerobot_datasets.records import Member, variant_key
from sim_assets.stages.lerobot_datasets.reshaping import Shaped

_OMISSIONS = {Outcome.SKIPPED: Omission.NOT_IN_RECIPE, Outcome.REJECTED: Omission.MISFIT}


@dataclass
class Choice:
    dataset: str
    taken: set[str] = field(default_factory=set)
    left_out: list[Row[Member]] = field(default_factory=list)
    omitted: Counter[str] = field(default_factory=Counter)

    def leave_out(self, export: Candidate, omission: Omission, outcome: Outcome, reason: str | None) -> None:
        self.left_out.append(Row(export.key, export.name, Member(self.dataset), outcome, reason))
        self.omitted[omission] += 1


def choose(
    dataset: str, exports: Sequence[Candidate], shaped: Mapping[str, Row[Shaped]], members: Members, recipe: Recipe
) -> Choice:
    """An episode comes with all its variants or not at all. Raises `SourceUnavailable` if a fault costs a member."""
    member_ids = {entry.episode_id for entry in (*members.trained_on, *members.held_back)}
    choice = Choice(dataset)
    firsts: dict[str | None, Candidate] = {}
    for export in sorted(exports, key=lambda export: export.episode_id not in member_ids):  # of two copies, it stays
        rows = [shaped[variant_key(export.key, variant)] for variant in range(1 + recipe.variant_count)]
        row = next((row for row in rows if not row.has_result), rows[0])
        is_member = export.episode_id in member_ids
        if row.is_undecided and is_member:
            raise SourceUnavailable(f"{export.key} is in it, and cannot be shaped anew. {row.reason}")
        if not row.has_result:
            omission = Omission.SCREENED if row.details.is_held_out else _OMISSIONS.get(row.outcome, Omission.INVALID)
            choice.leave_out(export, omission, row.outcome, row.reason)
            continue
        first = firsts.setdefault(row.details.content, export)
        if recipe.drop_duplicates and first is not export:
            reason = f"It has the same content as {first.family}/{first.task}/{first.name}."
            choice.leave_out(export, Omission.SAME_CONTENT, Outcome.SKIPPED, reason)
        else:
            choice.taken.add(export.key)
    return choice
