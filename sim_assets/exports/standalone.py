"""`export` without a home: one episode or a collection, into a folder of the user's."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from sim_assets.common.errors import (
    EpisodeProblem,
    RejectedEpisode,
    SimAssetsError,
    SourceUnavailable,
    UnsuitableOptions,
)
from sim_assets.common.names import counted
from sim_assets.common.parallel import CORES, ordered_map
from sim_assets.common.paths import resolve
from sim_assets.common.processes import WORKERS, in_worker
from sim_assets.common.progress import Progress, silent
from sim_assets.common.publish import refuse_inside, withdraw
from sim_assets.common.sections import Count, JqExpression, Section, Text, Whole
from sim_assets.common.textfiles import validate
from sim_assets.episodes.acceptance import rejection
from sim_assets.episodes.discovery import Found, require_episodes
from sim_assets.episodes.formats import episode_fingerprint, read_episode, source_stamp
from sim_assets.episodes.model import VIEWPORT, Episode, Location, ReadOptions
from sim_assets.episodes.rule_keys import acceptance_warnings
from sim_assets.episodes.unread import describe
from sim_assets.exports.destinations import destinations, has_origin, is_export_of
from sim_assets.exports.duplicates import Claim, Turns
from sim_assets.exports.existing import follow_source, judge_existing
from sim_assets.exports.options import Export, ExportOptions, Screen
from sim_assets.exports.outcomes import ExportOutcome
from sim_assets.exports.publishing import ExportSource, publish_export
from sim_assets.exports.spreading import needs_processes
from sim_assets.exports.writer import export_fingerprint
from sim_assets.media.codecs import Codec

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ExportResult:
    """What became of one episode.

    Attributes:
        source: The recording's folder or file.
        name: The episode's name there, such as `attempt_000003_g2` or `demo_7`.
        path: Its `traj_*` folder, whether or not that exists.
        outcome: `exported`, `kept`, `rejected` or `incomplete`; or a failure: `invalid`, `unavailable`, `damaged`,
            `outdated`, `withdrawn`, `conflict` or `error`.
        reason: The cause and the remedy. None for `exported` and `kept`.
        warnings: What was assumed in reading it, or looks odd in its frames.
    """

    source: str
    name: str
    path: Path
    outcome: str
    reason: str | None = None
    warnings: tuple[str, ...] = ()

    @property
    def failed(self) -> bool:
        """Whether the outcome is a failure, for which the command exits 1."""
        outcome = ExportOutcome(self.outcome)
        return not (outcome.is_delivered or outcome.is_skipped)


class _SourceFlags(Section):
    fps: Count | None = None
    prompt: Text | None = None
    accept: JqExpression | None = None
    skip_rows: Whole = 0
    colour_order: Literal["rgb", "bgr"] | None = None


def export(
    source: Path | str,
    output: Path | str,
    *,
    accepted_datagen: bool = False,
    cameras: list[str] | None = None,
    state_field: str = "policy_state",
    action_source: str = "applied",
    resize: Sequence[int] | None = None,
    format: str | None = None,
    codec: Codec | None = None,
    fps: int | None = None,
    prompt: str | None = None,
    accept: str | None = None,
    keep_failed: bool = False,
    state: Sequence[str] | None = None,
    skip_rows: int = 0,
    mirror: bool = False,
    colour_order: Literal["rgb", "bgr"] | None = None,
    camera_order: Sequence[str] | None = None,
    screen: bool = True,
    update: bool = False,
    progress: Progress = silent,
) -> list[ExportResult]:
    """Exports episodes as `traj_*` folders: states, actions and a video per camera. The source is only read.

    Args:
        source: One finished episode or, with `accepted_datagen`, a folder or file to search.
        output: The `traj_*` folder itself or, with `accepted_datagen`, the root of `FAMILY/TASK/traj_*`.
        accepted_datagen: Exports the accepted episodes of a collection.
        cameras: Which to export, in order. By default all.
        state_field: The dataset of a source episode's `robot` group, or of a demo, that is the state.
        action_source: The action: a source episode's `raw`, `transformed` or `applied` commands, or a demo's dataset.
        resize: An even height and width. By default as recorded.
        format: The format of files that do not show theirs, such as `libero`.
        codec: `h264`, `hevc` or `av1`. By default a LeRobot source's own, and otherwise `h264`.
        fps: Steps per second, for recordings that hold no rate.
        prompt: The instruction, for recordings that hold none.
        accept: A jq expression that replaces the format's acceptance rule. Needs `accepted_datagen`.
        keep_failed: Accepts unsuccessful episodes too.
        state: The datasets of an HDF5 demo that form the state, such as `obs/eef_pos`.
        skip_rows: How many rows to drop at the start of each episode.
        mirror: Swaps the pictures' left and right.
        colour_order: `bgr` for pictures that are stored with red and blue swapped, `rgb` for those that are not.
        camera_order: The cameras of RoboLab's side-by-side video, from the left.
        screen: Whether to hold out episodes with a camera that is black or frozen, or turns to noise.
        update: Replaces damaged and outdated exports, and removes those of episodes that are no longer accepted.
        progress: Called with a label, the number of episodes done and their total.

    Returns:
        A result per episode. In a collection a bad episode stops no other, so look at `failed`. The same goes for a
        fault of sim-assets itself: the outcome is `error`, its traceback is logged, and the earlier export stays.

    Raises:
        SimAssetsError: An argument is wrong, `source` has no episodes or holds `output`, the options suit no episode,
            or a single episode cannot be exported.
        OSError: The output cannot be written.
    """
    source = resolve(source)
    output = resolve(output)
    stated = {
        "cameras": cameras,
        "state_field": state_field,
        "action_source": action_source,
        "resize": resize,
        "codec": codec,
    }
    options = ExportOptions(validate(Export, stated, "export"), Screen() if screen else None, accepted_datagen)
    flags = {"fps": fps, "prompt": prompt, "accept": accept, "skip_rows": skip_rows, "colour_order": colour_order}
    validate(_SourceFlags, flags, "export")
    if accept and not accepted_datagen:
        raise SimAssetsError("--accept chooses among the episodes of a collection. Add --accepted-datagen.")
    found = require_episodes(source, format)
    for path in {source, *(location.path for location in found.locations)}:
        refuse_inside(output, path)
    reading = ReadOptions(
        fps,
        prompt,
        state_field,
        action_source,
        state=state,
        viewport=VIEWPORT in (cameras or ()),
        colour_order=colour_order,
        skip_rows=skip_rows,
        mirror=mirror,
        camera_order=camera_order,
    )
    job = _Job(options, reading, accept, keep_failed, update)

    if not accepted_datagen:
        return [_with_note(_export_one(job, source, found.locations, output), found)]
    results = [_with_note(result, found) for result in _export_collection(job, found.locations, output, progress)]
    remarks = (*describe(found.unread), *acceptance_warnings(accept))
    results[0] = replace(results[0], warnings=(*results[0].warnings, *remarks))
    for path, reason in found.unreadable.items():
        results.append(ExportResult(str(path), path.name, output, ExportOutcome.UNAVAILABLE.value, reason))
    return results


def _with_note(result: ExportResult, found: Found) -> ExportResult:
    note = found.contradicting.get(Path(result.source))
    return replace(result, warnings=(*result.warnings, note)) if note else result


def _export_one(job: "_Job", source: Path, locations: list[Location], output: Path) -> ExportResult:
    if len(locations) > 1 or locations[0].path not in (source, source.parent):
        raise SimAssetsError(
            f"{source}: is a collection of {counted(len(locations), 'episode')}. "
            "Add --accepted-datagen to export the accepted ones."
        )
    with Turns(locations, job.reading).take() as (location, claim):
        result = job.carry_out(location, output, claim).result
    if not ExportOutcome(result.outcome).is_delivered:
        raise SimAssetsError(f"{source}: not exported. {result.reason}")
    return result


def _export_collection(job: "_Job", locations: list[Location], output: Path, progress: Progress) -> list[ExportResult]:
    folders = destinations(locations, output)
    in_processes = needs_processes([partial(read_episode, location, job.reading) for location in folders])
    carry_out = partial(in_worker, job.carry_out) if in_processes else job.carry_out
    turns = Turns(list(folders), job.reading)

    def export_next(_: object) -> tuple[Location, _Ending]:
        with turns.take() as (location, claim):
            try:
                return location, carry_out(location, folders[location], ask=claim)
            except (SimAssetsError, OSError, MemoryError):  # what would stop every episode, such as a full disk
                raise
            except Exception as error:
                return location, _Ending(_own_error(location, folders[location], error))

    by_location: dict[Location, _Ending] = {}
    for location, ending in ordered_map(export_next, folders, WORKERS if in_processes else CORES):
        by_location[location] = ending
        progress("Exporting", len(by_location), len(locations))
    endings = [by_location[location] for location in folders]
    wanted = [ending for ending in endings if not ExportOutcome(ending.result.outcome).is_skipped]
    if wanted and all(ending.is_unsuitable for ending in wanted):
        raise UnsuitableOptions(wanted[0].result.reason)
    return [ending.result for ending in endings]


class _Ending(NamedTuple):
    result: ExportResult
    is_unsuitable: bool = False


@dataclass(frozen=True)
class _Job:
    options: ExportOptions
    reading: ReadOptions
    accept: str | None
    keep_failed: bool
    update: bool

    @property
    def is_collection(self) -> bool:
        return self.options.accepted

    def carry_out(self, location: Location, folder: Path, ask: Claim) -> _Ending:
        """Reads, judges and exports the episode. It raises only what is not the episode's fault."""
        episode = None
        try:
            stamp = source_stamp(location)
            episode = read_episode(location, self.reading)
            self._require_wanted(episode)
            ask(episode.episode_id)
            return _Ending(self._export(episode, stamp, folder))
        except SourceUnavailable as error:
            return _Ending(_result(location, folder, ExportOutcome.UNAVAILABLE, str(error)))
        except EpisodeProblem as error:
            return _Ending(self._not_exported(location, episode, folder, error), isinstance(error, UnsuitableOptions))

    def _require_wanted(self, episode: Episode) -> None:
        if self.is_collection:
            if reason := rejection(episode, self.accept, self.keep_failed):
                raise RejectedEpisode(reason)
        elif episode.metadata.get("status") == "failed":
            raise RejectedEpisode(episode.outcome.fault)

    def _export(self, episode: Episode, stamp: str, folder: Path) -> ExportResult:
        location = episode.location
        fingerprint = export_fingerprint(episode_fingerprint(episode), self.options.export)
        if folder.exists() and (folder.is_file() or any(folder.iterdir())):
            outcome, reason = judge_existing(folder, episode, fingerprint, self.options)
            if self.update and outcome is ExportOutcome.KEPT:
                follow_source(folder, location)
            if not self.update or outcome not in (ExportOutcome.DAMAGED, ExportOutcome.OUTDATED):
                return _result(location, folder, outcome, reason)
        exported = publish_export(folder, ExportSource(fingerprint, stamp, lambda: episode), self.options)
        return _result(location, folder, exported.outcome, warnings=(*episode.warnings, *exported.warnings))

    def _not_exported(
        self, location: Location, episode: Episode | None, folder: Path, error: EpisodeProblem
    ) -> ExportResult:
        outcome = ExportOutcome(error.state)
        if not (self.is_collection and outcome.is_skipped):
            return _result(location, folder, outcome, str(error))
        was_exported = has_origin(folder, location) if episode is None else is_export_of(folder, episode)
        # A recording that is being written again has not been turned down.
        if not was_exported or outcome is ExportOutcome.INCOMPLETE:
            return _result(location, folder, outcome, str(error))
        if self.update:
            withdraw(folder)
            return _result(location, folder, outcome, f"{error} Its earlier export is removed.")
        reason = f"No longer accepted. {error} {folder} is left as it is; --update removes it."
        return _result(location, folder, ExportOutcome.WITHDRAWN, reason)


def _own_error(location: Location, folder: Path, error: Exception) -> ExportResult:
    _logger.error("sim-assets failed on %s", location, exc_info=error)
    reason = (
        f"sim-assets itself failed ({type(error).__name__}: {error}), and any earlier export stays. "
        "Please report this with the logged traceback."
    )
    return _result(location, folder, ExportOutcome.ERROR, reason)


def _result(
    location: Location, folder: Path, outcome: ExportOutcome, reason: str | None = None, warnings: tuple[str, ...] = ()
) -> ExportResult:
    return ExportResult(str(location.path), location.name, folder, outcome.value, reason, warnings)
