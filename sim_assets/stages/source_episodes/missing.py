"""What it means that a recording which had a row is not found. Only a deletion or a decision ends its row."""

import os
from dataclasses import replace
from pathlib import Path

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import digest
from sim_assets.common.paths import real_path
from sim_assets.episodes.formats import source_stamp
from sim_assets.episodes.model import Location
from sim_assets.home.removals import stood_beside
from sim_assets.home.rows import Outcome, Row
from sim_assets.stages import collected_episodes
from sim_assets.stages.base.recordings import Recorded
from sim_assets.stages.base.step import Step


def row_of_missing(step: Step, location: Location, row: Row[Recorded], has_namesake: bool) -> Row[Recorded] | None:
    """The row that it keeps, or None if it is gone for good. Refuses if a source's path may have been mistyped.

    With `has_namesake`, the task has an episode of the same name at another path, as after a move of the source.
    """
    scan = step.context.scan
    details = row.details
    if details.source in scan.absent_sources or scan.hides(location.path):
        return row
    if _is_in_a_source(step, location, details.source):
        if _is_unmounted(details.mount):
            warning = f"{details.mount}: is not mounted, so its episodes stay as they are. Mount it, or exclude them."
            return replace(row, warnings=[warning], trigger=digest(warning))
        if _holds_something(location.path) and not scan.lists(location.path):
            no_recording = f"{location.path}: is still there, but is no longer a recording. Restore or delete it."
            return _invalid(row, scan.damaged.get(location.path, no_recording))
    elif not has_namesake:
        _refuse_mistyped_source(step, details.source)
    return None if has_namesake else _moved_and_unreadable(step, location, row)


def _is_in_a_source(step: Step, location: Location, source: str) -> bool:
    roots = [collected_episodes.STAGE.outputs(step.home), *step.context.scan.roots]
    return any(stated.path == source for stated in step.settings.sources) or any(
        map(location.path.is_relative_to, roots)
    )


def _invalid(row: Row[Recorded], reason: str) -> Row[Recorded]:
    cameras = row.details.cameras if row.outcome == Outcome.ACCEPTED else row.details.accepted_with
    unread = replace(row.details, content=None, accepted_with=cameras)
    return replace(row, outcome=Outcome.INVALID, reason=reason, cause=None, trigger=digest(reason), details=unread)


def _moved_and_unreadable(step: Step, location: Location, row: Row[Recorded]) -> Row[Recorded] | None:
    """A move is no deletion. If the new place can deliver nothing, the outputs of the old one are all there is."""
    scan = step.context.scan
    if scan.lists(location.path):
        return None
    for path, reason in scan.damaged.items():
        if path.name == location.path.name:
            return _invalid(row, reason)
    if row.is_undecided and row.details.episode_id:
        for namesake in scan.namesakes(location.name):
            if source_stamp(namesake) == row.details.stamp:
                return row
    return None


def _refuse_mistyped_source(step: Step, former: str) -> None:
    absent = step.context.scan.absent_sources
    if absent and (absent := absent - stood_beside(step.home, former)):
        raise SimAssetsError(
            f"{step.home.settings_path}: the source {min(absent)} holds no episodes, and {former}, which held some, is "
            "no longer in `sources`. Correct the path, mount it, or remove that source too. Nothing is withdrawn."
        )


def _holds_something(path: Path) -> bool:
    return any(path.glob("[!.]*")) if path.is_dir() else os.path.lexists(path)


def _is_unmounted(mount: str | None) -> bool:
    """Unmounted, a file system looks emptied."""
    return mount is not None and not os.path.ismount(mount) and not any(Path(mount).glob("*"))


def inner_mount(step: Step, location: Location, source: str) -> str | None:
    """The file system that holds the episode, if it is mounted below the source or behind a link in it."""
    root = real_path(step.home.resolve(source))
    recording = real_path(location.path)
    for path in (recording, *recording.parents):
        if not root.is_relative_to(path) and os.path.ismount(path):
            return str(path)
    return None
