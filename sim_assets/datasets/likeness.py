"""Declaring features just as another dataset does, since LeRobot merges two only if the declarations are equal."""

from collections.abc import Mapping
from typing import Any

from sim_assets.exports.extras import Declared

# The keys of a video's `info` that LeRobot's `features_equal_for_merge` passes over.
_OF_THE_ENCODER = {f"video.{key}" for key in ("g", "crf", "preset", "fast_decode", "extra_options", "video_backend")}
_OF_THE_STREAM = ("video.height", "video.width", "video.codec", "video.pix_fmt", "video.fps")


def declared_like(ours: Declared, like: Declared) -> dict[str, Any]:
    """Our features, each in the words of `like` wherever those are true of it."""
    return {name: _in_its_words(feature, like.get(name)) for name, feature in ours.items()}


def _in_its_words(ours: Mapping[str, Any], theirs: Mapping[str, Any] | None) -> Mapping[str, Any]:
    if theirs is None or ours["dtype"] != theirs["dtype"]:
        return ours
    if ours["dtype"] != "video":
        return theirs if list(ours["shape"]) == theirs["shape"] else ours
    their_info = {**(theirs.get("video_info") or {}), **(theirs.get("info") or {})}
    is_same_stream = all(their_info.get(key, ours["info"][key]) == ours["info"][key] for key in _OF_THE_STREAM)
    if not is_same_stream or sorted(ours["shape"]) != sorted(theirs["shape"]):
        return ours
    info = _without_encoder(theirs.get("info") or {})
    return {**theirs, "info": info | {key: value for key, value in ours["info"].items() if key in _OF_THE_ENCODER}}


def _without_encoder(info: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in info.items() if key not in _OF_THE_ENCODER}


def obstacles(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[str]:
    """What keeps LeRobot from merging two datasets with those `meta/info.json`, in words."""
    found = [f"`{key}` is {ours[key]}, not {theirs[key]}" for key in ("fps", "robot_type") if ours[key] != theirs[key]]
    for name in dict.fromkeys([*ours["features"], *theirs["features"]]):
        if name not in ours["features"] or name not in theirs["features"]:
            found.append(f"only one has `{name}`")
        elif _compared(ours["features"][name]) != _compared(theirs["features"][name]):
            found.append(f"`{name}` is declared otherwise")
    return found


def _compared(feature: Mapping[str, Any]) -> dict[str, Any]:
    return {**feature, "info": _without_encoder(feature.get("info") or {})}
