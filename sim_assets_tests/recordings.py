"""Made-up recordings in other tools' formats. As in `factories`, a picture's step is the actions applied so far."""

import json
from pathlib import Path

import av
import h5py
import numpy as np

from sim_assets_tests.factories import CAMERAS, action_at, joints_after, picture, state_at, write_demos

# A box whose only joint moves it across the picture.
MODEL = """<mujoco><worldbody><light pos="0 0 3"/><camera name="agentview" pos="0 0 2" fovy="90"/>
<geom type="box" size="3 3 .1" pos="0 0 1" group="0"/>
<body><joint type="slide" axis="1 0 0"/><geom type="box" size=".2 .2 .01" group="1" rgba="1 0 0 1"/></body>
</worldbody></mujoco>"""


def write_video(path, frames, fps=15, crf=10):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", fps, options={"crf": str(crf)})
        stream.height, stream.width = frames[0].shape[:2]
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode(None))


def write_robolab(run, demos, *, file="run_0.hdf5", suffix="_0_env{}"):
    """`front` is twice as wide as `wrist`. Returns the environment's folder."""
    folder = write_demos(Path(run, "Bowl", file), demos, rate=False, env="").parent
    with h5py.File(folder / file, "r+") as opened:
        opened["data"].attrs["recorded_at"] = "2026-01-01T00:00:00+00:00"
    config = {
        "instruction": "Fill the bowl.",
        "decimation": 8,
        "sim": {"dt": 1 / 120},
        "observations": {"image_obs": {"concatenate_terms": False, "wrist": {}, "front": {}}},
        "scene": {"wrist": {"width": 128, "height": 128}, "front": {"width": 256, "height": 128}},
    }
    (folder / "env_cfg.json").write_text(json.dumps(config))
    for mark, (steps, _) in demos.items():
        frames = [
            np.hstack([picture(mark, step + 1, 0), picture(mark, step + 1, 1, size=(64, 128))]) for step in range(steps)
        ]
        write_video(folder / f"Fill_the_bowl{suffix.format(mark)}.mp4", frames)
        write_video(
            folder / f"Fill_the_bowl{suffix.format(mark)}_viewport.mp4",
            [picture(mark, step + 1, 2) for step in range(steps)],
        )
    return folder


def write_robosuite(path, flavour, demos, steps=6):
    """`demos` maps a demo's number to its last reward."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    late = int(flavour == "libero")
    with h5py.File(path, "w") as file:
        data = file.create_group("data")
        if flavour == "robosuite":
            data.attrs.update(env="Lift", env_info="{}")
        else:
            data.attrs["env_args"] = json.dumps({"env_name": "Lift", "type": 1, "env_kwargs": {"control_freq": 20}})
        if late:
            data.attrs.update(
                problem_info=json.dumps({"language_instruction": '"lift it"'}), macros_image_convention="opengl"
            )
        for mark, reward in demos.items():
            demo = data.create_group(f"demo_{mark}")
            demo.attrs["model_file"] = MODEL
            demo["actions"] = [action_at(mark, step)[:7] for step in range(steps)]
            demo["states"] = [[0.1 + step / 20, 0.25 * step, 0] for step in range(steps)]
            if flavour != "robosuite":
                frames = np.array([picture(mark, step + late, 0) for step in range(steps)])
                demo["obs/agentview_rgb" if late else "obs/agentview_image"] = frames[:, ::-1] if late else frames
                joints = np.array([joints_after(mark, step + late) for step in range(steps)])
                names = ("joint_states", "gripper_states") if late else ("robot0_joint_pos", "robot0_gripper_qpos")
                demo[f"obs/{names[0]}"], demo[f"obs/{names[1]}"] = joints[:, :7], joints[:, 7:]
                demo["rewards"] = demo["dones"] = [0] * (steps - 1) + [reward]
    return Path(path)


def write_teleop(path, mark, steps=6, source="joint_passthrough"):
    with h5py.File(path, "w") as file:
        demo = file.create_group(f"data/demo_{mark}")
        file["data"].attrs.update(controller_mode="joint", n_cams=2, action_source=source)
        demo["action"] = [action_at(mark, step) for step in range(steps)]
        demo["obs/state"] = [state_at(mark, step) for step in range(steps + 1)]
        demo["obs/image"] = [picture(mark, step, 0) for step in range(steps + 1)]
    return Path(path)


def write_raw(root, mark, steps=6):
    (folder := Path(root, f"jars/task_0000/traj_{mark:03d}")).mkdir(parents=True)
    with h5py.File(folder / "traj.hdf5", "w") as file:
        file["state"] = [state_at(mark, step) for step in range(steps)]
        file["actions"] = [state_at(mark, min(step + 1, steps - 1)) for step in range(steps)]
        file["actions_commanded"] = [action_at(mark, step) for step in range(steps)]
    meta = {
        "prompt": "Move the jar.",
        "success": True,
        "n_steps": steps,
        "fps": 20,
        "resolution": 64,
        "video_keys": CAMERAS,
    }
    (folder / "meta.json").write_text(json.dumps(meta, indent=2))
    for index, camera in enumerate(CAMERAS):
        write_video(folder / f"{camera}.mp4", [picture(mark, step, index) for step in range(steps)], 20)
    return folder
