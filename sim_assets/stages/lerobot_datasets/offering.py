"""What a home offers to a dataset."""

from collections import Counter
from collections.abc import Container
from typing import NamedTuple

from sim_assets.common.errors import InvalidEpisode, SourceUnavailable
from sim_assets.datasets.candidates import Candidate, Offer, newest, pair_up
from sim_assets.datasets.lineage import Entry
from sim_assets.datasets.omissions import Omission
from sim_assets.datasets.versions import Versions
from sim_assets.exports.reader import Trajectory, open_trajectory
from sim_assets.home.decisions import Rule
from sim_assets.home.partition import Partition
from sim_assets.home.rows import Cause, Manifest, Outcome, Row
from sim_assets.stages.accepted_exports import Export, fingerprint_for
from sim_assets.stages.base.recordings import Recorded
from sim_assets.stages.base.step import Step
from sim_assets.stages.base.work import folder_of
from sim_assets.stages.lerobot_datasets.departures import require_decided
from sim_assets.stages.lerobot_datasets.upstream import manifests_of

_MAX_CAUSE_LENGTH = 80


class Members(NamedTuple):
    """The episodes of a dataset's current version, and those of its validation dataset's. Variants follow theirs."""

    trained_on: list[Entry]
    held_back: list[Entry]

    @classmethod
    def of(cls, versions: Versions) -> "Members":
        return cls(_current_entries(versions), _current_entries(versions.validation))


def gather_offer(
    step: Step, families: Container[str], tasks: list[Partition], members: Members, hold_outs: list[Rule]
) -> Offer:
    """Raises `SourceUnavailable` if an export is not ready, or an episode would leave although nobody decided that."""
    trained_on, held_back = members
    in_training = {entry.episode_id for entry in trained_on}
    in_validation = {entry.episode_id for entry in held_back}
    candidates = []
    omitted = Counter[str]()
    for task in tasks:
        sources, exports = manifests_of(step.home, task)
        source_rows = sources.by_key()
        held_out = held_out_keys(hold_outs, sources, in_training, in_validation)
        for row in exports.rows:
            source = source_rows.get(row.key)
            if row.folder is None or (source and source.is_turned_down):
                omitted[_omission(step, row, source)] += 1
            else:
                candidates.append(candidate_of(step, task, row, source, row.key in held_out))
    entries = [*trained_on, *held_back]
    staying = set(pair_up(entries, candidates).values())
    leaving = [entry for position, entry in enumerate(entries) if position not in staying]
    require_decided(step, leaving, families, tasks, {candidate.episode_id for candidate in candidates})
    return Offer(candidates, not_offered=omitted)


def _current_entries(versions: Versions) -> list[Entry]:
    published = newest(versions) if versions.current() else None
    return [entry for entry in published.entries if not entry.variant] if published else []


def held_out_keys(
    hold_outs: list[Rule], sources: Manifest[Recorded], in_training: set[str], in_validation: set[str]
) -> set[str]:
    """Those that were held out under an earlier name and, if they are a renamed task, the new ones beside them."""
    rules = {rule.key for rule in hold_outs}
    renamed = {row.key for row in sources.rows if rules.intersection(row.details.inherited)}
    others = {row.details.episode_id for row in sources.rows if row.key not in renamed}
    is_renamed_task = len(renamed) >= len(others) or bool(others & in_validation)
    return set(sources.keys) if renamed and is_renamed_task and not others & in_training else renamed


def _omission(step: Step, row: Row[Export], source: Row[Recorded] | None) -> str:
    """Why the episode has no export, for the card. A failure is counted under its own ending, such as `unsafe`."""
    if row.outcome == Outcome.REJECTED:
        return Omission.SCREENED
    outcome = source.outcome if source and row.outcome in (Outcome.SKIPPED, Outcome.EXPORTED) else row.outcome
    if outcome == Outcome.INCOMPLETE:
        return Omission.INCOMPLETE
    if outcome != Outcome.REJECTED or source is None:
        return Omission.INVALID
    if source.cause == Cause.EXCLUDED:
        return Omission.EDITED_OUT if step.context.edit_of(source.details.episode_id).exclude else Omission.EXCLUDED
    if source.details.success is not False:
        return Omission.NOT_ACCEPTED
    return (source.details.fault or Omission.UNSUCCESSFUL).partition(". ")[0].rstrip(".")[:_MAX_CAUSE_LENGTH]


def candidate_of(
    step: Step, task: Partition, row: Row[Export], source: Row[Recorded] | None, held_out: bool
) -> Candidate:
    assert row.folder is not None
    trajectory = _open_current(step, task, row, source)
    made = trajectory.provenance
    return Candidate(
        key=f"{task}/{row.key}",
        trajectory=trajectory,
        family=task.family,
        task=task.task,
        name=row.name,
        source=source.details.path if source else str(made.source if made else row.folder),
        export=row.folder,
        keeps_failed=source is not None and source.details.keep_failed,
        held_out=held_out,
        seal=row.details.seal,
    )


def _open_current(step: Step, task: Partition, row: Row[Export], source: Row[Recorded] | None) -> Trajectory:
    """Leaving out an export that only needs to be made again would renumber the episodes after it."""
    folder = folder_of(step.home, row)
    remedy = (
        f"Materialize `accepted_exports` for {task} first. If its source is out of reach or damaged, restore that, or "
        f"add {task}/{row.name} to `exclude`."
    )
    if source and source.outcome == Outcome.ACCEPTED and not row.kept and _is_outdated(step, row, source):
        raise SourceUnavailable(f"{folder}: is outdated. {remedy}")
    try:
        return open_trajectory(folder)
    except (InvalidEpisode, SourceUnavailable):
        raise SourceUnavailable(f"{folder}: is missing or damaged. {remedy}") from None


def _is_outdated(step: Step, row: Row[Export], source: Row[Recorded]) -> bool:
    export = step.settings.export
    read_as = source.details.options["state_field"], source.details.options["action_source"]
    if read_as != (export.state_field, export.action_source):
        return True
    return row.fingerprint != fingerprint_for(step, source)
