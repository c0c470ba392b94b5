"""RoboLab's replay script. Paths are in github.com/NVlabs/RoboLab at v0.2.1.

Its replay is the recording. With FAULT `drifts` it is 2 cm off from step 3, and with `endless` the task never ends.
"""

import argparse
import json
import os
import sys
from pathlib import Path

import h5py
import robolab

from sim_assets_tests.simulation.stand_ins.gpus import start_kit

FAULT = os.environ.get("FAULT")
EXTRA_STEPS = 10  # examples/episodes.py repeats the last action
FLUSH_STEPS = 500  # robolab/core/logging/recorder_manager.py

parser = argparse.ArgumentParser()  # examples/run_recorded.py, which passes over flags that it does not know
parser.add_argument("--task")
parser.add_argument("--recorded-data-folder", type=Path)
parser.add_argument("--file", default="data.hdf5")
parser.add_argument("--episode", type=int, default=0)
parser.add_argument("--num_envs", type=int, default=1)
parser.add_argument("--env-config", choices=["recorded", "current"])
parser.add_argument("--headless", action="store_true", required=True)
parser.add_argument("--device", default="cuda:0")
parser.add_argument("--kit_args", default="")
given, _ = parser.parse_known_args()
card = int(given.device.removeprefix("cuda:"))
# Isaac Lab's app_launcher.py gives that number to the renderer and to physics, and simulation_app.py puts `kit_args`
# after both. Assumed: the later of two values counts.
settings = dict(argument.split("=") for argument in given.kit_args.split())
start_kit(int(settings.get("--/renderer/activeGpu", card)), card)
if card:  # Isaac Lab's pull request 4959: the cameras of 2.3.2, which pyproject.toml pins for `isaac51`, then hang
    sys.exit("GPUs other than cuda:0 are not currently supported")

# robolab/constants.py: the output is beside the package, wherever the script is.
name = f"playback_{given.recorded_data_folder.name}_{given.task}"
folder = Path(robolab.__file__).parents[1] / "output" / name / given.task
folder.mkdir(parents=True)
if FAULT == "error":  # examples/run_recorded.py closes the application first, which exits with 0
    print("Terminated with error: out of memory")
    sys.exit(0)

with (
    h5py.File(given.recorded_data_folder / given.task / given.file) as old,
    h5py.File(folder / f"run_{given.episode}.hdf5", "w") as new,
):
    recorded = old[f"data/demo_{given.episode}"]
    data = new.create_group("data")
    steps = len(recorded["actions"])
    success = bool(recorded.attrs.get("success")) and FAULT != "drifts"
    # robolab/core/environments/env.py exports a demo, and knows its outcome, only once it has ended.
    kept = (steps + EXTRA_STEPS) // FLUSH_STEPS * FLUSH_STEPS if FAULT == "endless" else steps
    for env_id in range(given.num_envs if kept else 0):
        demo = data.create_group(f"demo_{env_id}")
        old.copy(recorded["initial_state"], demo)
        demo["actions"] = recorded["actions"][:kept]
        joints = recorded["states/articulation/robot/joint_position"][:kept]
        if FAULT == "drifts":
            joints[3:] += 0.02
        demo["states/articulation/robot/joint_position"] = joints

outcome = {"success": None, "step": None} if FAULT == "endless" else {"success": success, "step": steps}
with open(folder.parent / "episode_results.jsonl", "a") as results:
    for env_id in range(given.num_envs):
        print(json.dumps({"env_name": given.task, "run": given.episode, "env_id": env_id, **outcome}), file=results)
        ending = f"_env{env_id}" if given.num_envs > 1 else ""  # examples/episodes.py
        (folder / f"video_{given.episode}{ending}.mp4").write_text("The replay's video")
