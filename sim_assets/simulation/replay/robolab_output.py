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
from sim_assets.simulation.motion import Motion
from sim_assets.simulation.replay.playable import RECORD, Playable
from sim_assets.simulation.worker.messages import Document, Fields, Outcome, Runtime

RESULTS = "episode_results.jsonl"
PATTERNS = (RESULTS, "*/run_*.hdf5", "*/video_*.mp4", "*/log_*.json", f"*/{ENV_CONFIG}")


@dataclass(frozen=True)
class Rollout:
    """One environment's replay."""

    start: Fields
    motion: Motion
    done: list[list[str]]
    """The subtasks that are done after each step."""
    outcome: Outcome

    @property
    def steps(self) -> int:
        return len(self.done)

    def scores(self) -> np.ndarray | None:
        """Returns the share of the subtasks that are done after each step, or None if there are no subtasks."""
        subtasks = self.outcome["subtasks"]
        if not subtasks:
            return None
        return np.array([len(done) / len(subtasks) for done in self.done], np.float32)

    def events(self) -> list[Document]:
        """Returns each subtask with the step at which it was first done."""
        first_steps: dict[str, int] = {}
        for step, done in enumerate(self.done):
            for name in done:
                first_steps.setdefault(name, step)
        return [{"step": step, "subtask": name} for name, step in first_steps.items()]


def write_run(
    folder: Path, playable: Playable, rollouts: Sequence[Rollout], configuration: Document, runtime: Runtime
) -> None:
    """Fills the environment's `folder`, and puts the results beside it."""
    run = playable.number
    timing = {"dt": configuration["sim"]["dt"], "decimation": configuration["decimation"], "num_envs": len(rollouts)}
    with h5py.File(folder / f"run_{run}.hdf5", "w") as file:
        data = file.create_group("data")
        data.attrs["env_args"] = json.dumps({"env_name": folder.name, "type": 2, "sim_args": timing})
        data.attrs["total"] = sum(rollout.steps for rollout in rollouts)
        data.attrs["recorded_at"] = datetime.now(UTC).isoformat(timespec="seconds")
        data.attrs["simulator"] = runtime["simulator"]
        for index, rollout in enumerate(rollouts):
            _write_demo(data.create_group(f"demo_{index}"), playable, rollout, runtime)

    step_s = timing["dt"] * timing["decimation"]
    results = []
    for index, rollout in enumerate(rollouts):
        events = rollout.events()
        log = {"schema_version": 2, "task": folder.name, "env_id": index, "run": run, "dt": step_s, "events": events}
        (folder / f"log_{run}_env{index}.json").write_bytes(json_bytes(log))
        scores = rollout.scores()
        results.append(
            {
                "env_name": folder.name,
                "run": run,
                "episode": run * len(rollouts) + index,
                "env_id": index,
                "instruction": configuration["instruction"],
                "success": rollout.outcome["success"],
                "score": float(scores[-1]) if scores is not None and rollout.steps else None,
                "episode_step": rollout.steps,
                "dt": step_s,
            }
        )
    scene = configuration["scene"] | {"num_envs": len(rollouts)}
    (folder / ENV_CONFIG).write_bytes(json_bytes(configuration | {"scene": scene}))
    (folder.parent / RESULTS).write_bytes(b"".join(map(json_bytes, results)))


def _write_demo(demo: h5py.Group, playable: Playable, rollout: Rollout, runtime: Runtime) -> None:
    demo.attrs["num_samples"] = rollout.steps
    if rollout.outcome["success"] is not None:
        demo.attrs["success"] = rollout.outcome["success"]
    demo["actions"] = playable.actions[: rollout.steps]
    demo[RECORD] = playable.record(runtime)
    for name, rows in rollout.motion.fields.items():
        demo[f"initial_state/{name}"] = rollout.start[name][None]
        demo[f"states/{name}"] = rows
    scores = rollout.scores()
    if scores is not None:
        demo["subtask/score"] = scores
        demo["subtask/completed"] = (scores == 1).astype(np.uint8)
