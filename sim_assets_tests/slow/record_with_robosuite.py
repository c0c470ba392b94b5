"""Records demos with the real robosuite, as its collection script and robomimic store them. Usage: FOLDER"""

import json
import os
import sys
from pathlib import Path

os.environ["MUJOCO_GL"] = "egl"

import h5py
import numpy as np
import robosuite

CAMERAS = ["agentview", "robot0_eye_in_hand"]
ASSETS = Path(robosuite.__file__).parent
SETTINGS = {"robots": "Panda", "control_freq": 20, "camera_names": CAMERAS, "camera_heights": 128, "camera_widths": 128}

# After a hard reset robosuite frees the OpenGL context that is in use, and its pictures are noise.
environment = robosuite.make(
    "Lift", has_renderer=False, has_offscreen_renderer=True, hard_reset=False, seed=0, **SETTINGS
)
with h5py.File(Path(sys.argv[1], "lift.hdf5"), "w") as file:
    file.create_group("data").attrs["env_args"] = json.dumps({"env_name": "Lift", "type": 1, "env_kwargs": SETTINGS})
    for number in range(2):
        environment.reset()
        model, rows = environment.sim.model.get_xml(), []
        for step in range(12):
            environment.sim.forward()
            seen, action = (
                environment._get_observations(force_update=True),
                np.array([0.6, number - 0.5, -0.8, 0, 0, 0.4, step // 6 * 2 - 1]),
            )
            row = {f"obs/{name}_image": seen[f"{name}_image"][::-1] for name in CAMERAS}
            row |= {f"obs/{name}": seen[name] for name in ("robot0_joint_pos", "robot0_gripper_qpos")}
            row |= {"states": environment.sim.get_state().flatten(), "actions": action}
            rows.append(row | {"rewards": environment.step(action)[1]})
        demo = file.create_group(f"data/demo_{number}")
        demo.attrs["model_file"] = model.replace(str(ASSETS), "/home/another/machine/robosuite")
        for name in rows[0]:
            demo[name] = np.stack([row[name] for row in rows])
print(ASSETS)
