"""Finding the pictures that are stored inside a demo."""

import math
import re
from collections import Counter
from posixpath import basename

import h5py
import numpy as np

from sim_assets.common.names import safe_name
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.demos.alignment import Demo, Pictures
from sim_assets.episodes.hdf5_pictures import (
    NoColour,
    PictureStack,
    grey_camera_warning,
    is_image_stack,
    is_picture_shape,
    picture_stack,
)
from sim_assets.episodes.model import Camera

# These hold the simulator's state, or the pictures of `obs` at another moment.
_NEIGHBOURS = re.compile(r"(?:next|prev|previous)_.*|.*_next")
_NO_CAMERAS = re.compile(rf"states|initial_state|bbox|actions|goal_.*|{_NEIGHBOURS.pattern}")
_OBSERVATIONS = re.compile(r"(?:.*_)?obs(?:ervations?)?")
_CAMERA_NAME = re.compile(r"(?:^|[_/])(?:rgb|images?|img|cam|camera|jpe?g|png)(?:[_/]|$)")
_SHORTEST_JPEG = 128


def is_observation(group: str) -> bool:
    """Whether that member of a demo holds what the policy saw when it chose each action."""
    return bool(_OBSERVATIONS.fullmatch(group)) and not _NO_CAMERAS.fullmatch(group)


def find_images(demo: Demo, *, after: bool = False, upside_down: bool = False, spare: int = 0) -> list[Pictures]:
    """The colour pictures anywhere in the demo. Each may have up to `spare` frames more than there are actions.

    `after` says that frame t is taken after action t. Other images, such as depth, are left out with a warning.
    """
    groups = [name for name in demo.members if not _NO_CAMERAS.fullmatch(name)]
    stacks: dict[str, PictureStack] = {}
    for group in sorted(groups, key=lambda name: name != "obs"):
        stacks |= _stacks_under(demo, group, upside_down, spare)
    _name_pictures_of_other_moments(demo, has_cameras=bool(stacks))
    return [
        Pictures(Camera(name, stack.height, stack.width), 1 if after else 0, stack.frames, stack.digest, path)
        for name, (path, stack) in zip(_camera_names(stacks), stacks.items(), strict=True)
    ]


def _stacks_under(demo: Demo, group: str, upside_down: bool, spare: int) -> dict[str, PictureStack]:
    """By their paths in the demo."""
    if group != "obs" and hdf5.is_link(demo.group, group):
        return {}
    is_observed = is_observation(group)
    stacks = {}
    for name, node in demo.datasets(group).items():
        path = f"{demo.root}/{name}"
        if not is_image_stack(node):
            if _holds_pictures_otherwise(name, node):
                demo.warnings.append(f"`{name}` is left out of the cameras: it is no array of one picture per step.")
            continue
        try:
            stack = picture_stack(demo.location.path, path, node, upside_down=upside_down)
        except NoColour as reason:
            demo.warnings.append(f"`{name}` is left out of the cameras: {reason}.")
            continue
        if 0 <= len(node) - demo.steps <= spare:
            stacks[name] = stack
            if stack.is_grey and demo.options.cameras is None:
                demo.warnings.append(grey_camera_warning(name))
            if not is_observed:
                demo.warnings.append(
                    f"`{name}` is taken as a camera that is in step with `obs`. To leave it out, set `cameras`."
                )
        else:
            if is_observed and _may_be_chosen(demo, name):
                demo.refuse_surplus_row(name, "set `cameras` without it")
                raise hdf5.Breach(f"`{path}` has {len(node)} frames for {demo.steps} actions")
            demo.warnings.append(f"`{name}` is left out of the cameras: it does not have a frame for each action.")
    return stacks


def _may_be_chosen(demo: Demo, name: str) -> bool:
    chosen = demo.options.cameras
    return chosen is None or any(
        camera.rpartition(".")[2] == safe_name(basename(name)).rpartition(".")[2] for camera in chosen
    )


def _name_pictures_of_other_moments(demo: Demo, *, has_cameras: bool) -> None:
    """Those among the states or of a goal. The next or previous observations' only repeat the cameras, if any."""
    for group in filter(_NO_CAMERAS.fullmatch, demo.members):
        if (has_cameras and _NEIGHBOURS.fullmatch(group)) or hdf5.is_link(demo.group, group):
            continue
        for name, node in demo.datasets(group).items():
            if node.ndim == 4 and is_image_stack(node) and len(node) >= demo.steps > 1:
                demo.warnings.append(
                    f"`{name}` is left out of the cameras: `{group}` is not what was seen before each action. "
                    "A recipe's `extra` takes it."
                )


def _holds_pictures_otherwise(name: str, node: h5py.Dataset) -> bool:
    """Several to a row, as with an observation's history; or encoded or flattened."""
    if node.ndim > 4:
        return is_picture_shape(node.shape[1:])
    if not node.ndim or not _CAMERA_NAME.search(name):
        return False
    row_bytes = math.prod(node.shape[1:]) * node.dtype.itemsize
    if node.dtype.kind in "SV" or node.dtype == np.uint8:
        return row_bytes >= _SHORTEST_JPEG
    return h5py.check_vlen_dtype(node.dtype) == np.uint8


def _camera_names(stacks: dict[str, PictureStack]) -> list[str]:
    """Each dataset's own name or, where several share one, its path. Plain pictures in `obs` choose first."""
    foremost = {path for path, stack in stacks.items() if path.startswith("obs/") and stack.is_plain}
    foremost_uses = Counter(map(basename, foremost))
    uses = Counter(map(basename, stacks))
    names: dict[str, str] = {}
    for path in sorted(stacks, key=lambda path: path not in foremost):
        if (foremost_uses if path in foremost else uses)[basename(path)] == 1:
            names[path] = basename(path)
        else:
            short = path.removeprefix("obs/").replace("/", ".")
            names[path] = path.replace("/", ".") if short in names.values() else short
    return [safe_name(names[path]) for path in stacks]
