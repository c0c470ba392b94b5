"""The videos beside a RoboLab demo. Frame t of one is taken after action t.

An evaluation writes no frame after its last action, and a playback does. No row shows that frame.
"""

import os
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

from sim_assets.common.errors import InvalidEpisode, UnsuitableOptions
from sim_assets.common.names import safe_name
from sim_assets.episodes import hdf5, videos
from sim_assets.episodes.formats.base import ENV_CONFIG
from sim_assets.episodes.formats.demos.alignment import Demo, Pictures
from sim_assets.episodes.formats.robolab.layout import Configuration, Place
from sim_assets.episodes.model import VIEWPORT, Camera, Location

# A title may itself hold `_1__`, so the forms are tried in this order, and each takes the longest title.
_NAME_FORMS = [
    re.compile(rf"(?P<title>.*)_(?P<run>\d+){ending}\.mp4", re.DOTALL)
    for ending in (
        r"_env(?P<env>\d+)(?:_(?P<viewport>viewport)|__(?P<camera>[^_].*))?",
        r"__(?P<camera>(?!.*_\d(?:_viewport)?\.mp4)[^_].*)",
        r"(?:_(?P<viewport>viewport))?",
    )
]
_MAX_ASPECT_ERROR = 0.1
# RoboLab films only the observations whose names end so.
_FILMED = ("_camera", "_cam", "_img", "_image")


@dataclass(frozen=True)
class Clip:
    """What a video's name says."""

    file_name: str
    title: str
    run: int
    """The run or, beside `data.hdf5`, the episode."""
    env: int | None
    camera: str | None
    """None for the spectator's video, and for one with all cameras side by side."""
    is_viewport: bool


def clips_of(location: Location) -> list[Clip]:
    """The videos whose names fit the demo. Raises OSError if its folder cannot be listed."""
    names = sorted(name for name in os.listdir(location.path.parent) if not name.startswith("."))
    clips = _clips_among(tuple(names))
    run, number = Place.of(location)
    if run is None:
        return clips.get((number, None), [])
    if (run, number) in clips or number > 0:
        return clips.get((run, number), [])
    return clips.get((run, None), [])


@lru_cache(maxsize=32)
def _clips_among(names: tuple[str, ...]) -> dict[tuple[int, int | None], list[Clip]]:
    """By run and environment."""
    found = defaultdict(list)
    for clip in filter(None, map(_parse_name, names)):
        found[clip.run, clip.env].append(clip)
    return dict(found)


def _parse_name(name: str) -> Clip | None:
    for form in _NAME_FORMS:
        if match := form.fullmatch(name):
            parts = match.groupdict()
            env = int(parts["env"]) if "env" in parts else None
            return Clip(name, parts["title"], int(parts["run"]), env, parts.get("camera"), bool(parts.get("viewport")))
    return None


def filmed_pictures(
    demo: Demo, configuration: Configuration, instruction: str | None, *, with_policy_cameras: bool
) -> list[Pictures]:
    """The policy's cameras, if they are wanted from videos, and the spectator's, if the options name it."""
    clips = _own_clips(demo.location, instruction)
    options = demo.options
    found = []
    if with_policy_cameras and options.cameras != []:
        found += _policy_pictures(demo, clips, configuration)
    if options.viewport or VIEWPORT in (options.cameras or ()):
        found += [_pictures(demo, VIEWPORT, clip) for clip in clips if clip.is_viewport]
    return found


def _own_clips(location: Location, instruction: str | None) -> list[Clip]:
    """Refuses videos that could as well be of an earlier run, or of another file's."""
    folder = location.path.parent
    with hdf5.blaming(folder):
        clips = clips_of(location)
    if len({clip.title for clip in clips}) > 1:
        title = re.sub(r"[^\w\s]", "", instruction or "").replace(" ", "_")
        clips = [clip for clip in clips if clip.title == title]
        if not clips:
            raise InvalidEpisode(
                f"{folder}: holds videos of {location.name} under several titles. Remove the old ones."
            )
    run, number = Place.of(location)
    twin = folder / (f"run_{number}.hdf5" if run is None else "data.hdf5")
    if twin.exists() and twin != location.path and any(clip.env is None for clip in clips):
        raise InvalidEpisode(f"{folder / clips[0].file_name}: could show {twin.name} just as well. Move one file away.")
    return clips


def _policy_pictures(demo: Demo, clips: list[Clip], configuration: Configuration) -> list[Pictures]:
    """From a video per camera if there are such, or else from the one that has them side by side."""
    if single := [_pictures(demo, clip.camera, clip) for clip in clips if clip.camera]:
        return single
    if combined := [clip for clip in clips if not clip.is_viewport]:
        return _split(demo, combined[-1], configuration)
    if configuration.cameras("image_obs"):
        demo.warnings.append(f"{ENV_CONFIG} names cameras, but no video of the demo is beside it.")
    return []


def _split(demo: Demo, clip: Clip, configuration: Configuration) -> list[Pictures]:
    """Each camera takes the share of the width that its aspect ratio gives it; equal shares if those are unknown."""
    path = _path_of(demo, clip)
    names = _cameras_from_the_left(demo, path, configuration)
    ratios = configuration.aspect_ratios(names)
    height, width = videos.size_of(path, demo.steps, may_lack_last=True)
    if ratios and abs(width / height / sum(ratios) - 1) > _MAX_ASPECT_ERROR:
        raise InvalidEpisode(
            f"{path}: at {width} × {height} it cannot hold the cameras {', '.join(names)} "
            f"side by side. Restore the {ENV_CONFIG} of this run."
        )
    shares = ratios or [1.0] * len(names)
    edges = [round(sum(shares[:count]) / sum(shares) * width) for count in range(len(names) + 1)]
    return [_strip(name, path, height, slice(edges[at], edges[at + 1])) for at, name in enumerate(names)]


def _cameras_from_the_left(demo: Demo, path: Path, configuration: Configuration) -> list[str]:
    """Only the order of the configuration's keys tells it, so a file that has lost that order is not believed."""
    observed = configuration.cameras("image_obs")
    names = [name for name in observed if name.endswith(_FILMED)] or observed
    if others := [f"`{name}`" for name in observed if name not in names]:
        demo.warnings.append(f"RoboLab's video does not show {', '.join(others)}, so there are no such pictures.")
    if stated := list(demo.options.camera_order or ()):
        if len(set(stated)) < len(stated) or (names and set(stated) != set(names)):
            raise UnsuitableOptions(f"{path}: `camera_order` must name each camera once: {', '.join(names or stated)}.")
        return stated
    if not names:
        raise InvalidEpisode(
            f"{path}: holds cameras side by side, but no {ENV_CONFIG} beside it names them. Restore that file, name "
            "them in `camera_order` (--camera-order), or set `cameras: []` for this source to do without pictures."
        )
    if len(names) > 1 and configuration.has_sorted_keys:
        raise UnsuitableOptions(
            f"{path.with_name(ENV_CONFIG)}: was saved with sorted keys, so it no longer tells the order of the cameras "
            f"in the videos. Restore it, or look at one and name {', '.join(names)} from the left in `camera_order` "
            "(--camera-order)."
        )
    return names


def _pictures(demo: Demo, name: str, clip: Clip) -> Pictures:
    path = _path_of(demo, clip)
    height, width = videos.size_of(path, demo.steps, may_lack_last=True)
    return _strip(name, path, height, slice(0, width))


def _strip(name: str, path: Path, height: int, columns: slice) -> Pictures:
    camera = Camera(safe_name(name), height, columns.stop - columns.start)
    return Pictures(camera, 1, partial(videos.frames, path, columns), partial(videos.digest_of, path, columns))


def _path_of(demo: Demo, clip: Clip) -> Path:
    return demo.location.path.parent / clip.file_name
