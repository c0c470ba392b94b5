"""What it means that a recording which had a row is not found. Only a deletion or a decision ends its row."""

import os
from dataclasses import replace
from pathlib import Path

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import digest
from sim_assets.common.paths import real_path
from sim_assets.episodes.model import Location
from sim_assets.home.rows import Outcome, Row
from sim_assets.stages import collected_episodes
from sim_assets.stages.base.recordings import Recorded
from sim_assets.stages.base.step import Step


def row_of_missing(step: Step, location: Location, row: Row[Recorded]) -> Row[Recorded] | None:
    """The row that it keeps, or None if it is gone for good. Refuses if a source's path may have been mistyped."""
    scan = step.context.scan
    details = row.details
    if details.source in scan.absent_sources or scan.hides(location.path) or _is_unmounted(details.mount):
        return row
    is_collected = location.path.is_relative_to(collected_episodes.STAGE.outputs(step.home))
    is_in_a_source = (
        is_collected
        or any(source.path == details.source for source in step.settings.sources)
        or any(location.path.is_relative_to(root) for root in scan.roots)
    )
    if not is_in_a_source:
        _refuse_mistyped_source(step, details.source)
        return None
    if scan.lists(location.path) or not _holds_something(location.path):
        return None  # it was deleted, or is now of another family or task
    reason = scan.damaged.get(location.path) or (
        f"{location.path}: is still there, but is no longer a recording. Restore it, or delete it to withdraw it."
    )
    unread = replace(details, content=None)
    return replace(row, outcome=Outcome.INVALID, reason=reason, cause=None, trigger=digest(reason), details=unread)


def _refuse_mistyped_source(step: Step, former: str) -> None:
    absent = step.context.scan.absent_sources
    if absent:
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
    """The file system that holds the episode, if it is mounted below the source."""
    root = real_path(step.home.resolve(source))
    for path in (location.path, *location.path.parents):
        if root in path.parents and os.path.ismount(path):
            return str(path)
    return None
