"""Its replay is the recording, 2 cm off from step 3."""

import argparse
import json
import os
from pathlib import Path

import h5py

parser = argparse.ArgumentParser()
for flag in ("--task", "--recorded-data-folder", "--file", "--episode", "--env-config", "--num_envs"):
    parser.add_argument(flag, required=True)
parser.add_argument("--headless", action="store_true", required=True)
given = parser.parse_args()
source = Path(given.recorded_data_folder)
(folder := Path("output", f"playback_{source.name}_{given.task}", given.task)).mkdir(parents=True)
with h5py.File(source / given.task / given.file) as old, h5py.File(folder / f"run_{given.episode}.hdf5", "w") as new:
    old.copy(f"data/demo_{given.episode}", new.create_group("data"), "demo_0")
    new["data/demo_0/states/articulation/robot/joint_position"][3:] += 0.02
line = {"env_name": given.task, "run": int(given.episode), "env_id": 0, "success": False}
(folder.parent / "episode_results.jsonl").write_text(json.dumps(line))
if os.environ.get("FAULT"):
    print("Terminated with error: out of memory")
