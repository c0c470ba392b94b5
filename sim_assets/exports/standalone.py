"""`export` without a home: one episode or a collection, into a folder of the user's."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import starmap
from operator import call
from pathlib import Path
from typing import Literal

import numpy as np

from sim_assets.common.errors import (
    EpisodeProblem,
    InvalidEpisode,
    RejectedEpisode,
    SimAssetsError,
    SourceUnavailable,
    UnsuitableOptions,
)
from sim_assets.common.names import counted, short_hash
from sim_assets.common.parallel import ordered_map
from sim_assets.common.progress import Progress, silent
from sim_assets.common.publish import refuse_inside, withdraw, write_file
from sim_assets.common.textfiles import UnreadableText, json_bytes, read_json_object, validate
from sim_assets.episodes.acceptance import rejection
from sim_assets.episodes.discovery import require_episodes
from sim_assets.episodes.formats import episode_fingerprint, read_episode, source_stamp
from sim_assets.episodes.model import VIEWPORT, Episode, Location, ReadOptions
from sim_assets.exports import layout
from sim_assets.exports.options import Export, Screen
from sim_assets.exports.publishing import publish_export
from sim_assets.exports.reader import Meta, open_trajectory, read_record
from sim_assets.exports.screen import flags, require_passing
from sim_assets.exports.writer import export_fingerprint, meta_document, video_sizes
from sim_assets.home.settings import Source

_FAILURES = ("invalid", "unavailable", "conflict", "damaged", "outdated", "withdrawn")
_UPDATE = "It is left as it is; --update replaces it."


@dataclass(frozen=True)
class ExportResult:
    source: str
    name: str
    path: Path
    outcome: str
    """`exported`, `kept`, `rejected` or `incomplete`; or a failure, as docs/exports.md lists them."""
    reason: str | None = None
    warnings: tuple[str, ...] = field(default=())

    @property
    def failed(self) -> bool:
        return self.outcome in _FAILURES


def export(
    source: Path | str,
    output: Path | str,
    *,
    accepted_datagen: bool = False,
    cameras: list[str] | None = None,
    state_field: str = "policy_state",
    action_source: Literal["raw", "transformed", "applied"] = "applied",
    resize: Sequence[int] | None = None,
    fps: int | None = None,
    prompt: str | None = None,
    accept: str | None = None,
    keep_failed: bool = False,
    state: Sequence[str] | None = None,
    screen: bool = True,
    update: bool = False,
    progress: Progress = silent,
) -> list[ExportResult]:
    """Exports one episode to `output` or, with `accepted_datagen`, a collection's accepted episodes under it."""
    source, output = Path(source).resolve(), Path(output).resolve()
    chosen = {"cameras": cameras, "state_field": state_field, "action_source": action_source, "resize": resize}
    options = validate(Export, chosen, "export")
    validate(Source, {"path": str(source), "fps": fps, "prompt": prompt, "accept": accept}, "export")
    if accept and not accepted_datagen:
        raise SimAssetsError("--accept chooses among the episodes of a collection. Add --accepted-datagen.")
    found = require_episodes(source)
    for location in {source, *(location.path for location in found.locations)}:
        refuse_inside(output, location)
    reading = ReadOptions(fps, prompt, state_field, action_source, state=state, viewport=VIEWPORT in (cameras or ()))
    job = _Job(options, reading, accept, Screen() if screen else None, accepted_datagen, update, keep_failed)

    if not accepted_datagen:
        if len(found.locations) > 1 or found.locations[0].path not in (source, source.parent):
            raise SimAssetsError(
                f"{source}: is a collection of {counted(len(found.locations), 'episode')}. "
                "Add --accepted-datagen to export the accepted ones."
            )
        result = job.prepare(found.locations[0], output)()
        if result.outcome not in ("exported", "kept"):
            raise SimAssetsError(f"{source}: not exported. {result.reason}")
        return [result]

    results = []
    for result in ordered_map(call, starmap(job.prepare, _destinations(found.locations, output))):
        results.append(result)
        progress("Exporting", len(results), len(found.locations))
    if job.unsuitable and len(job.unsuitable) == sum(
        each.outcome not in ("rejected", "incomplete") for each in results
    ):
        raise job.unsuitable[0]
    unreadable = found.unreadable.items()
    return results + [ExportResult(str(path), path.name, output, "unavailable", why) for path, why in unreadable]


def _destinations(locations: list[Location], output: Path) -> list[tuple[Location, Path]]:
    """Of episodes with one name, such as `demo_0` of two files, the plain folder stays with the one exported there."""
    rivals: defaultdict[Path, list[Location]] = defaultdict(list)
    for location in locations:
        rivals[output / location.family / location.task / layout.folder_name(location.name)].append(location)
    chosen: dict[Location, Path] = {}
    for path, named in rivals.items():
        suffixed = {location: Path(f"{path}_{short_hash(str(location))}") for location in named}
        free = [location for location in named if not suffixed[location].exists()]
        owners = [location for location in free if len(named) > 1 and _has_origin(path, location)]
        chosen |= suffixed | dict.fromkeys((owners or free)[:1], path)
    return [(location, chosen[location]) for location in locations]


@dataclass
class _Job:
    options: Export
    reading: ReadOptions
    accept: str | None
    screen: Screen | None
    collection: bool
    update: bool
    keep_failed: bool
    unsuitable: list[UnsuitableOptions] = field(default_factory=list)
    first_with: dict[tuple[str, str], Location] = field(default_factory=dict)

    def prepare(self, location: Location, destination: Path) -> Callable[[], ExportResult]:
        """Reads and judges the episode, and returns the slow part. Called in order, so the first of an id wins."""
        episode = None
        try:
            stamp = source_stamp(location)
            episode = read_episode(location, self.reading)
            self._require_wanted(episode)
        except (SourceUnavailable, EpisodeProblem) as problem:
            return partial(self._not_exported, location, episode, destination, problem)
        return partial(self._run, episode, stamp, destination)

    def _require_wanted(self, episode: Episode) -> None:
        location = episode.location
        if self.collection and (why := rejection(episode, self.accept, self.keep_failed)):
            raise RejectedEpisode(why)
        if not self.collection and episode.metadata.get("status") == "failed":
            raise RejectedEpisode(episode.outcome.fault)
        if (first := self.first_with.setdefault((location.family, episode.episode_id), location)) != location:
            raise InvalidEpisode(f"{location}: its episode id is a duplicate of {first}. Remove one.")

    def _run(self, episode: Episode, stamp: str, destination: Path) -> ExportResult:
        location = episode.location
        try:
            outcome, reason = self._export(episode, stamp, destination)
        except (SourceUnavailable, EpisodeProblem) as problem:
            return self._not_exported(location, episode, destination, problem)
        record = read_record(destination) if outcome == "exported" else None
        warnings = (*episode.warnings, *flags(record)) if record else ()
        return ExportResult(str(location.path), location.name, destination, outcome, reason, warnings)

    def _not_exported(
        self, location: Location, episode: Episode | None, destination: Path, problem: SimAssetsError
    ) -> ExportResult:
        outcome, reason = problem.state if isinstance(problem, EpisodeProblem) else "unavailable", str(problem)
        if isinstance(problem, UnsuitableOptions):
            self.unsuitable.append(problem)
        elif (
            self.collection
            and outcome in ("rejected", "incomplete")
            and (_is_export_of(destination, episode) if episode else _has_origin(destination, location))
        ):
            if self.update:
                withdraw(destination)
                reason += " Its earlier export is removed."
            else:
                outcome = "withdrawn"
                reason = f"No longer accepted. {reason} {destination} is left as it is; --update removes it."
        return ExportResult(str(location.path), location.name, destination, outcome, reason)

    def _export(self, episode: Episode, stamp: str, destination: Path) -> tuple[str, str | None]:
        if destination.exists() and (destination.is_file() or any(destination.iterdir())):
            outcome, reason = self._judge_existing(episode, destination)
            if not (self.update and outcome in ("damaged", "outdated")):
                return outcome, reason
        facts = {"fingerprint": self._fingerprint(episode), "stamp": stamp}
        publish_export(episode, destination, self.options, self.screen, **facts, accepted=self.collection)
        return "exported", None

    def _fingerprint(self, episode: Episode) -> str:
        return export_fingerprint(episode_fingerprint(episode), self.options)

    def _judge_existing(self, episode: Episode, destination: Path) -> tuple[str, str | None]:
        sizes = video_sizes(episode, self.options)
        if not _is_export_of(destination, episode):
            return (
                "conflict",
                f"{destination} exists and is no export of this episode. Move it, or choose another OUTPUT.",
            )
        try:
            trajectory = open_trajectory(destination)
            columns = trajectory.read().columns
        except InvalidEpisode as error:
            return "damaged", str(error)
        wanted = Meta.model_validate(meta_document(episode, sizes))
        if differing := [key for key, value in wanted if getattr(trajectory.meta, key) != value]:
            return "outdated", f"{destination} has another `{'`, `'.join(differing)}`. {_UPDATE}"
        if record := trajectory.record():
            require_passing(record, self.screen)
            same = record.fingerprint == self._fingerprint(episode)
            if same and self.update and not _has_origin(destination, episode.location):  # the source has moved
                moved = record.model_dump()
                moved["origin"] |= {"path": str(episode.location.path), "name": episode.location.name}
                write_file(destination / layout.RECORD, json_bytes(moved))
        else:
            pairs = (("state", episode.state), ("actions", episode.action))
            same = all(np.array_equal(columns[name], now.values) for name, now in pairs)
        return (
            ("kept", None) if same else ("outdated", f"The episode has changed since {destination} was made. {_UPDATE}")
        )


def _is_export_of(folder: Path, episode: Episode) -> bool:
    """By the id in `meta.json`. Where that is unreadable, or a demo's id follows its content, by the origin."""
    location = episode.location
    try:
        if read_json_object(folder / layout.META).get("source_episode_id") == episode.episode_id:
            return True
        if not location.group:
            return False
    except (OSError, UnreadableText):
        pass
    return _has_origin(folder, location)


def _has_origin(folder: Path, location: Location) -> bool:
    try:
        record = read_record(folder)
    except (OSError, UnreadableText):
        return False
    return record is not None and (record.origin.path, record.origin.name) == (str(location.path), location.name)
