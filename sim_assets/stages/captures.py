"""`captures`: one run in a watched folder, with its cameras, kinds and frames."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from sim_assets.common.errors import SimAssetsError, SourceUnavailable
from sim_assets.common.fingerprint import digest, file_sha256, stamp
from sim_assets.common.parallel import ordered_map
from sim_assets.home.layout import Home
from sim_assets.home.partition import Partition, Partitioning, in_order
from sim_assets.home.rows import Manifest, Outcome, Row
from sim_assets.stages.base import previews
from sim_assets.stages.base.checks import Check, rows_that_are
from sim_assets.stages.base.episode_stage import EpisodeStage
from sim_assets.stages.base.jobs import CHECK_CAPTURES
from sim_assets.stages.base.stage import Preview
from sim_assets.stages.base.step import Step
from sim_assets.stages.base.work import Work

if TYPE_CHECKING:
    from PIL.Image import Image

    from sim_assets.home.context import Context
    from sim_assets.qa.captures import Capture

_MAX_WATCHED_FOLDERS = 10_000


@dataclass
class CaptureRun:
    path: str = ""
    watched: str = ""
    """The folder that holds it, as the settings name that."""
    required: bool = False
    """Whether the settings name its golden set, which must then exist."""
    golden_set: str = ""
    drawn_by: str | None = None
    """Its renderer, if it records one."""
    stamp: str = ""
    cameras: int | None = None
    kinds: str | None = None
    frames: int | None = None
    picture: str | None = None
    """Its first colour frame."""


class Captures(EpisodeStage[CaptureRun]):
    name = "captures"
    description = "A capture run in a watched folder: its cameras, kinds and frames."
    kinds = ("png",)
    partitioning = Partitioning.CAPTURE
    jobs = (CHECK_CAPTURES,)
    details = CaptureRun
    checks = (
        Check("capture_readable", "The run's files can be listed.", rows_that_are(Outcome.INVALID, Outcome.FAILED)),
    )
    columns = {
        "Cameras": lambda details: details.cameras,
        "Kinds": lambda details: details.kinds,
        "Files": lambda details: details.frames,
        "Renderer": lambda details: details.drawn_by,
        "Golden set": lambda details: details.golden_set,
    }
    label = "Reading"
    owns_outputs = False

    def partitions(self, context: Context) -> list[Partition]:
        return in_order([*context.captures.runs, *self.stored_partitions(context.home)])

    def plan(self, step: Step, earlier: Manifest[CaptureRun]) -> list[Work[CaptureRun]]:
        from sim_assets.qa.captures import read_capture
        from sim_assets.qa.promotions import default_name
        from sim_assets.qa.renderers import Drawing

        if step.partition not in step.context.captures.runs:
            return [Work(row) for row in earlier.rows if _is_out_of_reach(step, row)]
        path, watched = step.context.captures.runs[step.partition]
        details = CaptureRun(step.home.stored(path), watched.path, required=watched.golden is not None)
        place = {"path": details.path, "watched": details.watched, "required": details.required}
        row = Row(step.partition.family, path.name, details, fingerprint=digest(place))
        try:
            capture = read_capture(path)
            details = replace(details, golden_set=watched.golden or default_name(path), stamp=_stamp(capture))
            details = replace(details, drawn_by=Drawing.of(capture.recorded()).drawn_by)
        except SimAssetsError as error:
            return [Work(replace(row, outcome=Outcome.INVALID, reason=str(error), trigger=digest(str(error))))]
        renderer = {"drawn_by": details.drawn_by} if details.drawn_by else {}
        trigger = digest(place | {"golden_set": details.golden_set, "stamp": details.stamp} | renderer)
        return [Work(replace(row, trigger=trigger, details=details), partial(_index, capture))]

    def foresee(
        self, step: Step, work: Work[CaptureRun], earlier: Row[CaptureRun] | None, row: Row[CaptureRun]
    ) -> Row[CaptureRun]:
        """The work only reads."""
        return work.run(row) if work.run else row

    def unchanged(self, step: Step, row: Row[CaptureRun]) -> Capture:
        """The run's frames. Raises `SourceUnavailable` if they are not as the row saw them."""
        from sim_assets.qa.captures import read_capture

        path = step.home.root / row.details.path
        capture = read_capture(path) if path.is_dir() else None
        if capture is None or _stamp(capture) != row.details.stamp:
            raise SourceUnavailable(
                f"{path}: is gone, or has changed since `captures` saw it. It waits for the next run."
            )
        return capture

    def outside_mark(self, step: Step) -> str:
        """A folder's time changes as files arrive in it. The audit finds a frame that is overwritten in place."""
        if step.partition not in step.context.captures.runs:
            return ""
        folders = []
        for folder, inner, _ in os.walk(step.context.captures.runs[step.partition][0]):
            folders.append(folder)
            inner.sort()
            if len(folders) == _MAX_WATCHED_FOLDERS:
                break
        return stamp(folders)

    def preview(self, home: Home, manifest: Manifest[CaptureRun]) -> Preview | None:
        def strip(row: Row[CaptureRun]) -> Image | None:
            details = row.details
            return previews.strip_of_files([home.root / details.path / details.picture]) if details.picture else None

        return previews.sheet_of_rows("The first frame.", manifest, strip)


def _is_out_of_reach(step: Step, row: Row[CaptureRun]) -> bool:
    """Also if its watched folder has left the settings while another holds nothing, as after a typing slip."""
    absent = step.context.captures.absent
    if any(watched.path == row.details.watched for watched in step.settings.captures):
        return row.details.watched in absent
    return bool(absent)


def _stamp(capture: Capture) -> str:
    files = capture.files()
    return digest([str(path) for path in files], stamp(files))


def _index(capture: Capture, row: Row[CaptureRun]) -> Row[CaptureRun]:
    files = capture.files()
    names = [path.relative_to(capture.root).as_posix() for path in files]
    try:
        hashes = dict(zip(names, ordered_map(file_sha256, files), strict=True))
    except OSError as error:
        raise SourceUnavailable(f"{error.filename}: cannot be read ({error.strerror}). Check access to it.") from None
    colour = [series.files for (_, kind), series in sorted(capture.series.items()) if kind == "rgb"]
    details = replace(
        row.details,
        cameras=len({camera for camera, _ in capture.series}),
        kinds=", ".join(sorted({kind for _, kind in capture.series})),
        frames=sum(len(series.files) for series in capture.series.values()),
        picture=colour[0][min(colour[0])].relative_to(capture.root).as_posix() if colour else None,
    )
    return replace(row, outcome=Outcome.FOUND, fingerprint=digest(hashes), details=details)


STAGE = Captures()
