"""The signals of a demo whose meaning is known, under the names that all formats share."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from operator import itemgetter
from xml.etree.ElementTree import Element

import h5py
import numpy as np

from sim_assets.episodes.formats.demos.series import reward_among
from sim_assets.episodes.formats.demos.subtasks import subtask_among
from sim_assets.episodes.formats.robosuite.cameras import Views
from sim_assets.episodes.formats.robosuite.skeleton import Skeleton, w_last
from sim_assets.episodes.rotations import poses_of_transforms, quaternions_of_axis_angles, quaternions_of_matrices
from sim_assets.episodes.signals import POSE_NAMES, SOLE_ARM, Feature, Series, joined

_HAND = re.compile(r"obs/(robot\d+(?:_left|_right)?)_eef_pos")
_GRIP_SITE = re.compile(r"gripper(\d+)_(left_|right_)?grip_site")
_OBJECT = re.compile(r"obs/(?!robot\d|ee_|.*_to_)(\w+)_pos")
_OBJECT_POSES = "datagen_info/object_poses/"
_SUBTASK_ENDS = "datagen_info/subtask_term_signals/"


def features_of(
    views: Views, skeleton: Skeleton | None, group: h5py.Group, signals: Mapping[str, Series]
) -> dict[str, Series]:
    """What the demo observed comes first. What it lacks is worked out from `states` and the model."""
    features = reward_among(signals) | subtask_among(signals, _SUBTASK_ENDS) | views.features(group, signals, skeleton)
    numbers = {name: series for name, series in signals.items() if series.dtype.kind != "O"}
    hands = _observed_hands(numbers)
    objects = _observed_objects(numbers)
    if skeleton:
        hands = hands or _hands_in_states(skeleton, signals["states"])
        objects = objects or _objects_in_states(skeleton, signals["states"])
    for name, pose in hands.items():
        features[Feature.EEF_POSE.of(name if len(hands) > 1 else SOLE_ARM)] = _in_the_world(pose)
    for name, pose in objects.items():
        features[Feature.OBJECT_POSE.of(name)] = _in_the_world(pose)
    return features


def _in_the_world(pose: Series) -> Series:
    return replace(pose, names=POSE_NAMES, meaning="in the world's frame")


def _pose(position: Series, rotation: Series | None) -> Series | None:
    """robosuite's quaternions are x y z w already. LIBERO has an axis and angle."""
    if rotation is None or position.shape != (3,) or rotation.shape not in ((3,), (4,)):
        return None
    if rotation.first != position.first:
        return None
    return joined(position, rotation if rotation.shape == (4,) else rotation.converted(quaternions_of_axis_angles))


def _observed_poses(signals: Mapping[str, Series], position_name: re.Pattern[str]) -> dict[str, Series]:
    poses = {}
    for name, position in signals.items():
        found = position_name.fullmatch(name)
        if found and (pose := _pose(position, signals.get(name.removesuffix("pos") + "quat"))):
            poses[found[1]] = pose
    return poses


def _observed_hands(signals: Mapping[str, Series]) -> dict[str, Series]:
    if "obs/ee_pos" in signals and (pose := _pose(signals["obs/ee_pos"], signals.get("obs/ee_ori"))):
        return {SOLE_ARM: pose}
    hands = _observed_poses(signals, _HAND)
    generated = signals.get("datagen_info/eef_pose")
    if not hands and generated and generated.shape == (4, 4):
        return {SOLE_ARM: generated.converted(poses_of_transforms)}
    return hands


def _observed_objects(signals: Mapping[str, Series]) -> dict[str, Series]:
    generated = {
        name.removeprefix(_OBJECT_POSES): series.converted(poses_of_transforms)
        for name, series in signals.items()
        if name.startswith(_OBJECT_POSES) and series.shape == (4, 4)
    }
    return _observed_poses(signals, _OBJECT) | generated


def _hands_in_states(skeleton: Skeleton, states: Series) -> dict[str, Series]:
    """As robosuite observes them: the place between the fingers, and the rotation of the arm's last body."""
    bodies = skeleton.named("body")
    hands = {}
    for name, site in skeleton.named("site").items():
        if found := _GRIP_SITE.fullmatch(name):
            robot, side = found.groups("right_")
            body = bodies.get(f"robot{robot}_{side}hand")
            if body is not None and skeleton.can_place(site) and skeleton.can_place(body):
                arm = f"robot{robot}_{side[:-1]}" if f"robot{robot}_left_hand" in bodies else f"robot{robot}"
                hands[arm] = states.converted(partial(_hand_poses, skeleton, site, body))
    return hands


def _hand_poses(skeleton: Skeleton, site: Element, body: Element, states: np.ndarray) -> np.ndarray:
    rotations = quaternions_of_matrices(skeleton.transforms(body, states)[:, :3, :3])
    return np.hstack([skeleton.transforms(site, states)[:, :3, 3], rotations])


def _objects_in_states(skeleton: Skeleton, states: Series) -> dict[str, Series]:
    objects: dict[str, Series] = {}
    for joint in skeleton.joints:
        if joint.kind == "free":
            columns = itemgetter((slice(None), slice(joint.start, joint.start + 7)))
            name = joint.body.removesuffix("_main").removesuffix("_root") or joint.name or f"object_{len(objects)}"
            objects[name] = states.converted(columns).converted(w_last)
    return objects
