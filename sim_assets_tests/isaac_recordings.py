"""Made-up Isaac Lab demos with every kind of dataset, each taken when its writer takes it.

The writers: Isaac Lab's `envs/mdp/recorders/recorders.py` and Mimic's `annotate_demos.py`; Arena's
`utils/isaaclab_utils/recorders.py` and `utils/cameras.py`; RoboLab 0.2.1's `core/events/basic_recorders.py`.
Each function of the world gives T + 1 rows, of which row n holds after n actions.
"""

import json
from pathlib import Path

import h5py
import numpy as np

from sim_assets_tests.factories import picture

T = 10
MOMENTS = np.arange(T + 1)
BEFORE = slice(0, T)
AFTER = slice(1, T + 1)


def joints(seed=0, width=6):
    return np.sin(MOMENTS[:, None] / 3 + 0.9 * np.arange(width) + seed).astype(np.float32)


def poses(seed):
    """Position and x y z w: a turn about z."""
    half = 0.1 * MOMENTS + 0.2 * seed
    return np.column_stack([joints(seed, 3), 0 * half, 0 * half, np.sin(half), np.cos(half)]).astype(np.float32)


def w_first(values):
    return np.hstack([values[:, :-4], values[:, -1:], values[:, -4:-1]])


def transforms(seed):
    angles = 0.2 * MOMENTS + 0.4 * seed
    matrices = np.tile(np.eye(4, dtype=np.float32), (T + 1, 1, 1))
    matrices[:, 0, 0] = matrices[:, 1, 1] = np.cos(angles)
    matrices[:, 1, 0] = np.sin(angles)
    matrices[:, 0, 1] = -np.sin(angles)
    matrices[:, :3, 3] = joints(seed, 3)
    return matrices


def frames(camera=0):
    return np.array([picture(1, moment, camera, size=(16, 24)) for moment in MOMENTS])


def scene_state(name, values):
    return {f"initial_state/{name}": values[:1], f"states/{name}": values[AFTER]}


def write_demo(path, datasets=None, *, version=0, success=True):
    """`datasets` are added to the actions and the robot's joints, or replace them. None leaves one out."""
    usual = {"actions": joints(7, 4)[BEFORE], **scene_state("articulation/robot/joint_position", joints())}
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        if version:
            file.attrs["format_version"] = version
        demo = file.create_group("data/demo_0")
        timing = {"dt": 0.01, "decimation": 5}
        file["data"].attrs["env_args"] = json.dumps({"env_name": "Stack-v0", "type": 2, "sim_args": timing})
        for name, values in (usual | (datasets or {})).items():
            if values is not None:
                demo[name] = values
        demo.attrs["num_samples"] = T if "actions" in demo else 0
        if success is not None:
            demo.attrs["success"] = success
    return Path(path)


def everything():
    """As Isaac Lab 2 stores it."""
    depth = np.ones((T + 1, 16, 24, 1), np.float32) * (1 + MOMENTS[:, None, None, None])
    depth[:, 0, 0] = 0
    colours = np.zeros((T + 1, 16, 24, 4), np.uint8)
    colours[:, :8] = (1, 2, 3, 255)
    return {
        **scene_state("rigid_object/cube/root_pose", w_first(poses(1))),
        "processed_actions": 2 * joints(7, 4)[BEFORE],
        "rewards": MOMENTS[AFTER] / 10,
        "contact_force": joints(5)[AFTER],
        "obs/joint_pos": joints()[BEFORE] - 0.5,
        "obs/note": np.array([f"größe {moment}" for moment in MOMENTS[BEFORE]], h5py.string_dtype()),
        "obs/datagen_info/eef_pose/franka": transforms(2)[BEFORE],
        "obs/datagen_info/object_pose/tray": transforms(3)[BEFORE],
        "obs/datagen_info/subtask_term_signals/stack": MOMENTS[BEFORE] >= 7,
        "obs/datagen_info/subtask_term_signals/take": (MOMENTS[BEFORE] >= 3) & (MOMENTS[BEFORE] < 7),
        "camera_obs/head_cam_rgb": frames()[BEFORE],
        "camera_obs/head_cam_distance_to_image_plane": depth[BEFORE],
        "camera_obs/head_cam_semantic_segmentation": colours[BEFORE],
        "episode_id/env_id": [0],
    }


def write_robolab_terms(folder, steps=5):
    """Adds RoboLab's own terms to `demo_0` of what `write_robolab` wrote. `wrist` is on the hand; `front` is fixed."""
    with h5py.File(folder / "run_0.hdf5", "r+") as file:
        demo = file["data/demo_0"]
        demo["ee_pose/position"] = poses(2)[1 : steps + 1, :3]
        demo["ee_pose/orientation"] = w_first(poses(2)[1 : steps + 1, 3:])
        demo["subtask/completed"] = np.array([0, 1, 1, 1, 2][:steps], np.uint8)
        for camera in ("front", "wrist"):
            demo[f"initial_state/cameras/{camera}/position"] = poses(3)[:1, :3]
            demo[f"initial_state/cameras/{camera}/orientation"] = w_first(poses(3)[:1, 3:])
    config = json.loads((folder / "env_cfg.json").read_text())
    lens = {"projection_type": "pinhole", "focal_length": 2.5, "horizontal_aperture": 5}
    mount = {"pos": [0, 0.1, 0], "rot": [1, 0, 0, 0], "convention": "opengl"}
    config["scene"]["front"] |= {"prim_path": "/World/envs/env_.*/front", "spawn": lens}
    config["scene"]["wrist"] |= {"prim_path": "/World/envs/env_.*/robot/base_link/wrist", "offset": mount}
    config["scene"]["robot"] = {"spawn": {"usd_path": "/assets/robots/franka.usd"}}
    config["recorders"] = {"record_ee_pose": {"ee_body_name": "base_link"}}
    config["subtasks"] = [{"name": "pick"}, {"name": "place"}]
    (folder / "env_cfg.json").write_text(json.dumps(config))
    return folder
