"""Homes and collections of tiny episodes, and the workloads on them that either side's code can be given."""

import json
import os
import subprocess
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import footage
from benchmarks.measuring import Code, Cost, measure
from sim_assets.api import Observation, Recorder
from sim_assets_tests.slow.processes import serving

NO_GPU_OPS = {"renders": {"enabled": False}, "replays": {"enabled": False}, "debug_views": {"episodes": 0}}
_MANIFEST = {
    "configuration": {"policy": "scripted joint trajectory", "state_mode": "joint", "action_space": "joint"},
    "scene": {"prompt": "Go."},
}
_LINKS_PER_FILE = 50_000  # a file can have only so many
_TICKING = Path(__file__).with_name("ticking.py")


def record_tiny(folder: Path) -> None:
    with Recorder(folder, resolution=(16, 16), action_hz=20, cameras=["front"], manifest=_MANIFEST) as recorder:
        for step in range(4):
            if step:
                recorder.command(np.full(8, step - 1))
            picture = np.full((16, 16, 3), 60 + 20 * step, np.uint8)
            recorder.observe(Observation(step / 20, step, {"front": picture}, {"policy_state": np.full(8, step / 9)}))
        recorder.finish({"success": True})


def tiny_collection(root: Path, count: int, per_task: int = 200) -> Path:
    """Episodes of three rows and one small camera, in five families."""
    for number in range(count):
        if number % _LINKS_PER_FILE == 0:
            original = root.with_name(f".{root.name}.original{number}")
            record_tiny(original)
            document = json.loads((original / "episode.json").read_text())
        task = number // per_task
        folder = root / f"family_{task % 5}/task_{task // 5:04d}/attempt_{number:06d}_g0"
        folder.mkdir(parents=True)
        for name in ("trajectory.hdf5", "events.jsonl"):
            os.link(original / name, folder / name)
        (folder / "episode.json").write_text(json.dumps(document | {"episode_id": f"tiny-{number}"}))
    return root


def configure(home: Path, source: Path, **settings: Any) -> Path:
    """Writes the settings. The first `run` makes a home of the folder."""
    home.mkdir(parents=True, exist_ok=True)
    (home / "sim_assets.yaml").write_text(json.dumps({"sources": [{"path": str(source)}]} | settings))
    return home


def create(code: Code, home: Path, source: Path, **settings: Any) -> Path:
    """A home that has not yet seen its source."""
    home.mkdir(parents=True)
    (home / "sim_assets.yaml").touch()
    measure(*code.sim_assets, "run", "--home", home)
    return configure(home, source, **settings)


def run(code: Code, home: Path) -> Cost:
    return measure(*code.sim_assets, "run", "--home", home, "--json")


def idle_runs(code: Code, home: Path) -> float:
    """The median seconds of three `run`s with nothing to do."""
    costs = [run(code, home) for _ in range(3)]
    assert all(json.loads(cost.output)["runs"] == 0 for cost in costs), "`run` still finds work to do"
    return sorted(cost.wall_s for cost in costs)[1]


def export_then_run(code: Code, home: Path, source: Path) -> tuple[Cost, Cost]:
    """The whole graph in two parts: reading and exporting, then the datasets and the rest."""
    create(code, home, source)
    exporting = measure(*code.sim_assets, "backfill", "source_episodes", "accepted_exports", "--home", home)
    return exporting, run(code, home)


def ui(code: Code, home: Path) -> AbstractContextManager[str]:
    return serving(*code.sim_assets, "ui", "--home", home, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


@dataclass(frozen=True)
class Ticks:
    longest_first_s: float
    median_idle_s: float
    opened_when_idle: int


def sensor_ticks(code: Code, home: Path, source: Path) -> Ticks:
    """The rule turns every episode down, so that `run` makes the home current without exporting them all."""
    create(code, home, source, accept="false", automation={"quiet_s": 0}, **NO_GPU_OPS)

    def tick(count: int) -> list[dict[str, Any]]:
        return json.loads(measure(*code.python(f"SIM_ASSETS_HOME={home}"), _TICKING, count).output)

    first = tick(3)
    measure(*code.sim_assets, "run", "--home", home, exits=(0, 1))
    idle = tick(8)[-3:]  # the first few ask every partition whether it is current
    assert all(last["skip_reason"] == "Everything is up to date." for last in idle), idle
    return Ticks(
        longest_first_s=max(early["seconds"] for early in first),
        median_idle_s=sorted(last["seconds"] for last in idle)[1],
        opened_when_idle=sum(last["opened"] for last in idle),
    )


def worst_latency(code: Code, recordings: Path, work: Path, arrivals: int, quiet_s: int) -> float:
    """Seconds from a full-size episode's arrival to a published dataset, with the daemon running."""
    footage.repeat(recordings / "noisy", work / "waiting", arrivals + 1)
    footage.repeat(recordings / "noisy", work / "in", 1)
    home = configure(work / "home", work / "in", automation={"quiet_s": quiet_s})
    run(code, home)
    link = home / "datasets" / footage.FAMILY
    times = []
    with ui(code, home):
        for draw in range(1, arrivals + 1):
            time.sleep(quiet_s * 2 + 13)  # so that each arrives at another moment between the sensor's ticks
            before = link.resolve()
            started = time.perf_counter()
            footage.attempt_folder(work / "waiting", draw).rename(footage.attempt_folder(work / "in", draw))
            while link.resolve() == before:
                assert time.perf_counter() - started < 600, "the daemon published no new version"
                time.sleep(0.2)
            times.append(time.perf_counter() - started)
    return max(times)
