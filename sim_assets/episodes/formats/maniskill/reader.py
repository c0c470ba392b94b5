"""ManiSkill's recordings: groups `traj_<n>` of T actions and T + 1 observations, with a JSON file beside them."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py

from sim_assets.common.errors import InvalidEpisode, RejectedEpisode
from sim_assets.common.names import safe_name
from sim_assets.episodes.formats.maniskill.description import Description, describe, description_path
from sim_assets.episodes.formats.maniskill.robots import ARTICULATIONS, action_of, find_robots, state_of
from sim_assets.episodes.formats.stated_outcomes import outcome_in_name
from sim_assets.episodes.formats.trajectories import features
from sim_assets.episodes.formats.trajectories.files import TrajectoryFormat
from sim_assets.episodes.formats.trajectories.outline import Outline
from sim_assets.episodes.formats.trajectories.reading import Trajectory
from sim_assets.episodes.hdf5 import require
from sim_assets.episodes.model import Episode, Location, ReadOptions, choose_rate
from sim_assets.episodes.signals import SOLE_ARM, Feature, Series

_RATE = 20
_OTHER_RATES = {
    "MS-Hopper": 25,
    "MS-Ant": 40,
    "MS-Humanoid": 40,
    "PutCarrotOnPlateInScene": 5,
    "PutEggplantInBasketScene": 5,
    "PutSpoonOnTableClothInScene": 5,
    "StackGreenCubeOnYellowCubeBakedTexInScene": 5,
}
"""By the start of the id: the environments of ManiSkill 3.0.1 that set their own."""
_USUAL_NAME = "trajectory"
_SOURCE_FOLDERS = ("motionplanning", "rl", "teleop")
_CAMERA = re.compile(r"obs/(?:sensor_data|image)/([^/]+)/(rgb|Color|depth|segmentation|PositionSegmentation)")
_CALIBRATION = re.compile(r"(obs/(?:sensor|camera)_param/([^/]+))/intrinsic_cv")
_HAND = re.compile(r"obs/extra/(?:tcp_pose|(.+?)(?:_arm)?_tcp(?:_pose)?)")
_OBJECT = re.compile(r"env_states/(?:actors|articulations)/(.+)")
_CONTROL_MODE = re.compile(r"pd_[a-z_]+")


class ManiSkillFormat(TrajectoryFormat):
    name = "maniskill"

    def recognises(self, outline: Outline) -> bool:
        return bool(outline.trajectories)

    def is_named_like_own(self, path: Path) -> bool:
        return path.suffix == ".h5" and path.name.startswith(f"{_USUAL_NAME}.")

    def locations(self, path: Path, outline: Outline) -> list[Location]:
        family = _family_of(path)
        task = safe_name(describe(path).environment or family)
        return [Location(self.name, path, family, task, name) for name in outline.trajectories]

    def locate_damaged(self, path: Path) -> Location:
        return Location(self.name, path, _family_of(path), _family_of(path))

    def files(self, location: Location) -> Sequence[Path]:
        return [location.path, description_path(location.path)]

    def read_file(self, file: h5py.File, location: Location, options: ReadOptions) -> Episode:
        trajectory = Trajectory(file, location, options, str(location.group), w_first=_is_pose)
        description = describe(location.path)
        own_actions = _count_actions(trajectory)
        entry = _entry(trajectory, description)
        robots = find_robots(trajectory, _texts(description.arguments.get("robot_uids")))
        _require_last_observation(trajectory)
        modes = _control_modes(trajectory, description, entry)
        _take_cameras(trajectory)
        names = {robot.name for robot in robots}
        return trajectory.episode(
            fps=_rate(trajectory, description),
            state=trajectory.chosen_state() or state_of(trajectory, robots),
            action=trajectory.chosen_action() or action_of(trajectory, own_actions, modes, robots),
            own_actions=own_actions,
            instruction=None,
            success=_success(trajectory, entry),
            why_unknown="neither the trajectory nor the JSON beside it has `success`",
            features=lambda signals: _features(signals, names),
            metadata={**entry, "env_info": description.env_info, "source_type": description.source_type},
            provenance={
                "simulator": "maniskill",
                "robot": "+".join(robot.model for robot in robots if robot.model) or None,
                "runtime": description.env_info,
            },
            choices={},
        )


def _family_of(path: Path) -> str:
    """The file's name, in which `trajectory` gives way to the folder's, as in `PickCube-v1_teleop.rgbd`."""
    start, dot, rest = path.stem.partition(".")
    if start != _USUAL_NAME:
        return safe_name(path.stem)
    folder = path.parent
    start = f"{folder.parent.name}_{folder.name}" if folder.name in _SOURCE_FOLDERS else folder.name
    return safe_name(start + dot + rest)


def _is_pose(name: str) -> bool:
    return name.startswith("obs/extra/") and name.endswith(("_pose", "_tcp"))


def _texts(value: Any) -> list[str]:
    """A JSON value that is one text, or one for each robot."""
    if isinstance(value, dict):
        value = list(value.values())
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]


def _count_actions(trajectory: Trajectory) -> list[str]:
    """Returns their datasets. A dictionary has several."""
    datasets = trajectory.under("actions")
    if not trajectory.nodes:
        raise RejectedEpisode("Empty: it holds no actions.")
    require(datasets, f"`{trajectory.path_of('actions')}` is missing")
    trajectory.count_steps(datasets[0], spare=1)
    for name in datasets:
        rows = len(trajectory.whole(name))
        require(
            rows == trajectory.steps, f"`{trajectory.path_of(name)}` has {rows} rows for {trajectory.steps} actions"
        )
    return datasets


def _require_last_observation(trajectory: Trajectory) -> None:
    """With only T of them, nothing says whether the first is missing or the last."""
    for name in trajectory.under("obs"):
        if name == "obs" or name.endswith(("/qpos", "/rgb", "/Color", "/depth", "/segmentation")):
            shape = trajectory.nodes[name].shape or (0,)
            require(
                shape[0] == trajectory.steps + 1,
                f"`{trajectory.path_of(name)}` has {shape[0]} rows for {trajectory.steps} actions, where ManiSkill "
                f"writes {trajectory.steps + 1}",
            )


def _entry(trajectory: Trajectory, description: Description) -> dict[str, Any]:
    """What the JSON says of this trajectory."""
    beside = description_path(trajectory.location.path).name
    entry = description.episodes.get(trajectory.root)
    if entry is None:
        fault = "lacks some of the trajectories" if description.exists else "is missing"
        trajectory.warnings.append(
            f"{beside} {fault}, so only what the HDF5 file holds is known of them. Put the recorder's JSON beside it."
        )
        return {}
    declared = entry.get("elapsed_steps")
    if declared not in (None, trajectory.steps):
        raise _of_another_recording(trajectory, f"has {trajectory.steps} actions", f"{declared!s:.20} steps")
    return entry


def _of_another_recording(trajectory: Trajectory, fact: str, claim: str) -> InvalidEpisode:
    location = trajectory.location
    return InvalidEpisode(
        f"{location}: {fact}, but {description_path(location.path).name} says {claim}, so the two files are not of "
        "one recording. Restore the JSON that was written with it."
    )


def _success(trajectory: Trajectory, entry: Mapping[str, Any]) -> bool | None:
    """That of the last step, as in ManiSkill itself."""
    stated = entry.get("success")
    if stated is None and isinstance(entry.get("info"), dict):  # ManiSkill 2
        stated = entry["info"].get("success")
    stated = bool(stated) if stated in (True, False) else None
    if "success" in trajectory.nodes:
        last = bool(trajectory.whole("success")[-1].all())
        if stated not in (None, last):
            raise _of_another_recording(trajectory, f"ends in {'success' if last else 'failure'}", "otherwise")
        return last
    if entry.get("fail") is True or ("fail" in trajectory.nodes and trajectory.whole("fail")[-1].any()):
        return False
    return outcome_in_name(trajectory.location.path) if stated is None else stated


def _control_modes(trajectory: Trajectory, description: Description, entry: Mapping[str, Any]) -> list[str]:
    """One for each robot. A replayed file also has it in its name."""
    in_name = [part for part in trajectory.location.path.name.split(".") if _CONTROL_MODE.fullmatch(part)]
    return _texts(entry.get("control_mode")) or _texts(description.arguments.get("control_mode")) or in_name[-1:]


def _take_cameras(trajectory: Trajectory) -> None:
    matches = filter(None, map(_CAMERA.fullmatch, trajectory.nodes))
    cameras = {match[1]: match[0] for match in matches if match[2] in ("rgb", "Color")}
    if "obs/rgb" in trajectory.nodes:  # from the wrapper that flattens observations
        cameras["rgb"] = "obs/rgb"
    trajectory.take_cameras(cameras)
    if not cameras and trajectory.options.cameras is None:
        trajectory.warnings.append(
            "It holds no colour pictures. To add them, run ManiSkill's `replay_trajectory` with `--obs-mode rgb "
            "--save-traj`; to do without, set the source's `cameras` to []."
        )


def _rate(trajectory: Trajectory, description: Description) -> int:
    if description.rate is not None:
        return choose_rate(description.rate, trajectory.location.path, trajectory.options, trajectory.warnings)
    for start, rate in _OTHER_RATES.items():
        if description.environment.startswith(start):
            return trajectory.assumed_rate(rate, f"ManiSkill's default for {description.environment}")
    return trajectory.assumed_rate(_RATE, "ManiSkill's default")


def _features(signals: Mapping[str, Series], robots: set[str | None]) -> dict[str, Series | None]:
    found = {str(Feature.REWARD): features.reward(signals.get("rewards"))}
    for name, series in signals.items():
        if match := _CAMERA.fullmatch(name):
            if match[2] == "depth":  # ManiSkill 2 stored metres, as floats
                found[Feature.DEPTH.of(match[1])] = features.depth(series, 1 if series.dtype.kind == "f" else 1000)
            elif match[2] == "segmentation":
                found[Feature.SEGMENTATION.of(match[1])] = features.segmentation(series)
            elif match[2] == "PositionSegmentation" and series.shape[2:] == (4,) and series.dtype.kind == "i":
                # The shader's own texture: x, y and z in millimetres along OpenGL's axes, and then the id.
                found[Feature.DEPTH.of(match[1])] = features.depth(series.converted(lambda block: -block[..., 2]), 1000)
                found[Feature.SEGMENTATION.of(match[1])] = series.converted(lambda block: block[..., 3])
        elif match := _CALIBRATION.fullmatch(name):
            found |= features.sapien_calibration(signals, match[1], match[2])
        elif match := _HAND.fullmatch(name):
            found[Feature.EEF_POSE.of(match[1] or SOLE_ARM)] = features.world_pose(series)
        elif (match := _OBJECT.fullmatch(name)) and not (name.startswith(ARTICULATIONS) and match[1] in robots):
            found[Feature.OBJECT_POSE.of(match[1])] = features.world_pose(series)
    return found
