"""Why a row would be made or redone, for a dry run. Fingerprints only say that something differs."""

from typing import Any

from sim_assets.common.textfiles import UnreadableText
from sim_assets.episodes.edits import EDITS
from sim_assets.exports.reader import read_record
from sim_assets.home.changes import Ground, Why
from sim_assets.home.rows import Cause, Row
from sim_assets.stages.accepted_exports import Export
from sim_assets.stages.base.recordings import Recorded
from sim_assets.stages.base.step import Step
from sim_assets.stages.policy_evaluations.records import Score

NEW = Why(Ground.NEW, "It is new.")
_RETRIED = Why(Ground.REPAIR, "The last attempt failed, or its files are missing or damaged.")
_EDITED = Why(Ground.EDIT, "Its entry in edits.yaml has changed.")


def why_read(step: Step, earlier: Row[Recorded] | None, row: Row[Recorded]) -> Why:
    if earlier is None:
        return NEW
    before = earlier.details
    now = row.details
    if before.path != now.path:
        return Why(Ground.MOVED, "Its recording is at another path.")
    if settings := _changed_settings(before, now):
        return Why(Ground.SETTING, f"A setting has changed: {', '.join(settings)}.")
    if before.stamp != now.stamp:
        if earlier.fingerprint == row.fingerprint and now.content:
            return Why(Ground.RECORDING, "Its files were touched, but hold the same.")
        return Why(Ground.RECORDING, "Its recording has changed.")
    if before.success != now.success or step.context.edit_of(now.episode_id).exclude:
        return _EDITED
    if (earlier.cause == Cause.EXCLUDED) != (row.cause == Cause.EXCLUDED):
        return Why(Ground.EXCLUDED, row.reason or "It is no longer excluded.")
    if earlier.trigger == row.trigger or earlier.retry:
        return _RETRIED
    return Why(Ground.RULE, "The acceptance rule has changed, or else this release reads it anew.")


def _changed_settings(before: Recorded, now: Recorded) -> list[str]:
    names = [
        name for name in sorted({*before.options, *now.options}) if before.options.get(name) != now.options.get(name)
    ]
    names += [
        name for name in ("format", "keep_failed", "rerender", "stage") if getattr(before, name) != getattr(now, name)
    ]
    if before.source != now.source:
        names.append("sources")
    return [f"`{name}`" for name in names]


def why_exported_again(step: Step, earlier: Row[Export], row: Row[Export], source: Row[Recorded]) -> Why:
    """For an episode whose recording reads as it did."""
    if earlier.trigger == row.trigger or earlier.retry:
        return _RETRIED
    if earlier.fingerprint == row.fingerprint:
        return Why(Ground.SETTING, "The `screen` settings have changed.")
    try:
        record = read_record(step.home.root / earlier.folder) if earlier.folder else None
    except UnreadableText:
        record = None
    if record and record.options.get(EDITS, {}) != step.context.edit_of(source.details.episode_id).changes():
        return _EDITED
    return Why(Ground.SETTING, "The `export` settings have changed, or else this release exports it differently.")


def why_evaluated_again(earlier: Row[Score], row: Row[Score]) -> Why:
    if earlier.details.stamp != row.details.stamp:
        return Why(Ground.UPSTREAM, "The checkpoint's files have changed.")
    if earlier.details.conditions != row.details.conditions:
        return Why(Ground.SETTING, "Its entry in `checkpoints` has changed, or a file that the entry names.")
    return _RETRIED


def why_made_again(earlier: Row[Any], row: Row[Any], remade: list[str]) -> Why:
    """`remade` are the assets that it reads and that would work on this episode."""
    if earlier.trigger == row.trigger or earlier.retry:
        return _RETRIED
    if remade:
        return Why(Ground.UPSTREAM, f"It follows from {' and '.join(f'`{asset}`' for asset in remade)}.")
    return Why(Ground.SETTING, "Its settings have changed, or a file, golden set or simulator that it depends on.")
