"""What the tests of recipes and edits share."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sim_assets.api import Observation, Recorder, validate
from sim_assets.episodes.formats.source.manifest import SCRIPTED_POLICY
from sim_assets_tests import readback
from sim_assets_tests.factories import picture, read_code, video_frames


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
