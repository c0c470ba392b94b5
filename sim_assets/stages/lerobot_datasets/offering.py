"""What a home offers to a dataset. An episode that is not offered is withdrawn, so every absence is accounted for."""

from collections import Counter
from typing import NamedTuple

from sim_assets.common.errors import InvalidEpisode, SimAssetsError, SourceUnavailable
from sim_assets.datasets.candidates import Candidate, Offer, newest
from sim_assets.datasets.lineage import Entry
from sim_assets.datasets.omissions import Omission
from sim_assets.datasets.versions import Versions
from sim_assets.exports.reader import Trajectory, open_trajectory
from sim_assets.exports.writer import export_fingerprint
from sim_assets.home.decisions import Named, Place, exclusions, hold_outs
from sim_assets.home.layout import Home
from sim_assets.home.partition import Partition
from sim_assets.home.rows import Cause, Manifest, Outcome, Row
from sim_assets.stages import accepted_exports, source_episodes
from sim_assets.stages.accepted_exports import Export
from sim_assets.stages.base.recordings import Recorded
from sim_assets.stages.base.step import Step
from sim_assets.stages.base.work import folder_of


class TaskManifests(NamedTuple):
    sources: Manifest[Recorded]
    exports: Manifest[Export]


def manifests_of(home: Home, task: Partition) -> TaskManifests:
    """Refuses if one is damaged, or is missing although the task has exports."""
    for stage in (source_episodes.STAGE, accepted_exports.STAGE):
        path = stage.manifest_path(home, task)
        if not path.exists() and any(accepted_exports.STAGE.outputs(home, task).glob("traj_*")):
            raise SimAssetsError(
                f"{path}: is missing, so the dataset is not changed. `sim-assets run` writes it again."
            )
    return TaskManifests(source_episodes.STAGE.manifest(home, task), accepted_exports.STAGE.manifest(home, task))


def gather_offer(step: Step, tasks: list[Partition], versions: Versions) -> Offer:
    """Raises `SourceUnavailable` if an export is not ready, or an episode would leave although nobody decided that."""
    trained_on = _current_entries(versions)
    members = [*trained_on, *_current_entries(versions.validation)]
    in_training = {entry.episode_id for entry in trained_on}
    candidates = []
    omitted = Counter[Omission]()
    for task in tasks:
        sources, exports = manifests_of(step.home, task)
        source_rows = sources.by_key()
        held_out = _held_out_keys(step, sources, in_training)
        for row in exports.rows:
            source = source_rows.get(row.key)
            if row.folder is None:
                omitted[_omission(row, source)] += 1
            else:
                candidates.append(_candidate(step, task, row, source, row.key in held_out))
    offered = {name for candidate in candidates for name in (candidate.episode_id, candidate.export)}
    for entry in members:
        if entry.episode_id not in offered and entry.export not in offered and not _was_withdrawn(step, entry, tasks):
            name = f"{entry.family}/{entry.task}/{entry.name}"
            raise SourceUnavailable(
                f"{name} is in it, but has no export now. Restore or mount {step.home.root / entry.source} and "
                f"materialize `accepted_exports`, or add {name} to `exclude`."
            )
    return Offer(candidates, not_offered=omitted)


def _current_entries(versions: Versions) -> list[Entry]:
    published = newest(versions) if versions.current() else None
    return published.entries if published else []


def _held_out_keys(step: Step, sources: Manifest[Recorded], in_training: set[str]) -> set[str]:
    """Those that were held out under an earlier name and, since the split is by task, the new ones beside them."""
    rules = {rule.key for rule in hold_outs(step.settings)}
    renamed = {row.key for row in sources.rows if rules.intersection(row.details.inherited)}
    if not renamed or any(row.details.episode_id in in_training and row.key not in renamed for row in sources.rows):
        return renamed
    return {row.key for row in sources.rows}


def _omission(row: Row[Export], source: Row[Recorded] | None) -> Omission:
    """Why the episode has no export."""
    if row.outcome == Outcome.REJECTED:
        return Omission.SCREENED
    outcome = source.outcome if source and row.outcome == Outcome.SKIPPED else row.outcome
    if outcome == Outcome.INCOMPLETE:
        return Omission.INCOMPLETE
    if outcome != Outcome.REJECTED or source is None:
        return Omission.INVALID
    if source.cause == Cause.EXCLUDED:
        return Omission.EXCLUDED
    return Omission.UNSUCCESSFUL if source.details.success is False else Omission.NOT_ACCEPTED


def _candidate(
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
    return row.fingerprint != export_fingerprint(source.fingerprint, export)


def _was_withdrawn(step: Step, entry: Entry, tasks: list[Partition]) -> bool:
    """Whether a deletion or a decision explains why a member has no export."""
    task = Partition(entry.family, entry.task)
    named = Named(task, entry.name, entry.episode_id, Place(entry.source, None))
    if any(rule.names(named) for rule in exclusions(step.settings)):
        return True
    if task not in tasks and step.home.has_traces(task):
        return True  # its family has left a combined dataset
    scan = step.context.scan
    path = step.home.root / entry.source
    sources, exports = manifests_of(step.home, task)
    for source in sources.rows:
        if source.details.episode_id == entry.episode_id or (source.name, source.details.path) == (
            entry.name,
            entry.source,
        ):
            export = exports.by_key().get(source.key)
            is_turned_down = source.outcome == Outcome.REJECTED and not source.is_undecided
            return is_turned_down or (export is not None and export.outcome == Outcome.REJECTED)
    is_unread = bool(sources.pending) or (not sources.rows and task in scan.items)
    return not (is_unread or scan.hides(path) or path in scan.damaged)
