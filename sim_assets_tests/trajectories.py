"""ManiSkill, RoboTwin and ALOHA files, laid out as their writers do. Each picture and number says where it belongs."""

import json

import cv2
import h5py
import numpy as np

from sim_assets_tests.factories import picture

SIZE = (32, 48)
# A camera at (0.3, 0, 0.6) that looks back and down, as in the ManiSkill sample: camera to world with OpenCV's axes.
CAMERA_POSE = np.array([[0, 0.8, -0.6, 0.3], [1, 0, 0, 0], [0, -0.6, -0.8, 0.6], [0, 0, 0, 1]], np.float32)
INTRINSICS = np.array([[24, 0, 24], [0, 24, 16], [0, 0, 1]], np.float32)
W_FIRST = (0.8, 0.6, 0, 0)


def numbers(mark, rows, width):
    """Row t begins with mark + t / 10."""
    return (mark + np.arange(rows)[:, None] / 10 + np.arange(width) / 100).astype(np.float32)


def poses(mark, rows):
    return np.hstack([numbers(mark, rows, 3), np.tile(np.float32(W_FIRST), (rows, 1))])


def pictures(mark, rows, camera=0):
    return np.stack([picture(mark, step, camera, size=SIZE) for step in range(rows)])


def millimetres(rows):
    """Frame t is 1 m + t mm away, but for a first pixel that hits nothing."""
    depth = np.zeros((rows, *SIZE)) + 1000 + np.arange(rows)[:, None, None]
    depth[:, 0, 0] = 0
    return depth


def sapien_camera(rows):
    matrices = {
        "intrinsic_cv": INTRINSICS,
        "extrinsic_cv": np.linalg.inv(CAMERA_POSE)[:3],
        "cam2world_gl": CAMERA_POSE * np.float32([1, -1, -1, 1]),
    }
    return {name: np.tile(matrix, (rows, 1, 1)) for name, matrix in matrices.items()}


def store(group, tree, **options):
    for name, value in tree.items():
        if isinstance(value, dict):
            store(group.create_group(name, **options), value, **options)
        else:
            group.create_dataset(name, data=value, compression="gzip" if np.ndim(value) == 4 else None)


def rewrite(path, name, change):
    """Replaces a dataset by what `change` makes of its values."""
    with h5py.File(path, "r+") as file:
        values = change(file[name][()])
        del file[name]
        file[name] = values


def write_maniskill(path, outcomes, steps=5, obs_mode="rgb+depth+segmentation", robots=1, **arguments):
    """As `RecordEpisode` in mani_skill 3.0.1, `utils/wrappers/record.py`. `outcomes` is by mark."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = steps + 1
    mode = arguments.setdefault("control_mode", "pd_joint_pos")
    entries = []
    with h5py.File(path, "w") as file:
        for number, (mark, success) in enumerate(outcomes.items()):
            joints = [numbers(mark + 50 * robot, rows, 9) for robot in range(robots)]
            agents = {f"panda-{index}": {"qpos": qpos, "qvel": -qpos} for index, qpos in enumerate(joints)}
            obs = {"agent": agents if robots > 1 else agents["panda-0"], "extra": {"tcp_pose": poses(mark, rows)}}
            if obs_mode == "none":
                obs = {}
            elif obs_mode == "state":
                obs = np.hstack([joints[0], -joints[0], poses(mark, rows)])
            elif obs_mode != "state_dict":
                textures = {
                    "rgb": pictures(mark, rows),
                    "depth": millimetres(rows).astype(np.int16)[..., None],
                    "segmentation": np.full((rows, *SIZE, 1), 17, np.int16),
                }
                obs["sensor_param"] = {"base_camera": sapien_camera(rows)}
                obs["sensor_data"] = {"base_camera": {name: textures[name] for name in obs_mode.split("+")}}
            body = np.hstack([poses(mark + 20, rows), np.zeros((rows, 6), np.float32)])
            articulations = {"cabinet": np.hstack([body, numbers(90, rows, 4)])}
            for index, qpos in enumerate(joints):
                articulations[f"panda-agent-{index}" if robots > 1 else "panda"] = np.hstack([body, qpos, -qpos])
            actions = {name: -numbers(mark + 50 * index, steps, 8) for index, name in enumerate(agents)}
            trajectory = {
                "obs": obs,
                "actions": actions if robots > 1 else actions["panda-0"],
                "terminated": np.zeros(steps, bool),
                "truncated": np.zeros(steps, bool),
                "env_states": {"actors": {"cube": body}, "articulations": articulations},
                "rewards": np.arange(steps, dtype=np.float32),
            }
            entry = {"episode_id": number, "episode_seed": mark, "elapsed_steps": steps}
            entry["control_mode"] = dict.fromkeys(agents, mode) if robots > 1 else mode
            if success is not None:
                trajectory["success"] = np.arange(steps) == (steps - 1 if success else 1)
                entry["success"] = success
            store(file, {f"traj_{number}": trajectory}, track_order=True)
            entries.append(entry)
    env_info = {"env_id": "PickCube-v1", "env_kwargs": {"obs_mode": obs_mode, **arguments}, "max_episode_steps": 50}
    path.with_suffix(".json").write_text(json.dumps({"env_info": env_info, "commit_info": None, "episodes": entries}))
    return path


def opencv_jpeg(rgb, marked=False):
    """OpenCV takes its input for BGR. XPolicyLab's `encode_image_bit` swaps first, and adds a comment."""
    data = cv2.imencode(".jpg", rgb[..., ::-1] if marked else rgb)[1].tobytes()
    return data[:2] + b"\xff\xfe\x00\x0aXPL-RGB1" + data[2:] if marked else data


def padded_jpegs(frames, marked=False):
    return np.array([opencv_jpeg(frame, marked) for frame in frames])


def write_robotwin(folder, mark, steps=5, new=False, marked=False):
    """As `envs/utils/pkl2hdf5.py` and `get_obs` of RoboTwin-Platform/RMBench; the new layout as at 77055c36."""
    rows = steps + 1
    vector = numbers(mark, rows, 14).astype(np.float64)
    joints = {"left_arm": vector[:, :6], "left_gripper": vector[:, 6]}
    joints |= {"right_arm": vector[:, 7:13], "right_gripper": vector[:, 13]}
    hands = {"left": poses(mark, rows), "right": poses(mark + 50, rows)}
    wordings = {"seen": [f"Lift pot {mark}.", "Raise it."], "unseen": ["Hoist it."]}
    path = folder / "data" / (f"episode_{mark:07d}.hdf5" if new else f"episode{mark}.hdf5")
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        if not new:
            cameras = {
                name: sapien_camera(rows) | {"rgb": padded_jpegs(pictures(mark, rows, index), marked)}
                for index, name in enumerate(["head_camera", "left_camera"])
            }
            cameras["head_camera"]["depth"] = millimetres(rows)
            cameras["head_camera"]["actor_segmentation"] = np.full((rows, *SIZE, 3), (1, 2, 3), np.uint8)
            endpose = {f"{side}_endpose": pose for side, pose in hands.items()}
            endpose |= {name: joints[name] for name in ("left_gripper", "right_gripper")}
            tree = {"observation": cameras, "joint_action": joints | {"vector": vector}, "endpose": endpose}
            store(file, tree | {"pointcloud": np.zeros((rows, 0))})
            (folder / "instructions").mkdir(exist_ok=True)
            (folder / "instructions" / f"{path.stem}.json").write_text(json.dumps(wordings))
            return path
        file.attrs.update(source_format="RMBench", source_path="native_collection")
        file["data_format_version"] = "v1.0"
        file["instructions"] = json.dumps(wordings["seen"])
        file["additional_info/frequency"] = np.int32(15)
        series = {f"{side}_ee_poses": pose for side, pose in hands.items()}
        for name, values in joints.items():
            series[f"{name.replace('gripper', 'ee')}_joint_states"] = values.reshape(rows, -1).astype(np.float32)
        for name, values in series.items():
            file[f"state/{name}"] = values[:-1]
            file[f"action/{name}"] = values[1:]
        for index, name in enumerate(["cam_head", "cam_left_wrist"]):
            camera = {
                "colors": padded_jpegs(pictures(mark, steps, index), marked),
                "shape": np.int32([*SIZE, 3]),
                "intrinsic_matrix": sapien_camera(steps)["intrinsic_cv"],
                "extrinsics_matrix": sapien_camera(steps)["cam2world_gl"],
            }
            store(file, {f"vision/{name}": camera})
        file["vision/cam_head/depths"] = millimetres(steps)
    return path


def write_aloha(path, mark, steps=5, compress=False, mobile=False):
    """As `record_sim_episodes.py` of tonyzhaozh/act, and `aloha_scripts/record_episodes.py` of MarkFzp/mobile-aloha."""
    path.parent.mkdir(parents=True, exist_ok=True)
    cameras = {"top": pictures(mark, steps, 1), "cam_left_wrist": pictures(mark, steps, 0)}
    with h5py.File(path, "w") as file:
        file.attrs["sim"] = not mobile
        file["observations/qpos"] = numbers(mark, steps, 14)
        file["observations/qvel"] = numbers(mark + 50, steps, 14)
        file["action"] = -numbers(mark, steps, 14)
        if mobile:
            file["observations/effort"] = numbers(mark + 60, steps, 14)
            file["base_action"] = numbers(mark + 70, steps, 2)
        if compress:
            file.attrs["compress"] = True
            encoded = {name: [opencv_jpeg(frame) for frame in frames] for name, frames in cameras.items()}
            lengths = np.float32([[len(data) for data in jpegs] for jpegs in encoded.values()])
            file["compress_len"] = lengths
            for name, jpegs in encoded.items():
                cameras[name] = np.array([list(data.ljust(int(lengths.max()), b"\0")) for data in jpegs], np.uint8)
        for name, frames in cameras.items():
            file.create_dataset(f"observations/images/{name}", data=frames, chunks=(1, *frames.shape[1:]))
    return path
