"""Has robosuite's and robomimic's own scripts write demos. Usage: FOLDER

Each of `panda` (which lifts a cube twice), `baxter` (two arms) and `omron` (a mobile base) gets robosuite's
`demo.hdf5`, robomimic's `image.hdf5`, and `truth.npz`: what the simulator says of the last demo's steps.
`libero` gets a demo that is collected and replayed as LIBERO's scripts do it.
The last line printed is robosuite's folder.
"""

import json
import os
import runpy
import shutil
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

os.environ["MUJOCO_GL"] = "egl"

import h5py
import numpy as np
import robosuite
from robosuite.controllers import load_composite_controller_config
from robosuite.scripts.collect_human_demonstrations import gather_demonstrations_as_hdf5
from robosuite.utils.camera_utils import get_camera_extrinsic_matrix, get_camera_intrinsic_matrix
from robosuite.wrappers import DataCollectionWrapper, VisualizationWrapper

# robomimic imports these to train policies and to run older simulators. Its conversion calls none of them.
UNUSED = ["mujoco_py", "torch", "torch.nn", "torch.nn.functional", "torch.optim", "robomimic.algo", "tensorboardX"]
OPEN = -1
CLOSED = 1


def lift_the_cube_twice(environment):
    for _ in range(2):
        environment.reset()
        simulation = environment.sim.data
        for steps, height, gripper in ((12, 0, OPEN), (5, 0, CLOSED), (7, 0.2, CLOSED)):
            for _ in range(steps):
                way = simulation.get_body_xpos("cube_main") - simulation.get_site_xpos("gripper0_right_grip_site")
                way[2] += height
                environment.step(np.array([*np.clip(40 * way, -1, 1), 0, 0, 0.05, gripper]))


def move_everything(environment):
    environment.reset()
    for _ in range(6):
        environment.step(np.linspace(0.3, 0.9, environment.action_dim))
    environment.successful = True  # or the demo is not saved


def save_truth(environment, folder, cameras, size):
    with h5py.File(folder / "demo.hdf5") as file:
        demo = file["data"][max(file["data"])]
        states = demo["states"][()]
    simulation = environment.sim
    rows = []
    for state in states:
        simulation.set_state_from_flattened(state)
        simulation.forward()
        row = {}
        for camera in cameras:
            row[f"intrinsics/{camera}_image"] = get_camera_intrinsic_matrix(simulation, camera, *size)
            row[f"extrinsics/{camera}_image"] = get_camera_extrinsic_matrix(simulation, camera)
        for body in {"cube_main", "pot_root"} & set(simulation.model.body_names):
            rotation = np.roll(simulation.data.get_body_xquat(body), -1)
            row[f"object_pose/{body.partition('_')[0]}"] = [*simulation.data.get_body_xpos(body), *rotation]
        rows.append(row)
    np.savez(folder / "truth.npz", **{key: [row[key] for row in rows] for key in rows[0]})


def run_robomimic(script, *arguments):
    sys.argv = [script, *map(str, arguments)]
    runpy.run_module(f"robomimic.scripts.{script}", run_name="__main__")


def record(folder, task, robot, act, cameras, size, **settings):
    """As `collect_human_demonstrations.py` does, with `act` in place of the person."""
    folder.mkdir()
    # After a hard reset robosuite frees the OpenGL context that is in use, and its pictures are noise.
    settings |= {"robots": [robot], "hard_reset": False, "control_freq": 20, "seed": 0}
    settings["controller_configs"] = load_composite_controller_config(robot=robot)
    with tempfile.TemporaryDirectory() as steps:
        environment = robosuite.make(task, has_offscreen_renderer=False, use_camera_obs=False, **settings)
        environment = DataCollectionWrapper(environment, steps)
        act(environment)
        environment._flush()
        gather_demonstrations_as_hdf5(steps, folder, json.dumps({"env_name": task, **settings}))
    save_truth(environment, folder, cameras, size)

    converted = shutil.copy(folder / "demo.hdf5", folder / "converted.hdf5")
    run_robomimic("conversion.convert_robosuite", "--dataset", converted)
    run_robomimic(
        "dataset_states_to_obs",
        *("--dataset", converted, "--output_name", "image.hdf5", "--done_mode", 2),
        *("--camera_names", *cameras, "--camera_height", size[0], "--camera_width", size[1]),
    )
    converted.unlink()


def replay_as_libero(collected, folder):
    """As LIBERO's `scripts/create_dataset.py`: it steps the actions again, and keeps what it sees after each.

    The model is saved with the markers showing that a person steers by, which the pictures lack.
    """
    folder.mkdir()
    with h5py.File(collected) as file:
        settings = json.loads(file["data"].attrs["env_info"])
        demo = file["data/demo_1"]
        model, states, actions = demo.attrs["model_file"], demo["states"][()], demo["actions"][()]
    environment = robosuite.make(**settings, camera_names=hand_and_table, camera_heights=84, camera_widths=[84, 63])
    environment.reset_from_xml_string(model)
    environment.sim.reset()
    environment.sim.set_state_from_flattened(states[0])
    environment.sim.forward()
    seen = [environment.step(action)[0] for action in actions][5:]
    environment.visualize(VisualizationWrapper(environment)._vis_settings)
    names = {
        "agentview_rgb": "agentview_image",
        "eye_in_hand_rgb": "robot0_eye_in_hand_image",
        "joint_states": "robot0_joint_pos",
        "gripper_states": "robot0_gripper_qpos",
    }
    with h5py.File(folder / "lift_the_cube_demo.hdf5", "w") as file:
        demo = file.create_group("data/demo_0")
        file["data"].attrs["problem_info"] = json.dumps({"language_instruction": "lift the cube"})
        file["data"].attrs["macros_image_convention"] = robosuite.macros.IMAGE_CONVENTION
        file["data"].attrs["env_args"] = json.dumps({"type": 1, "env_name": "Lift", "env_kwargs": settings})
        demo.attrs["model_file"] = environment.sim.model.get_xml()
        demo.update(states=states[5:], actions=actions[5:])
        demo.update({f"obs/{ours}": [step[theirs] for step in seen] for ours, theirs in names.items()})


sys.modules.update({name: MagicMock() for name in UNUSED})
sys.modules["egl_probe"] = SimpleNamespace(get_available_devices=list)
root = Path(sys.argv[1])
hand_and_table = ["agentview", "robot0_eye_in_hand"]
record(root / "panda", "Lift", "Panda", lift_the_cube_twice, hand_and_table, (128, 128))
record(
    root / "baxter", "TwoArmLift", "Baxter", move_everything, ["agentview"], (16, 24), env_configuration="single-robot"
)
record(root / "omron", "Lift", "PandaOmron", move_everything, hand_and_table, (48, 64), camera_segmentations="instance")
replay_as_libero(root / "panda/demo.hdf5", root / "libero")
print(Path(robosuite.__file__).parent)
