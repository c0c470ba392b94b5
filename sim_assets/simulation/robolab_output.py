"""A replay's own recording, in RoboLab's layout."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import h5py
import numpy as np

from sim_assets.common.textfiles import json_bytes
from sim_assets.episodes.formats.base import ENV_CONFIG
from sim_assets.simulation.channel import Message
from sim_assets.simulation.motion import Motion
from sim_assets.simulation.playable import RECORD, Playable

RESULTS = "episode_results.jsonl"
PATTERNS = (RESULTS, "*/run_*.hdf5", "*/video_*.mp4", "*/log_*.json", f"*/{ENV_CONFIG}")


@dataclass(frozen=True)
class Rollout:
    """One environment's replay."""

    start: Message
    motion: Motion
    done: list[list[str]]
    """The subtasks that are done after each step."""
    outcome: Message


def write_run(
    folder: Path, playable: Playable, rollouts: Sequence[Rollout], configuration: Message, runtime: Message
) -> None:
    """Fills the environment's `folder`, and puts the results beside it."""
    run, sim, results = playable.number, configuration["sim"], []
    step_s = sim["dt"] * configuration["decimation"]
    timing = {"dt": sim["dt"], "decimation": configuration["decimation"], "num_envs": len(rollouts)}
    with h5py.File(folder / f"run_{run}.hdf5", "w") as file:
        data = file.create_group("data")
        data.attrs["env_args"] = json.dumps({"env_name": folder.name, "type": 2, "sim_args": timing})
        data.attrs["total"] = sum(len(each.done) for each in rollouts)
        data.attrs["recorded_at"] = datetime.now(UTC).isoformat(timespec="seconds")
        data.attrs["simulator"] = runtime["simulator"]
        for index, rollout in enumerate(rollouts):
            steps, success, subtasks = len(rollout.done), rollout.outcome["success"], rollout.outcome["subtasks"]
            demo = data.create_group(f"demo_{index}")
            demo.attrs.update({"num_samples": steps} | ({} if success is None else {"success": success}))
            demo["actions"], demo[RECORD] = playable.actions[:steps], playable.record(runtime)
            for name, rows in rollout.motion.fields.items():
                demo[f"initial_state/{name}"], demo[f"states/{name}"] = rollout.start[name][None], rows
            scores = np.array([len(done) / max(len(subtasks), 1) for done in rollout.done], np.float32)
            if subtasks:
                demo["subtask/score"], demo["subtask/completed"] = scores, (scores == 1).astype(np.uint8)
            firsts = {name: step for step, done in reversed(list(enumerate(rollout.done))) for name in done}
            events = [
                {"step": step, "subtask": name} for name, step in sorted(firsts.items(), key=lambda item: item[1])
            ]
            log = {
                "schema_version": 2,
                "task": folder.name,
                "env_id": index,
                "run": run,
                "dt": step_s,
                "events": events,
            }
            (folder / f"log_{run}_env{index}.json").write_bytes(json_bytes(log))
            results.append(
                {
                    "env_name": folder.name,
                    "run": run,
                    "episode": run * len(rollouts) + index,
                    "env_id": index,
                    "instruction": configuration["instruction"],
                    "success": success,
                    "score": float(scores[-1]) if subtasks and steps else None,
                    "episode_step": steps,
                    "dt": step_s,
                }
            )
    scene = configuration["scene"] | {"num_envs": len(rollouts)}
    (folder / ENV_CONFIG).write_bytes(json_bytes(configuration | {"scene": scene}))
    (folder.parent / RESULTS).write_bytes(b"".join(map(json_bytes, results)))
