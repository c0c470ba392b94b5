"""Which further features a recipe takes of an episode, and what the dataset calls them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from pathlib import Path

import numpy as np

from sim_assets.datasets.features import CAMERA_PREFIX, INDEX_COLUMNS, TRACING_COLUMNS
from sim_assets.episodes.model import Episode
from sim_assets.episodes.signals import SOLE_ARM, Feature, Series
from sim_assets.exports.extras import Levels
from sim_assets.exports.videos import Video
from sim_assets.media.codecs import MIN_SIDES
from sim_assets.recipes.columns import Column
from sim_assets.recipes.like import Declaration
from sim_assets.recipes.options import FEATURE_GROUPS, FeatureGroup
from sim_assets.recipes.shape import DoesNotFit, Shape
from sim_assets.recipes.signals import find_signal, require_numbers

REWARD = "next.reward"
SUBTASKS = "language_persistent"
_ALWAYS_THERE = {"observation.state", "action", "success", *INDEX_COLUMNS, *TRACING_COLUMNS}
_OF_MANIGUARDS_NAMES = {"state", "actions", "actions_commanded"}


class Kind(Enum):
    """How a feature is stored, and what a lower rate does to it."""

    OBSERVED = auto()
    COMMANDED = auto()
    """A row has the last value of its interval."""
    SUMMED = auto()
    TEXT = auto()
    SUBTASKS = auto()
    DEPTH = auto()
    MASK = auto()


@dataclass(frozen=True)
class Extra:
    series: Series
    kind: Kind
    source: str
    """What the episode calls it."""
    size: tuple[int, int] = (0, 0)
    """Of a picture: height and width."""
    model: Declaration | None = None
    """As the dataset that `like` names declares it."""
    # For what a render has made for the dataset's own rows.
    has_final_rows: bool = False
    made_column: Column | None = None
    made_video: tuple[Path, Levels] | None = None


def choose_extras(episode: Episode, shape: Shape, videos: Mapping[str, Video]) -> dict[str, Extra]:
    """By their names in the dataset. Raises `DoesNotFit` for any that the episode lacks."""
    extras: dict[str, Extra] = {}
    for group in shape.recipe.features:
        found = dict(_group(episode, group, videos))
        if not found:
            offered = [other for other in FEATURE_GROUPS if any(_group(episode, other, videos))]
            remedy = f"In {shape.setting('features')}, it can give: {', '.join(offered) or 'none'}."
            if group in ("depth", "segmentation", "calibration") and shape.recipe.render is None:
                remedy += f" For a MuJoCo episode, {shape.setting('render')} supplies it."
            raise DoesNotFit(f"It has no `{group}`. {remedy}")
        extras |= found
    cameras = {CAMERA_PREFIX + name for name in videos} | set(videos)
    for name, source in shape.recipe.extra.items():
        if name in {*extras, *cameras, *_ALWAYS_THERE, *_OF_MANIGUARDS_NAMES, SUBTASKS, "language_events", "task"}:
            raise DoesNotFit(f"The dataset has a `{name}` already. Choose another name in {shape.setting('extra')}.")
        extras[name] = _recorded(episode, name, [source, name], shape.setting("extra"))
    models = shape.like.features if shape.like else {}
    for name, model in models.items():
        if name not in {*extras, *cameras, *_ALWAYS_THERE}:
            extras[name] = _for_like(episode, name, model, shape, videos)
    extras = {name: _as_modelled(extra, name, models.get(name), shape) for name, extra in extras.items()}
    for name, extra in extras.items():
        if extra.kind == Kind.DEPTH and min(extra.size) < MIN_SIDES["hevc"]:
            raise DoesNotFit(
                f"`{name}` would be {extra.size[1]} × {extra.size[0]} pixels, and depth video needs "
                f"{MIN_SIDES['hevc']} on each side. Choose a larger size with {shape.setting('resize')}."
            )
    return extras


def _group(episode: Episode, group: FeatureGroup, videos: Mapping[str, Video]) -> Iterator[tuple[str, Extra]]:
    features = episode.features
    if group == "rewards" and Feature.REWARD in features:
        yield REWARD, Extra(features[Feature.REWARD], Kind.SUMMED, Feature.REWARD)
    elif group == "subtasks" and Feature.SUBTASK in features:
        yield SUBTASKS, Extra(features[Feature.SUBTASK], Kind.SUBTASKS, Feature.SUBTASK)
    elif group in ("eef_pose", "object_poses"):
        yield from _poses(features, Feature.EEF_POSE if group == "eef_pose" else Feature.OBJECT_POSE)
    elif group in ("depth", "segmentation"):
        kind = Kind.DEPTH if group == "depth" else Kind.MASK
        for name, video in videos.items():
            key = Feature(group).of(video.camera.name)
            if key in features:
                yield f"{CAMERA_PREFIX}{name}_{group}", Extra(features[key], kind, key, video.size)
    elif group == "calibration":
        for name, video in videos.items():
            yield from _calibration(features, name, video)


def _poses(features: Mapping[str, Series], wanted: Feature) -> Iterator[tuple[str, Extra]]:
    """A robot knows its own pose, so that is an observation. Objects' are named so that policies ignore them."""
    for key in sorted(features):
        kind, _, subject = key.partition("/")
        if kind != wanted:
            continue
        name = "observation.eef_pose" if wanted == Feature.EEF_POSE else "object_pose"
        if (wanted, subject) != (Feature.EEF_POSE, SOLE_ARM):
            name += "." + re.sub(r"[^\w.-]", "_", subject)
        yield name, Extra(features[key], Kind.OBSERVED, key)


def _calibration(features: Mapping[str, Series], name: str, video: Video) -> Iterator[tuple[str, Extra]]:
    camera = video.camera
    for kind in (Feature.INTRINSICS, Feature.EXTRINSICS):
        key = kind.of(camera.name)
        if key not in features:
            continue
        series = features[key]
        if kind == Feature.INTRINSICS:
            series = series.converted(partial(np.matmul, resizing_of(video)))
        yield f"camera.{name}.{kind}", Extra(series, Kind.OBSERVED, key)


def resizing_of(video: Video) -> np.ndarray:
    """Multiplied on the left, turns its camera's intrinsics into the video's.

    In OpenCV's convention a pixel's centre is at whole coordinates, so the picture's edge is at -0.5.
    """
    across = video.size[1] / video.camera.width
    down = video.size[0] / video.camera.height
    return np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])


def _recorded(episode: Episode, name: str, sources: list[str], setting: str) -> Extra:
    series = find_signal(episode, sources, setting)
    if series.dtype.kind == "O" and not series.shape:
        return Extra(series, Kind.TEXT, sources[0])
    require_numbers(series, sources[0], setting)
    if name == REWARD:
        return Extra(series, Kind.SUMMED, sources[0])
    return Extra(series, Kind.COMMANDED if name.startswith(("action", "next.")) else Kind.OBSERVED, sources[0])


def _for_like(episode: Episode, name: str, model: Declaration, shape: Shape, videos: Mapping[str, Video]) -> Extra:
    """A feature that the recipe does not name, but without which the two datasets would not merge."""
    known = {key: extra for group in FEATURE_GROUPS for key, extra in _group(episode, group, videos)}
    if model.is_depth and name not in known:
        words = re.split(r"[._]", name)
        cameras = [camera for camera in videos if len(videos) == 1 or set(re.split(r"[._]", camera)) <= set(words)]
        known_as = f"{CAMERA_PREFIX}{max(cameras, key=len, default='')}_depth"
        known |= {name: known[known_as]} if known_as in known else {}
    if name in known:
        return known[name]
    if name in episode.signals and model.dtype not in ("video", "image", "language"):
        return _recorded(episode, name, [name], shape.setting("extra"))
    is_last = np.arange(episode.length) == episode.length - 1
    if name == "next.done":
        return Extra(Series.holding(is_last), Kind.COMMANDED, name)
    if name == "next.success" and episode.outcome.success is not None:
        return Extra(Series.holding(is_last & episode.outcome.success), Kind.COMMANDED, name)
    raise DoesNotFit(
        f"It has nothing for `{name}`, which {shape.like_path} has, so the two would not merge. Name a signal for it "
        f"in {shape.setting('extra')}, or remove that feature there with `lerobot-edit-dataset`."
    )


def _as_modelled(extra: Extra, name: str, model: Declaration | None, shape: Shape) -> Extra:
    if model is None:
        return extra
    if extra.kind in (Kind.DEPTH, Kind.MASK):
        return replace(extra, model=model, size=extra.size if shape.recipe.resize else model.size)
    if extra.kind not in (Kind.TEXT, Kind.SUBTASKS) and list(extra.series.shape or (1,)) != model.shape:
        raise DoesNotFit(
            f"A row of `{extra.source}` has the shape {list(extra.series.shape)}, and `{name}` in {shape.like_path} "
            f"has {model.shape}. Choose another signal in {shape.setting('extra')}."
        )
    return replace(extra, model=model)
