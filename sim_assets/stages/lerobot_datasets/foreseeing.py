"""Which episodes a dataset would have after a run, when some of their exports are yet to be made."""

import json
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

from sim_assets.common.errors import SimAssetsError, SourceUnavailable
from sim_assets.common.fingerprint import digest
from sim_assets.datasets import split
from sim_assets.datasets.candidates import Candidate
from sim_assets.datasets.lineage import Entry
from sim_assets.datasets.options import Validation
from sim_assets.home.changes import Why
from sim_assets.home.decisions import Rule
from sim_assets.home.layout import Home
from sim_assets.home.partition import Partition
from sim_assets.home.rows import Manifest, Outcome, Row
from sim_assets.stages import accepted_exports, source_episodes
from sim_assets.stages.base.recordings import Recorded, reopen
from sim_assets.stages.base.step import Step
from sim_assets.stages.lerobot_datasets.departures import require_decided
from sim_assets.stages.lerobot_datasets.offering import Members, candidate_of, held_out_keys
from sim_assets.stages.lerobot_datasets.records import Dataset, Member, Summary, variant_name
from sim_assets.stages.lerobot_datasets.upstream import manifests_of

MISFITS = (
    "Whether an episode has the same cameras, rate and dimensions as its dataset, and whether the new version "
    "passes validation, shows only in the build."
)


@dataclass
class Prospect:
    """An episode that would be offered to the dataset."""

    key: str
    task: Partition
    source: Row[Recorded]
    ready: Candidate | None
    """None if its export is yet to be made."""
    entry: Entry | None
    """Its place in the current version."""
    held_out: bool = False
    is_changed: bool = False
    """Whether a dataset would be given something else for it than at its last build."""
    why: Why | None = None
    """Where that is for a reason of the dataset's own."""
    left_out: tuple[Outcome, str | None] | None = None
    variant: int = 0


def gather_prospects(
    step: Step, families: Container[str], tasks: list[Partition], members: Members, hold_outs: list[Rule]
) -> list[Prospect]:
    """As `gather_offer`, and raises like it."""
    entries = {(entry.family, entry.task, entry.name): entry for entry in (*members.trained_on, *members.held_back)}
    in_training = {entry.episode_id for entry in members.trained_on}
    in_validation = {entry.episode_id for entry in members.held_back}
    real = Home(step.home.root)
    prospects = []
    for task in tasks:
        sources, exports = manifests_of(step.home, task)
        real_sources = source_episodes.STAGE.salvaged(real, task).index
        real_exports = accepted_exports.STAGE.salvaged(real, task).index
        held_out = held_out_keys(hold_outs, sources, in_training, in_validation)
        for row in exports.rows:
            source = sources.index.get(row.key)
            if row.folder is None or source is None or source.is_turned_down:
                continue
            is_made = row.details.seal is not None or row.kept
            ready = candidate_of(step, task, row, source, False) if is_made else None
            prospect = Prospect(f"{task}/{row.key}", task, source, ready, entries.pop((*task, row.name), None))
            prospect.held_out = row.key in held_out
            before = real_exports.get(row.key)
            is_remade = not is_made and (before is None or before.fingerprint != row.fingerprint)
            prospect.is_changed = is_remade or _is_described_otherwise(prospect, real_sources.get(row.key))
            prospects.append(prospect)
    ids = {str(prospect.source.details.episode_id) for prospect in prospects}
    arrivals = {prospect.source.details.episode_id for prospect in prospects if prospect.entry is None}
    require_decided(
        step, [entry for entry in entries.values() if entry.episode_id not in arrivals], families, tasks, ids
    )
    return prospects


def _is_described_otherwise(prospect: Prospect, before: Row[Recorded] | None) -> bool:
    details = prospect.source.details
    if prospect.entry is not None and prospect.entry.source != details.path:
        return True
    return before is not None and before.details.keep_failed != details.keep_failed


def note_stale_entries(prospects: Sequence[Prospect]) -> None:
    """For a dataset that is built from the exports themselves, which may have been made since its last build."""
    for prospect in prospects:
        if prospect.ready and prospect.entry and prospect.ready.trajectory.fingerprint != prospect.entry.fingerprint:
            prospect.is_changed = True


def foreseen_rows(
    step: Step, name: str, prospects: Sequence[Prospect], earlier: Manifest[Member], validation: Validation
) -> list[Row[Member]]:
    """One for each prospect. An unchanged export that did not fit is taken not to fit now."""
    member_ids = {prospect.source.details.episode_id for prospect in prospects if prospect.entry}
    firsts: dict[object, Prospect] = {}
    rows = {}
    for prospect in sorted(prospects, key=lambda prospect: prospect.entry is None):
        details = prospect.source.details
        dataset = name + split.SUFFIX if _is_held_out(step, prospect, validation) else name
        left_out = prospect.left_out
        before = earlier.index.get(prospect.key)
        identity = details.episode_id, details.content, prospect.variant
        if left_out is None and firsts.setdefault(identity, prospect) is not prospect:
            left_out = Outcome.INVALID, "It is a duplicate."
        elif left_out is None and before and _stays_out(before, prospect, details.episode_id in member_ids):
            left_out = before.outcome, before.reason
        row = Row(prospect.key, variant_name(prospect.source.name, prospect.variant), Member(dataset), Outcome.INCLUDED)
        rows[prospect.key] = replace(row, outcome=left_out[0], reason=left_out[1]) if left_out else row
    return [rows[prospect.key] for prospect in prospects]


def changed_members(
    prospects: Sequence[Prospect], rows: Sequence[Row[Member]], earlier: Manifest[Member], of_all: Why | None
) -> tuple[list[Row[Member]], dict[tuple[str, str], Why]]:
    """Those of `rows` that would be added or written anew, and the reasons that are the dataset's own."""
    changed = []
    whys = {}
    for prospect, row in zip(prospects, rows, strict=True):
        if row.outcome != Outcome.INCLUDED:
            continue
        before = earlier.index.get(row.key)
        is_member = before is not None and (before.outcome, before.details.dataset) == (
            row.outcome,
            row.details.dataset,
        )
        if is_member and not prospect.is_changed and of_all is None:
            continue
        changed.append(row)
        if why := prospect.why or (of_all if is_member and not prospect.is_changed else None):
            whys[row.details.dataset, row.key] = why
    return changed, whys


def foreseen_summary(
    trigger: str, earlier: Manifest[Member], rows: Sequence[Row[Member]], changed: Sequence[Row[Member]]
) -> Summary:
    """A dataset that would get a new version has another fingerprint in it, which is all that publishing asks."""
    known = {dataset.name: dataset for dataset in Summary.of(earlier).datasets}
    sizes = Counter(row.details.dataset for row in rows if row.outcome == Outcome.INCLUDED)
    touched = {row.details.dataset for row in changed}
    datasets = []
    for name, size in sorted(sizes.items()):
        dataset = known.get(name) or Dataset(name, "", "", "", size, 0, [], [])
        if name in touched or size != dataset.episodes:
            dataset = replace(dataset, fingerprint=digest(trigger, name), episodes=size)
        datasets.append(dataset)
    return Summary(trigger, datasets)


def _stays_out(before: Row[Member], prospect: Prospect, has_twin: bool) -> bool:
    if prospect.is_changed:
        return False
    return before.outcome == Outcome.REJECTED or (before.outcome == Outcome.INVALID and has_twin)


def _is_held_out(step: Step, prospect: Prospect, validation: Validation) -> bool:
    if prospect.held_out or split.holds_out_task(*prospect.task, validation):
        return True
    masks = _masks(step, prospect) if validation.by == "mask" else []
    return split.holds_out_episode(str(prospect.source.details.episode_id), masks, validation)


def _masks(step: Step, prospect: Prospect) -> list[str]:
    if prospect.ready is not None:
        made = prospect.ready.trajectory.provenance
        return json.loads(made.options).get("splits", []) if made else []
    try:
        episode = reopen(replace(step, partition=prospect.task), prospect.source)
    except SimAssetsError as error:
        raise SourceUnavailable(str(error)) from None
    return episode.provenance.get("lineage", {}).get("splits", [])
