"""The result lines that all the tasks of a RoboLab run share. A torn line holds up only the demos it may be about."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import from_json

from sim_assets.common.errors import InvalidEpisode
from sim_assets.common.fingerprint import stamp
from sim_assets.common.names import counted
from sim_assets.common.textfiles import UnreadableText, parse_json, read_bytes, split_lines
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.demos.alignment import Demo
from sim_assets.episodes.formats.robolab.layout import Place
from sim_assets.episodes.model import Location

Result = dict[str, Any]

_FILE_NAMES = ("episode_results.jsonl", "episode_results.json")
_ENVIRONMENT_KEYS = ("env_name", "task_name", "task")


class _Line(NamedTuple):
    number: int
    result: Result


class _TornLine(NamedTuple):
    number: int
    remnants: list[Result]
    """What is still legible. A writer that starts after a killed one goes on in the same line, so it may be several."""
    unfinished: bool
    """Whether it ends the file with no line end, as one does that is still being written."""


@dataclass(frozen=True)
class _Results:
    by_environment: dict[str, list[_Line]]
    environment_key: str
    """The key that names the environment in this file."""
    torn: list[_TornLine]
    is_cut_short: bool
    """Whether lines may be missing at its end, as while it is being copied."""


def result_files(location: Location) -> list[Path]:
    return [location.path.parent.parent / name for name in _FILE_NAMES]


def result_of(demo: Demo) -> Result:
    """The demo's result line, or an empty one. Torn lines become a warning of `demo`.

    Raises `InvalidEpisode` where a torn line may have held its outcome, since a guess could reject a sound episode.
    """
    for path in filter(os.path.lexists, result_files(demo.location)):
        results = _read_results(path, stamp([path]))
        line = _last_line_of(demo, results)
        # A rerun replaces the demo at once, but adds its line only at the end.
        fitting = line.result if line and _fits(line.result, demo) else {}
        for torn in results.torn:
            is_later = line is None or torn.number > line.number
            if is_later and _may_be_about(demo, torn, results) and not _is_settled(demo, fitting, torn):
                raise InvalidEpisode(
                    f"{path}, line {torn.number}: is cut short or not valid JSON, and may be the result of "
                    f"{demo.location}. Restore that line, or delete it."
                )
        if line is None and demo.success is None and results.is_cut_short:
            raise InvalidEpisode(
                f"{path}: is empty or ends in the middle of a line, so the result of {demo.location} may be lost. "
                "Restore the file, or delete what is unfinished."
            )
        if results.torn:
            demo.warnings.append(_describe_torn(path, results.torn))
        if line:
            return fitting
    return {}


def step_seconds_of_neighbours(location: Location) -> float | None:
    """The `dt` on which the lines of the same file's other demos agree, or else those of its environment's."""
    run = Place.of(location).run
    for path in filter(os.path.lexists, result_files(location)):
        lines = _read_results(path, stamp([path])).by_environment.get(location.path.parent.name, [])
        timed = [line.result for line in lines if type(line.result.get("dt")) is float]
        stated = {result["dt"] for result in [result for result in timed if result.get("run") == run] or timed}
        if len(stated) == 1:
            return float(stated.pop())
    return None


def _last_line_of(demo: Demo, results: _Results) -> _Line | None:
    """A rerun appends its lines, so the last one counts."""
    place = Place.of(demo.location)
    for line in reversed(results.by_environment.get(demo.location.path.parent.name, [])):
        if place.run is None:
            if line.result.get("episode") == place.number:
                return line
        elif (line.result.get("run"), line.result.get("env_id", 0)) == place:
            return line
    return None


def _fits(result: Result, demo: Demo) -> bool:
    steps = result.get("episode_step", result.get("step"))
    return type(steps) is not int or abs(steps - demo.steps) <= 1


def _may_be_about(demo: Demo, torn: _TornLine, results: _Results) -> bool:
    """True unless each remnant names another environment, run or episode."""
    place = Place.of(demo.location)
    own: Result = {results.environment_key: demo.location.path.parent.name}
    if place.run is None:
        own["episode"] = place.number
    else:
        own |= {"run": place.run, "env_id": place.number}
    return any(all(remnant.get(key, value) == value for key, value in own.items()) for remnant in torn.remnants)


def _is_settled(demo: Demo, result: Result, torn: _TornLine) -> bool:
    """Whether an earlier whole line can stand: the demo confirms it, or it is a success and the next is under way."""
    success = result.get("success")
    if demo.success is not None:
        return success is demo.success
    return success is True and torn.unfinished


def _describe_torn(path: Path, torn: list[_TornLine]) -> str:
    warning = f"{path}, line {torn[0].number}: is cut short or not valid JSON, and is passed over."
    if len(torn) > 1:
        warning += f" The same goes for {counted(len(torn) - 1, 'later line')}."
    return warning


@lru_cache(maxsize=32)
def _read_results(path: Path, version: str) -> _Results:
    with hdf5.blaming(path):
        data = read_bytes(path)
        if path.suffix == ".jsonl":
            return _parse_lines(data, path)
        listed = parse_json(data, path, nan_as_null=True)
    if not isinstance(listed, list) or not all(isinstance(result, dict) for result in listed):
        raise InvalidEpisode(f"{path}: does not hold an object per episode. Restore it, or move it away.")
    lines = [_Line(number, result) for number, result in enumerate(listed, 1)]
    return _Results(_by_environment(lines), _ENVIRONMENT_KEYS[0], torn=[], is_cut_short=False)


def _parse_lines(data: bytes, path: Path) -> _Results:
    lines = split_lines(data)
    whole = []
    broken = []
    for number, text in enumerate(lines, 1):
        if not text.strip():
            continue
        try:
            result = parse_json(text, path, nan_as_null=True)
        except UnreadableText:
            result = None
        if isinstance(result, dict):
            whole.append(_Line(number, result))
        else:
            broken.append((number, text))
    used_keys = (key for key in _ENVIRONMENT_KEYS if any(line.result.get(key) for line in whole))
    key = next(used_keys, _ENVIRONMENT_KEYS[0])
    torn = [_TornLine(number, _remnants(text, key), number == len(lines)) for number, text in broken]
    is_cut_short = not data or any(line.unfinished for line in torn)
    return _Results(_by_environment(whole), key, torn, is_cut_short)


def _by_environment(lines: list[_Line]) -> dict[str, list[_Line]]:
    grouped = defaultdict(list)
    for line in lines:
        names = (line.result[key] for key in _ENVIRONMENT_KEYS if line.result.get(key))
        grouped[str(next(names, None))].append(line)
    return dict(grouped)


def _remnants(text: bytes, environment_key: str) -> list[Result]:
    """The keys that are whole in each result of a torn line. An empty remnant could be about any demo."""
    quoted_key = f'"{environment_key}"'.encode()
    remnants = []
    for piece in filter(None, re.split(rb"(?=\{\s*%b)" % quoted_key, text.strip())):
        try:
            legible = from_json(piece, allow_partial=True)
        except ValueError:
            legible = None
        if not isinstance(legible, dict) or piece.count(quoted_key) > 1:
            legible = {}
        if legible and not _is_followed_by_comma(piece, next(reversed(legible))):
            legible.popitem()  # `"run": 1` may be what is left of `"run": 12`
        remnants.append(legible)
    return remnants


def _is_followed_by_comma(piece: bytes, key: str) -> bool:
    """Whether the text or number under `key` is known to be whole."""
    return re.search(rb'"%b"\s*:\s*("[^"]*"|\d+)\s*,' % re.escape(key.encode()), piece) is not None
