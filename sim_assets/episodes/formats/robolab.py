"""RoboLab's output: an Isaac Lab file, with its configuration, results and videos beside it."""

import os
import re
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import h5py

from sim_assets.common.errors import IncompleteEpisode, InvalidEpisode
from sim_assets.common.fingerprint import stamp
from sim_assets.common.names import safe_name
from sim_assets.common.textfiles import UnreadableText, parse_json, read_json_object, read_text
from sim_assets.episodes import hdf5, videos
from sim_assets.episodes.formats.base import ENV_CONFIG
from sim_assets.episodes.formats.demos.alignment import Demo, Pictures
from sim_assets.episodes.formats.demos.attributes import json_attribute, plain
from sim_assets.episodes.formats.demos.files import DemoFormat, Survey
from sim_assets.episodes.formats.demos.images import find_images
from sim_assets.episodes.formats.isaaclab import rate_of, read_state
from sim_assets.episodes.model import VIEWPORT, Camera, Episode, Location, ReadOptions, choose_rate

ROBOLAB = "robolab"
_RESULTS = ("episode_results.jsonl", "episode_results.json")
# A title may itself hold `_1__`, so the forms are tried in this order, and each takes the longest title.
_VIDEOS = [
    re.compile(rf"(?P<title>.*)_(?P<run>\d+){ending}\.mp4", re.DOTALL)
    for ending in (
        r"_env(?P<env>\d+)(?:_(?P<viewport>viewport)|__(?P<camera>[^_].*))?",
        r"(?P<env>)__(?P<camera>(?!.*_\d(?:_viewport)?\.mp4)[^_].*)(?P<viewport>)",
        r"(?P<env>)(?:_(?P<viewport>viewport))?(?P<camera>)",
    )
]


class RoboLabFormat(DemoFormat):
    name = ROBOLAB
    has_restorable_states = True

    def recognises(self, survey: Survey) -> bool:
        if "recorded_at" in survey.attributes:
            return True
        has_own_terms = "ee_pose" in survey.members or "bbox" in survey.members
        return survey.has_state_group and (has_own_terms or "cameras" in (survey.initial_state or ()))

    def family_and_task(self, path: Path, survey: Survey) -> tuple[str, str]:
        """In RoboLab's own layout, `<run>/<environment>/run_0.hdf5`, the two folders."""
        if not re.fullmatch(r"data|run_[0-9]+", path.stem):
            return super().family_and_task(path, survey)
        folder = path.parent
        return safe_name(folder.parent.name or folder.name), safe_name(folder.name)

    def files(self, location: Location) -> list[Path]:
        folder = location.path.parent
        clips = [folder / match.string for match in _videos_of(location)]
        return [location.path, folder / ENV_CONFIG, *(folder.parent / name for name in _RESULTS), *clips]

    def read_demo(self, file: h5py.File, location: Location, options: ReadOptions) -> Episode:
        path = self.env_config(location)
        config, result = _config(path, stamp([path])), _result_of(location)
        demo, data = Demo(file, location, options), file["data"]
        # A rerun replaces the demo at once, but adds its line only at the end.
        if abs(_number(result.get("episode_step", result.get("step")), demo.steps) - demo.steps) > 1:
            result = {}
        if demo.success is None and isinstance(result.get("success"), bool):
            demo.success = result["success"]
        instruction = next(
            (text for text in (result.get("instruction"), config.get("instruction")) if isinstance(text, str) and text),
            None,
        )
        rates = (
            rate_of({"dt": _at(config, "sim", "dt"), "decimation": config.get("decimation")}),
            rate_of({"dt": result.get("dt"), "decimation": 1}),
            rate_of(json_attribute(data, "env_args").get("sim_args")),
        )
        versions = {name: plain(hdf5.attribute(data, name)) for name in ("isaaclab_version", "isaacsim_version")}
        try:
            demo.require_declared_length()
            spectators = set(_cameras_of(config, "viewport_cam")) - set(options.cameras or ())
            stored = [each for each in find_images(demo) if each.camera.name not in spectators]
            return demo.episode(
                fps=choose_rate(next(filter(None, rates), None), location.path, options, demo.warnings),
                **read_state(demo),
                action=demo.own_actions("robolab"),
                pictures=stored + _filmed(demo, config, instruction, policy_cameras=not stored),
                instruction=instruction,
                why_unknown="the demo has no `success` and no result line, so it may have been interrupted",
                metadata={"result": {key: value for key, value in result.items() if key != "timing"}},
                provenance={"simulator": "robolab", "runtime": versions},
            )
        except (hdf5.Breach, videos.UnreadableVideo) as fault:
            if demo.success is None:  # RoboLab writes that when it closes the demo
                raise IncompleteEpisode(f"Still being recorded, or interrupted: {fault}") from None
            raise


def _at(document: Any, *keys: str) -> Any:
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def _number(value: Any, default: int) -> int:
    return value if type(value) is int else default


def _cameras_of(config: dict[str, Any], group: str) -> list[str]:
    terms = _at(config, "observations", group)
    return [name for name, term in terms.items() if isinstance(term, dict)] if isinstance(terms, dict) else []


@lru_cache(maxsize=32)
def _config(path: Path, version: str) -> dict[str, Any]:
    try:
        with hdf5.blaming(path):
            return read_json_object(path, allow_nan=True) if path.exists() else {}
    except UnreadableText as error:
        raise InvalidEpisode(str(error)) from None


def _place(location: Location) -> tuple[int | None, int]:
    """The run, which `data.hdf5` does not have, and the demo's number."""
    run = re.fullmatch(r"run_([0-9]+)", location.path.stem)
    return int(run[1]) if run else None, int(str(location.group).removeprefix("demo_"))


def _result_of(location: Location) -> dict[str, Any]:
    """A rerun appends its lines, so the last one counts."""
    folder, (run, number) = location.path.parent, _place(location)
    for path in filter(Path.is_file, (folder.parent / name for name in _RESULTS)):
        for line in reversed(_results(path, stamp([path])).get(folder.name, [])):
            if (
                line.get("episode") == number
                if run is None
                else (line.get("run"), line.get("env_id", 0)) == (run, number)
            ):
                return line
    return {}


@lru_cache(maxsize=32)
def _results(path: Path, version: str) -> dict[str, list[dict[str, Any]]]:
    """By environment."""
    try:
        with hdf5.blaming(path):
            text = read_text(path)
        if path.suffix == ".json":
            lines = parse_json(text, path, nan_as_null=True)
        else:
            *whole, last = text.split("\n")
            lines = [
                parse_json(line, f"{path}, line {at}", nan_as_null=True)
                for at, line in enumerate(whole, 1)
                if line.strip()
            ]
            try:
                lines.append(parse_json(last, path, nan_as_null=True))
            except UnreadableText:
                lines.append({})  # blank, or still being written
    except UnreadableText as error:
        raise InvalidEpisode(str(error)) from None
    if not isinstance(lines, list) or not all(isinstance(line, dict) for line in lines):
        raise InvalidEpisode(f"{path}: does not hold an object per episode. Restore it, or move it away.")
    found: dict[str, list[dict[str, Any]]] = {}
    for line in lines:
        found.setdefault(str(line.get("env_name") or line.get("task_name") or line.get("task")), []).append(line)
    return found


@lru_cache(maxsize=32)
def _videos_among(names: tuple[str, ...]) -> dict[tuple[int, int | None], list[re.Match[str]]]:
    found: dict[tuple[int, int | None], list[re.Match[str]]] = {}
    for match in filter(None, (next(filter(None, (form.fullmatch(name) for form in _VIDEOS)), None) for name in names)):
        found.setdefault((int(match["run"]), int(match["env"]) if match["env"] else None), []).append(match)
    return found


def _videos_of(location: Location) -> list[re.Match[str]]:
    folder, (run, number) = location.path.parent, _place(location)
    try:
        found = _videos_among(tuple(sorted(name for name in os.listdir(folder) if name[0] != ".")))
    except OSError:
        return []
    if run is None:
        return found.get((number, None), [])
    return found.get((run, number)) or (found.get((run, None), []) if number == 0 else [])


def _filmed(demo: Demo, config: dict[str, Any], instruction: str | None, policy_cameras: bool) -> list[Pictures]:
    """Frame t of a video is taken after action t."""
    folder, matches, options = demo.location.path.parent, _videos_of(demo.location), demo.options
    if len({match["title"] for match in matches}) > 1:
        title = re.sub(r"[^\w\s]", "", instruction or "").replace(" ", "_")
        if not (matches := [match for match in matches if match["title"] == title]):
            raise InvalidEpisode(
                f"{folder}: holds videos of {demo.location.name} under several titles. Remove the old ones."
            )

    run, number = _place(demo.location)
    twin = folder / (f"run_{number}.hdf5" if run is None else "data.hdf5")
    if twin.exists() and twin != demo.location.path and any(not match["env"] for match in matches):
        raise InvalidEpisode(f"{folder / matches[0].string}: could show {twin.name} just as well. Move one file away.")

    def pictures(name: str, match: re.Match[str], left: float = 0, right: float = 1) -> Pictures:
        path = folder / match.string
        height, width = videos.size_of(path, demo.steps)
        columns = slice(round(left * width), round(right * width))
        camera = Camera(safe_name(name), height, columns.stop - columns.start)
        return Pictures(camera, 1, partial(videos.frames, path, columns), partial(videos.digest_of, path, columns))

    found = []
    if policy_cameras and options.cameras != []:
        found = [pictures(match["camera"], match) for match in matches if match["camera"]]
        for match in () if found else (match for match in matches if not match["viewport"]):
            if not (names := _cameras_of(config, "image_obs")):
                raise InvalidEpisode(
                    f"{folder / match.string}: holds cameras side by side, but no {ENV_CONFIG} beside it names them. "
                    "Restore that file, or set `cameras: []` for this source to do without pictures."
                )
            sizes = [(_at(config, "scene", name, "width"), _at(config, "scene", name, "height")) for name in names]
            known = all(type(side) is int and side > 0 for size in sizes for side in size)
            shares = [width / height if known else 1 for width, height in sizes]
            height, width = videos.size_of(folder / match.string, demo.steps)
            if known and abs(width / height / sum(shares) - 1) > 0.1:
                raise InvalidEpisode(
                    f"{folder / match.string}: at {width} × {height} it cannot hold the cameras {', '.join(names)} "
                    f"side by side. Restore the {ENV_CONFIG} of this run."
                )
            edges = [sum(shares[:count]) / sum(shares) for count in range(len(names) + 1)]
            found = [pictures(name, match, *edges[at : at + 2]) for at, name in enumerate(names)]
        if not found and _cameras_of(config, "image_obs"):
            demo.warnings.append(f"{ENV_CONFIG} names cameras, but no video of the demo is beside it.")
    if options.viewport or VIEWPORT in (options.cameras or ()):
        found += [pictures(VIEWPORT, match) for match in matches if match["viewport"]]
    return found
