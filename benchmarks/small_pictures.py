"""The benchmarks of exporting many episodes with small pictures: the simulator's clean footage, scaled down."""

import json
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import h5py
import numpy as np

from benchmarks import footage
from benchmarks.measuring import ALL_CORES, RELEASE, TODAY, Code, Cost, Figure, measure
from sim_assets.api import Observation
from sim_assets.episodes.formats.source.manifest import STANDARD_CAMERAS

_EPISODES_PER_CORE = {96: 32, 224: 12}
_EPISODES_ON_TWO_CORES = 200
_DEMO_CAMERAS = (STANDARD_CAMERAS[0], STANDARD_CAMERAS[-1])

Footage = list[dict[str, np.ndarray]]
"""Each episode's frames, by camera."""


def scaled(recordings: Path, side: int) -> Footage:
    def frames(draw: int, camera: str) -> np.ndarray:
        recorded = footage.recorded_frames(footage.attempt_folder(recordings / "clean", draw), camera)
        return np.array([cv2.resize(rgb, (side, side), interpolation=cv2.INTER_AREA) for rgb in recorded])

    return [{camera: frames(draw, camera) for camera in STANDARD_CAMERAS} for draw in range(footage.EPISODES)]


def _states(rows: int) -> np.ndarray:
    return (0.01 * np.sin(np.arange(rows)[:, None] / 20 + np.arange(8))).astype(np.float32)


def write_episodes(episodes: Footage, root: Path, count: int) -> None:
    """Source episodes, with five cameras as JPEG."""
    originals = root.with_name(f".{root.name}")
    for draw, cameras in enumerate(episodes):
        rows, side = cameras[STANDARD_CAMERAS[0]].shape[:2]
        with footage.new_recorder(footage.attempt_folder(originals, draw), side) as recorder:
            for step, state in enumerate(_states(rows)):
                if step:
                    recorder.command(state)
                images = {camera: frames[step] for camera, frames in cameras.items()}
                recorder.observe(Observation(step / 30, step, images, {"policy_state": state}))
            recorder.finish({"success": True})
    footage.repeat(originals, root, count)


def write_demos(episodes: Footage, root: Path, count: int) -> None:
    """One Isaac Lab file, with two cameras as arrays. The demos' numbers differ, and their pictures are shared."""
    root.mkdir(parents=True)
    with h5py.File(root / "demos.hdf5", "w") as file:
        data = file.create_group("data")
        data.attrs["env_args"] = json.dumps({"type": 2, "sim_args": {"dt": 1 / 30, "decimation": 1}})
        for number in range(count):
            cameras = episodes[number % len(episodes)]
            demo = data.create_group(f"demo_{number}")
            demo.attrs["success"] = True
            demo["actions"] = demo["obs/joint_pos"] = number + _states(len(cameras[STANDARD_CAMERAS[0]]))
            for camera in _DEMO_CAMERAS:
                is_new = number < len(episodes)
                demo[f"obs/{camera}"] = (
                    cameras[camera] if is_new else data[f"demo_{number % len(episodes)}/obs/{camera}"]
                )


SOURCES: dict[str, Callable[[Footage, Path, int], None]] = {"source episodes": write_episodes, "demos": write_demos}


def export_all(code: Code, source: Path, output: Path, count: int, cores: int) -> Cost:
    cost = measure(*code.sim_assets, "export", source, output, "--accepted-datagen", cores=cores)
    exported = len(list(output.glob("*/*/traj_*")))
    if exported != count:
        raise SystemExit(f"{code.name} exported {exported} of the {count} episodes in {source}:\n{cost.output[-2000:]}")
    shutil.rmtree(output)
    return cost


def small_cores(recordings: Path, work: Path) -> Iterator[Figure]:
    cores = len(ALL_CORES)
    for side, per_core in _EPISODES_PER_CORE.items():
        episodes = scaled(recordings, side)
        count = per_core * cores
        for kind, write in SOURCES.items():
            source = work / f"{kind} {side}"
            write(episodes, source, count)
            many, one = (export_all(TODAY, source, work / "out", count, used).wall_s for used in (cores, 1))
            yield Figure(
                f"{count} {kind} at {side} × {side}, {cores} cores against one",
                f"{one / many:.1f} times faster ({many:.1f} against {one:.1f} s)",
                "10 times on 16",
                one / many >= 10 if cores >= 16 else None,
            )


def small_speed(recordings: Path, work: Path) -> Iterator[Figure]:
    episodes = scaled(recordings, 96)
    count = _EPISODES_ON_TWO_CORES
    for kind, write in SOURCES.items():
        write(episodes, work / kind, count)
        today, released = (export_all(code, work / kind, work / "out", count, 2).wall_s for code in (TODAY, RELEASE))
        yield Figure(
            f"{count} {kind} at 96 × 96 on two cores, against the release",
            f"{released / today:.2f} times as fast ({today:.1f} against {released:.1f} s)",
            "1.8 times",
            released / today >= 1.8,
        )
