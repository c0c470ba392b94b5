"""A small demo whose states, observations and model agree, with all that the tools built on robosuite can add.

The layouts are from robomimic 0.5's `scripts/dataset_states_to_obs.py`, MimicGen's `utils/file_utils.py`, LIBERO's
`scripts/create_dataset.py` and the widely copied `regenerate_libero_dataset.py`.
"""

import json
from pathlib import Path

import h5py
import numpy as np

from sim_assets_tests.factories import picture

STEPS = 8
# An arm that turns about z at (1, 0, 0), with its hand and a camera a metre further out, and a loose cube.
MODEL = """<mujoco><worldbody><camera name="agentview" pos="0 0 2" fovy="90"/>
<body pos="1 0 0"><joint name="robot0_joint1" axis="0 0 1"/><joint name="robot0_joint2" type="slide" axis="0 0 1"/>
<body name="robot0_right_hand" pos="1 0 0"><camera name="robot0_eye_in_hand"/><site name="gripper0_grip_site"/>
<body><joint name="gripper0_finger" type="slide"/></body></body></body>
<body name="cube_main"><freejoint name="cube_joint0"/></body></worldbody></mujoco>"""


def joints_at(steps):
    return np.outer(steps, [np.pi / 8, 0.1, 0.01])


def states_at(steps):
    cube = [[0.5 * step, 0, 0, 0.8, 0, 0, 0.6] for step in steps]
    return np.column_stack([steps / 20, joints_at(steps), cube, np.zeros((len(steps), 9))])


def frames_at(steps):
    return np.array([picture(0, step, 0, size=(16, 24)) for step in steps])


def _write(path, attributes, datasets, **demo_attributes):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        demo = file.create_group("data/demo_0")
        file["data"].attrs.update(attributes)
        demo.attrs.update(demo_attributes)
        for name, values in ({"actions": np.outer(np.arange(STEPS), [1.0, 2, 3])} | datasets).items():
            if values is not None:
                demo[name] = values
    return Path(path)


def write_robomimic(path, more=(), *, obs_lead=0, states_lead=0, settings=(), **attributes):
    """A lead of 1 records after each action. A dataset that is None in `more` is left out."""
    steps = np.arange(STEPS)
    datasets = {"states": states_at(steps + states_lead), "obs/agentview_image": frames_at(steps + obs_lead)}
    for group, seen in (("obs", steps + obs_lead), ("next_obs", steps + obs_lead + 1)):
        datasets[f"{group}/robot0_joint_pos"] = joints_at(seen)[:, :2]
        datasets[f"{group}/robot0_gripper_qpos"] = joints_at(seen)[:, 2:]
    env_args = {
        "env_name": "Lift",
        "type": 1,
        "env_kwargs": {"robots": ["Panda"], "control_freq": 20, **dict(settings)},
    }
    return _write(path, {"env_args": json.dumps(env_args)}, datasets | dict(more), **{"model_file": MODEL} | attributes)


def write_mimicgen(path, more=()):
    """Depth counts the pixel's row and the step, in metres; the top left pixel sees the far plane."""
    steps = np.arange(STEPS)
    depth = np.zeros((STEPS, 16, 24, 1), np.float32) + np.arange(1, 17)[:, None, None] + steps[:, None, None, None]
    depth[:, 0, 0] = 530
    nut = np.tile([[0.0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]], (STEPS, 1, 1))
    nut[:, 0, 3] = steps
    datasets = {
        "obs/robot0_eye_in_hand_image": frames_at(steps),
        "obs/agentview_depth": depth,
        "obs/agentview_segmentation_instance": (depth < 9).astype(np.int32),
        "datagen_info/object_poses/nut": nut,
        "datagen_info/subtask_term_signals/lift": (steps >= 5).astype(int),
        "datagen_info/subtask_term_signals/reach": np.isin(steps, (2, 3)).astype(int),
        "src_demo_inds": steps,
    }
    stated = {"intrinsics": [[9, 0, 12], [0, 9, 8], [0, 0, 1]], "extrinsics": np.eye(4).tolist()}
    return write_robomimic(path, datasets | dict(more), camera_info=json.dumps({"robot0_eye_in_hand": stated}))


def write_regenerated_libero(path, more=()):
    """It has no attributes, observes before each action, and has its first state from before the scene settled."""
    steps = np.arange(STEPS)
    states = states_at(steps)
    states[0, :2] = (-0.55, 0.2)
    datasets = {
        "states": states,
        "obs/joint_states": joints_at(steps)[:, :2],
        "obs/gripper_states": joints_at(steps)[:, 2:],
        "obs/ee_pos": joints_at(steps),
        "obs/ee_ori": np.tile([0, 0, np.pi], (STEPS, 1)),
        "obs/agentview_rgb": frames_at(steps)[:, ::-1],
        "rewards": np.eye(STEPS, dtype=np.uint8)[-1],
    }
    return _write(path, {}, datasets | dict(more))


def write_oldest_robosuite(path):
    """As robosuite 0.1's `collect_human_demonstrations.py`."""
    steps = np.arange(STEPS)
    datasets = {
        "actions": None,
        "states": states_at(steps),
        "joint_velocities": joints_at(steps)[:, :2],
        "gripper_actuations": -steps[:, None],
        "left_dpos": np.zeros((STEPS, 0)),
    }
    return _write(path, {"env": "SawyerLift", "repository_version": "0.1.0"}, datasets)
