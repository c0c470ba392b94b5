"""The signals of an Isaac Lab demo whose meaning its recorder terms fix: rewards, poses and Mimic's subtasks."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

import h5py

from sim_assets.episodes.formats.demos.series import reward_among
from sim_assets.episodes.formats.demos.subtasks import subtask_among
from sim_assets.episodes.formats.isaaclab.quaternions import has_w_first, observations_have_w_first
from sim_assets.episodes.formats.isaaclab.state import robots_among
from sim_assets.episodes.rotations import poses_of_transforms
from sim_assets.episodes.signals import POSE_NAMES, SOLE_ARM, Feature, Series, joined

Signals = Mapping[str, Series]

_IN_ENVIRONMENT = "from the environment's origin, with the world's axes"
_IN_OWN_FRAME = "in the frame that the environment chose"
# RoboLab's observation, which has a value for row 0; its recorder term for the same body; and Arena's frames.
_HANDS_IN_ENVIRONMENT = (
    (r"()obs/proprio_obs/ee_pos", "quat"),
    (r"()ee_pose/position", "orientation"),
    (r"states/kinematics/((?!.*finger)[^/]+)/position", "orientation"),
)
_OBSERVED_HAND = r"obs/(?:\w+/)?(?:(\w+)_)?{}_pos"


def features_of_demo(group: h5py.Group, signals: Signals) -> dict[str, Series]:
    """All but those of the cameras."""
    features = reward_among(signals)
    hands = _hand_poses(group, signals)
    for name, pose in hands.items():
        features[Feature.EEF_POSE.of(name if len(hands) > 1 else SOLE_ARM)] = pose
    for name, pose in _object_poses(group, signals).items():
        features[Feature.OBJECT_POSE.of(name)] = pose
    features |= subtask_among(signals, "obs/datagen_info/subtask_term_signals/")
    return features


def _matching(signals: Signals, pattern: str, *shapes: tuple[int, ...]) -> Iterator[tuple[re.Match[str], Series]]:
    for name, series in signals.items():
        match = re.fullmatch(pattern, name)
        if match and series.shape in shapes and series.dtype.kind != "O":
            yield match, series


def _object_poses(group: h5py.Group, signals: Signals) -> dict[str, Series]:
    """Furniture with joints, such as a cabinet, is an object too."""
    roots = list(_matching(signals, r"states/(rigid_object|articulation)/([^/]+)/root_pose", (7,)))
    robots = robots_among(list(dict.fromkeys(name.split("/")[2] for name in signals if _is_of_articulation(name))))
    poses = _mimic_poses(signals, "object_pose")
    wxyz = has_w_first(group.file)
    for match, series in roots:
        if match[1] == "rigid_object" or match[2] not in robots:
            poses[match[2]] = _pose(series, wxyz, _IN_ENVIRONMENT)
    return poses


def _is_of_articulation(name: str) -> bool:
    return name.startswith("states/articulation/")


def _hand_poses(group: h5py.Group, signals: Signals) -> dict[str, Series]:
    """By arm, from the first kind of record that the demo has. Those whose frame is known come first."""
    wxyz = has_w_first(group.file)
    for pattern, rotation in _HANDS_IN_ENVIRONMENT:
        if poses := _pairs(signals, pattern, rotation, wxyz, _IN_ENVIRONMENT):
            return poses
    if poses := _mimic_poses(signals, "eef_pose"):
        return poses
    told = observations_have_w_first(group)
    meaning = _IN_OWN_FRAME
    if told is None:
        meaning += "; the quaternion's order is wrong if the file was converted from Isaac Lab 2"
    for hand in ("eef", "ee"):
        if poses := _pairs(signals, _OBSERVED_HAND.format(hand), "quat", bool(told), meaning):
            return poses
    return {}


def _pairs(signals: Signals, pattern: str, rotation: str, wxyz: bool, meaning: str) -> dict[str, Series]:
    """The positions whose names fit, each with the quaternion whose name ends in `rotation` instead."""
    poses = {}
    for match, position in _matching(signals, pattern, (3,)):
        name = re.sub(r"[a-z]+$", rotation, match[0])
        for _, quaternion in _matching(signals, re.escape(name), (4,)):
            if quaternion.first == position.first:
                poses[match[1] or SOLE_ARM] = _pose(joined(position, quaternion), wxyz, meaning)
    return poses


def _pose(series: Series, wxyz: bool, meaning: str) -> Series:
    if wxyz:
        series = series.converted(lambda poses: poses[:, [0, 1, 2, 4, 5, 6, 3]])
    return replace(series, names=POSE_NAMES, meaning=meaning)


def _mimic_poses(signals: Signals, kind: str) -> dict[str, Series]:
    return {
        match[1]: _pose(series.converted(poses_of_transforms), False, _IN_OWN_FRAME)
        for match, series in _matching(signals, rf"obs/datagen_info/{kind}/([^/]+)", (4, 4))
    }
