"""Writes demos of `push.xml` to an HDF5 file in robomimic's layout, as your own simulator might.

python examples/record_demos.py demos.hdf5
"""

import argparse
import json
import os
from pathlib import Path

os.environ.setdefault("MUJOCO_GL", "egl")  # needs no display; MuJoCo reads it when it is imported

import h5py
import mujoco
import numpy as np
from push import STEPS, Push, is_on_the_line, scripted_action

SCENE = Path(__file__).with_name("push.xml").read_text()
PIXELS = 48
SPOILT_EVERY = 10
"""Every tenth demo stops short, since real recordings have failures too."""


def record(demo: h5py.Group, model: mujoco.MjModel, renderer: mujoco.Renderer, number: int) -> None:
    data = mujoco.MjData(model)
    data.joint("line").qpos = np.random.default_rng(number).uniform(0.12, 0.38)
    is_spoilt = (number + 1) % SPOILT_EVERY == 0
    states, joints, pictures, actions = [], [], [], []
    for step in range(STEPS):
        mujoco.mj_forward(model, data)
        renderer.update_scene(data, "front")
        pictures.append(renderer.render())
        states.append(np.concatenate([[data.time], data.qpos, data.qvel]))
        joints.append(data.joint("slide").qpos.copy())
        if not is_spoilt or step < 2:
            data.ctrl = scripted_action(data)
        actions.append(data.ctrl.copy())
        mujoco.mj_step(model, data, nstep=round(1 / Push.action_hz / model.opt.timestep))

    demo["obs/front_image"] = pictures
    demo["obs/robot0_joint_pos"] = joints
    demo["actions"] = actions
    demo["states"] = states  # with `model_file`, these let sim-assets render the demo again
    demo.attrs["model_file"] = SCENE
    demo.attrs["num_samples"] = STEPS
    demo.attrs["success"] = is_on_the_line(data)
    demo.attrs["ep_meta"] = json.dumps({"lang": Push.prompt})


def main() -> None:
    parser = argparse.ArgumentParser(description="Records demos of a paddle that pushes a box onto a line.")
    parser.add_argument("output", type=Path, help="The HDF5 file to make.")
    parser.add_argument("--demos", type=int, default=30)
    options = parser.parse_args()
    if options.output.exists():
        parser.error(f"{options.output} exists already. Delete it, or name another file")

    model = mujoco.MjModel.from_xml_string(SCENE)
    with h5py.File(options.output, "w") as file, mujoco.Renderer(model, PIXELS, PIXELS) as renderer:
        demos = file.create_group("data")
        demos.attrs["env_args"] = json.dumps({"env_name": "Push", "env_kwargs": {"control_freq": Push.action_hz}})
        for number in range(options.demos):
            record(demos.create_group(f"demo_{number}"), model, renderer, number)
    print(f"Wrote {options.demos} demos to {options.output}")


if __name__ == "__main__":
    main()
