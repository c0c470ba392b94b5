"""The bodies and joints of a demo's MJCF, which name the numbers in `states` and turn them into poses.

MuJoCo itself would need the model's meshes for that, which seldom come with the demos.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from sim_assets.episodes.rotations import matrices_of, quaternions_of_axis_angles, transforms_of_poses

_POSITIONS = {
    "hinge": ("",),
    "slide": ("",),
    "ball": ("_qw", "_qx", "_qy", "_qz"),
    "free": ("_x", "_y", "_z", "_qw", "_qx", "_qy", "_qz"),
}
_VELOCITIES = {
    "hinge": ("_velocity",),
    "slide": ("_velocity",),
    "ball": ("_wx", "_wy", "_wz"),
    "free": ("_vx", "_vy", "_vz", "_wx", "_wy", "_wz"),
}
_JOINTS = ("joint", "freejoint")
# MuJoCo saves a model without these, so poses are not worked out for one that has them.
_UNSAVED = frozenset({"euler", "axisangle", "xyaxes", "zaxis", "fromto", "ref", "target", "mocap", "sensorsize"})
_PLACING = _UNSAVED | {"type", "pos", "quat", "axis", "fovy", "mode"}
_MAX_DEPTH = 100


class _Unplaceable(Exception):
    """The model places something in a way that is not followed here."""


@dataclass(frozen=True)
class Joint:
    name: str
    kind: str
    body: str
    start: int
    """Its first column in `states`, which start with the time."""


class Skeleton:
    """Made by `skeleton_of`."""

    def __init__(self, root: Element) -> None:
        self._root = root
        self._parents: dict[Element, Element] = {}
        self._joints: dict[Element, Joint] = {}
        start = 1
        for body, element in self._members():
            if element.tag in _JOINTS:
                kind = "free" if element.tag == "freejoint" else element.get("type", "hinge")
                self._joints[element] = Joint(element.get("name", ""), kind, body.get("name", ""), start)
                start += len(_POSITIONS.get(kind, ()))
        self.joints = list(self._joints.values())

    def _members(self) -> Iterator[tuple[Element, Element]]:
        """In MuJoCo's order, which has all of a body's own before those of its children."""
        pending = self._root.findall("worldbody")[::-1]
        while pending:
            body = pending.pop()
            for element in body:
                self._parents[element] = body
                yield body, element
            pending += body.findall("body")[::-1]

    def state_names(self) -> list[str]:
        """Of the positions, then the velocities."""
        return [
            (joint.name or f"joint_{index}") + ending
            for endings in (_POSITIONS, _VELOCITIES)
            for index, joint in enumerate(self.joints)
            for ending in endings.get(joint.kind, ())
        ]

    def named(self, tag: str) -> dict[str, Element]:
        """The bodies, sites or cameras."""
        return {element.get("name", ""): element for element in self._parents if element.tag == tag}

    def can_place(self, element: Element) -> bool:
        try:
            self.transforms(element, np.empty((0, 1 + len(self.state_names()))))
        except _Unplaceable:
            return False
        tags = {"joint", element.tag}
        defaults = (default for group in self._root.iter("default") for default in group if default.tag in tags)
        return all(_PLACING.isdisjoint(default.attrib) for default in defaults)

    def transforms(self, element: Element, states: np.ndarray, depth: int = 0) -> np.ndarray:
        """From the frame of an element that it `can_place` to the world's, in each of `states`."""
        if element.tag == "worldbody":
            return np.tile(np.eye(4), (len(states), 1, 1))
        if depth > _MAX_DEPTH or not _UNSAVED.isdisjoint(element.attrib) or element.get("mode", "fixed") != "fixed":
            raise _Unplaceable
        pose = np.concatenate([_vector(element, "pos", (0, 0, 0)), _direction(element, "quat", (1, 0, 0, 0))])
        placed = self.transforms(self._parents[element], states, depth + 1) @ transforms_of_poses(w_last(pose[None]))
        for child in element:
            if child in self._joints:
                placed = _moved(placed, child, self._joints[child], states)
        return placed

    def focal_length(self, camera: Element, height: int) -> float | None:
        """In pixels; None for a camera that no angle of view describes."""
        try:
            (degrees,) = _vector(camera, "fovy", (45,))
        except _Unplaceable:
            return None
        is_orthographic = camera.get("orthographic") == "true" or camera.get("projection") == "orthographic"
        return height / 2 / np.tan(np.radians(degrees) / 2) if 0 < degrees < 180 and not is_orthographic else None


def skeleton_of(model: str | bytes, state_width: int) -> Skeleton | None:
    """None unless the model's joints account for the width of `states`."""
    try:
        skeleton = Skeleton(ElementTree.fromstring(model.lstrip()))
    except (ElementTree.ParseError, LookupError, ValueError):  # whoever renders it is told why
        return None
    is_known = all(joint.kind in _POSITIONS for joint in skeleton.joints)
    return skeleton if is_known and 1 + len(skeleton.state_names()) == state_width else None


def w_last(poses: np.ndarray) -> np.ndarray:
    """MuJoCo's quaternions start with w."""
    return poses[:, [0, 1, 2, 4, 5, 6, 3]]


def _moved(placed: np.ndarray, element: Element, joint: Joint, states: np.ndarray) -> np.ndarray:
    values = states[:, joint.start : joint.start + len(_POSITIONS[joint.kind])]
    if joint.kind == "free":
        return transforms_of_poses(w_last(values))
    if joint.kind == "ball" or not _UNSAVED.isdisjoint(element.attrib):
        raise _Unplaceable
    along_axis = values * _direction(element, "axis", (0, 0, 1))
    motion = np.tile(np.eye(4), (len(states), 1, 1))
    if joint.kind == "slide":
        motion[:, :3, 3] = along_axis
    else:
        anchor = _vector(element, "pos", (0, 0, 0))
        motion[:, :3, :3] = matrices_of(quaternions_of_axis_angles(along_axis))
        motion[:, :3, 3] = anchor - motion[:, :3, :3] @ anchor
    return placed @ motion


def _vector(element: Element, key: str, default: tuple[float, ...]) -> np.ndarray:
    try:
        vector = np.array(element.attrib[key].split() if key in element.attrib else default, np.float64)
    except ValueError:
        raise _Unplaceable from None
    if len(vector) != len(default) or not np.isfinite(vector).all():
        raise _Unplaceable
    return vector


def _direction(element: Element, key: str, default: tuple[float, ...]) -> np.ndarray:
    vector = _vector(element, key, default)
    if not vector.any():
        raise _Unplaceable
    return vector / np.linalg.norm(vector)
