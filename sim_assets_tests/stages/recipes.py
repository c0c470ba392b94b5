"""What the tests of recipes and edits share."""

from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sim_assets.api import Observation, Recorder, validate
from sim_assets.episodes.formats.source.manifest import SCRIPTED_POLICY
from sim_assets_tests import readback
from sim_assets_tests.factories import picture, read_code, video_frames, write_demos


def episodes(root):
    """Of a v3.0 dataset in either layout: each episode's columns, `prompts` by row, and `frames` by camera."""
    errors = [finding.message for finding in validate(root).findings if finding.severity == "error"]
    assert not errors, errors
    info = readback.info(root)
    table = pa.concat_tables(pq.read_table(path) for path in sorted(root.glob("data/*/*")))
    tasks = pq.read_table(root / "meta/tasks.parquet")["task"].to_pylist()
    colour = [
        key for key, feature in info["features"].items() if feature["dtype"] == "video" and feature["shape"][2] == 3
    ]
    found = []
    for entry in pq.read_table(root / "meta/episodes").to_pylist():
        rows = table.slice(entry["dataset_from_index"], entry["length"])
        episode = {name: np.array(values) for name, values in rows.to_pydict().items()}
        episode["prompts"] = [tasks[index] for index in episode["task_index"]]
        episode["frames"] = {}
        for key in colour:
            place = {name: entry[f"videos/{key}/{name}"] for name in ("chunk_index", "file_index")}
            first = round(entry[f"videos/{key}/from_timestamp"] * info["fps"])
            frames = video_frames(root / info["video_path"].format(video_key=key, **place))
            episode["frames"][key.removeprefix("observation.images.")] = frames[first : first + entry["length"]]
        found.append(episode)
    return found


def shown(episode, camera):
    """The mark, step and camera number in each frame."""
    return [read_code(frame)[:3] for frame in episode["frames"][camera]]


def record_motion(root, mark, states, actions, family="jars", fps=20):
    """An episode with those rows, whose pictures show `mark`."""
    manifest = {
        "configuration": {"policy": SCRIPTED_POLICY, "state_mode": "joint", "action_space": "joint"},
        "scene": {"prompt": "Lift the cube."},
    }
    folder = Path(root, family, "task_0000", f"attempt_{mark:06d}_g0")
    states = np.array([*states, states[-1]], np.float32)

    def observation(step):
        return Observation(step / fps, step, {"front": picture(mark, step, 0)}, robot={"policy_state": states[step]})

    with Recorder(folder, resolution=(64, 64), action_hz=fps, cameras=["front"], manifest=manifest) as recorder:
        recorder.observe(observation(0))
        for step, action in enumerate(actions):
            recorder.command(np.array(action, np.float32))
            recorder.observe(observation(step + 1))
        recorder.finish({"success": True})
    return folder


def depth_at(mark, step):
    """48 × 64, in metres. It has sky, a pixel with no reading and one too far for the codes."""
    depth = (0.3 + mark / 10 + step / 20 + np.linspace(0, 1, 64) + np.zeros((48, 1))).astype(np.float32)
    depth[:8] = np.inf
    depth[47, :2] = 0.001, 80
    return depth


def ids_at(mark, step):
    return (mark + 70_000 * step + 300 * (np.arange(64) // 8) + np.zeros((48, 1), int)).astype(np.int32)


INTRINSICS = np.array([[50, 0, 31.5], [0, 50, 23.5], [0, 0, 1]], np.float32)
"""OpenCV's. Isaac Lab's `Camera._update_intrinsic_matrices` records half the size as the middle."""
ALL_FEATURES = ["depth", "segmentation", "calibration", "eef_pose", "object_poses", "rewards", "subtasks"]


def write_rich_demos(path, lengths):
    """Isaac Lab demos with every kind of feature, laid out as in `isaac_recordings.everything`."""
    write_demos(path, {mark: (steps, True) for mark, steps in lengths.items()}, camera=True)
    with h5py.File(path, "r+") as file:
        for mark, steps in lengths.items():
            demo = file[f"data/demo_{mark}"]
            rows = np.arange(steps)
            demo["obs/images/table_cam_depth"] = [depth_at(mark, step)[..., None] for step in rows]
            demo["obs/images/table_cam_segmentation"] = [ids_at(mark, step)[..., None] for step in rows]
            demo["obs/table_cam_intrinsics"] = np.float32([[[50, 0, 32], [0, 50, 24], [0, 0, 1]]] * steps)
            demo["obs/eef_pos"] = np.float32([[step, mark, 0] for step in rows])
            demo["obs/eef_quat"] = np.float32([[1, 0, 0, 0]] * steps)
            demo["obs/force"] = np.float32([[mark, step] for step in rows])
            demo["obs/note"] = np.array([f"größe {step}" for step in rows], h5py.string_dtype())
            demo["obs/datagen_info/subtask_term_signals/grasp"] = rows >= 4
            demo["rewards"] = np.float32(rows + 1)
            demo["contacts"] = np.int32(rows[:, None] + [0, 1])
            cube = np.float32([[moment, mark, 1, 1, 0, 0, 0] for moment in range(steps + 1)])
            demo["initial_state/rigid_object/cube/root_pose"] = cube[:1]
            demo["states/rigid_object/cube/root_pose"] = cube[1:]
    return path
