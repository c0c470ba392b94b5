"""The benchmarks of the graph itself: the sensor, `run` and the daemon, on large collections of tiny episodes."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import h5py
import numpy as np

from benchmarks import footage
from benchmarks.measuring import SIM_ASSETS, Figure, measure
from sim_assets.api import Observation, Recorder
from sim_assets.episodes.formats.source.manifest import SCRIPTED_POLICY
from sim_assets.home.layout import Home
from sim_assets.stages.context import Context
from sim_assets.stages.watching import Watch

_NO_GPU_OPS = {"renders": {"enabled": False}, "replays": {"enabled": False}, "debug_views": {"episodes": 0}}


def _collection(root: Path, count: int, per_task: int = 200, first: int = 0) -> Path:
    """Episodes of three rows and one small camera, in five families."""
    manifest = {
        "configuration": {"policy": SCRIPTED_POLICY, "state_mode": "joint", "action_space": "joint"},
        "scene": {"prompt": "Go."},
    }
    for number in range(first, first + count):
        if number == first or not number % 50_000:  # a file can have only so many links
            original = root.with_name(f".{root.name}.original{number}")
            with Recorder(
                original, resolution=(16, 16), action_hz=20, cameras=["front"], manifest=manifest
            ) as recorder:
                for step in range(4):
                    picture = np.full((16, 16, 3), 60 + 20 * step, np.uint8)
                    recorder.observe(
                        Observation(step / 20, step, {"front": picture}, {"policy_state": np.full(8, step / 9)})
                    )
                    recorder.command(np.full(8, step)) if step < 3 else recorder.finish({"success": True})
            document = json.loads((original / "episode.json").read_text())
        task = number // per_task
        (folder := root / f"family_{task % 5}/task_{task // 5:04d}/attempt_{number:06d}_g0").mkdir(parents=True)
        for name in ("trajectory.hdf5", "events.jsonl"):
            os.link(original / name, folder / name)
        (folder / "episode.json").write_text(json.dumps(document | {"episode_id": f"tiny-{number}"}))
    return root


def _home(root: Path, source: Path, **settings: object) -> Home:
    home = Home(root)
    home.create()
    home.settings_path.write_text(json.dumps({"sources": [{"path": str(source)}]} | settings))
    return home


def sensor(recordings: Path, work: Path) -> Iterator[Figure]:
    """Exporting them all would take long, so the idle ticks start from a cursor that has every one as current."""
    import dagster as dg  # here, so that the other benchmarks run without it

    from sim_assets.definitions import defs
    from sim_assets.defs.sensors import keep_current
    from sim_assets.deployment.instance import open_instance

    home = _home(work / "home", _collection(work / "in", 100_000), automation={"quiet_s": 0})
    with open_instance(home) as instance, mock.patch.object(h5py, "File", side_effect=h5py.File) as opened:

        def tick(cursor: str | None) -> tuple[float, dg.SensorResult]:
            started, context = time.perf_counter(), dg.build_sensor_context(instance, cursor, definitions=defs)
            result = keep_current(context, home=Context(home))
            return time.perf_counter() - started, result

        times, cursor = [], None
        for _ in range(3):
            seconds, result = tick(cursor)
            times, cursor = [*times, seconds], result.cursor
        yield Figure(
            "First sight of 100,000 episodes in 500 tasks: longest tick",
            f"{max(times):.1f} s",
            "well inside 60 s",
            max(times) < 40,
        )
        memory = json.loads(cursor)
        cursor = json.dumps(
            memory | Watch(Context(home), memory, lambda job, partition: True, time.time()).tick(()).memory
        )
        idle = [tick(cursor) for _ in range(3)]
        assert all(result.skip_reason.skip_message == "Everything is up to date." for _, result in idle)
        seconds = sorted(seconds for seconds, _ in idle)[1]
        measured = f"{seconds:.1f} s, opening {opened.call_count} HDF5 files"
        yield Figure("Idle tick on them (median of 3)", measured, "5 s, none", seconds < 5 and not opened.call_count)


def growth(recordings: Path, work: Path) -> Iterator[Figure]:
    """The families stay five, so each dataset grows tenfold too."""
    exports, rests = [], []
    for count in (1000, 10_000):
        home = _home(work / f"home{count}", _collection(work / f"in{count}", count))
        exports.append(measure(*SIM_ASSETS, "backfill", "source_episodes", "accepted_exports", "--home", home.root))
        rests.append(measure(*SIM_ASSETS, "run", "--home", home.root))
    short, long = (export.wall_s + rest.wall_s for export, rest in zip(exports, rests, strict=True))
    measured = f"{long / short:.1f} times ({short:.0f} and {long:.0f} s)"
    yield Figure("The whole graph on 1,000 and on 10,000 episodes", measured, "about 10 times", long <= 11 * short)
    for name, (small, large) in {"reading and exporting": exports, "building the datasets and the rest": rests}.items():
        measured = f"{small.peak_mb:.0f} and {large.peak_mb:.0f} MB"
        yield Figure(f"Peak memory of {name}", measured, "within 20%", large.peak_mb <= 1.2 * small.peak_mb)
    idle = sorted((measure(*SIM_ASSETS, "run", "--home", home.root) for _ in range(3)), key=lambda cost: cost.wall_s)
    assert all("nothing was redone" in cost.output for cost in idle)
    seconds = idle[1].wall_s
    yield Figure("`run` with nothing to do, 10,000 episodes (median of 3)", f"{seconds:.1f} s", "10 s", seconds < 10)


def latency(recordings: Path, work: Path) -> Iterator[Figure]:
    from sim_assets_tests.slow.processes import serving

    footage.repeat(recordings / "noisy", work / "waiting", 4)
    footage.repeat(recordings / "noisy", work / "in", 1)
    home = _home(work / "home", work / "in")
    measure(*SIM_ASSETS, "run", "--home", home.root)
    link, times = home.root / "datasets" / footage.FAMILY, []
    with serving(*SIM_ASSETS, "ui", "--home", home.root, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        for draw in (1, 2, 3):
            time.sleep(43)  # so that each arrives at another moment between the sensor's ticks
            before, started = link.resolve(), time.perf_counter()
            footage.attempt_folder(work / "waiting", draw).rename(footage.attempt_folder(work / "in", draw))
            while link.resolve() == before and time.perf_counter() - started < 300:
                time.sleep(0.2)
            times.append(time.perf_counter() - started)
    yield Figure(
        "One new full-size episode to a published dataset, daemon running (worst of 3)",
        f"{max(times):.0f} s",
        "90 s",
        max(times) < 90,
    )


def overhead(recordings: Path, work: Path) -> Iterator[Figure]:
    footage.repeat(recordings / "noisy", work / "in", 50)
    graph = measure(*SIM_ASSETS, "run", "--home", _home(work / "home", work / "in", **_NO_GPU_OPS).root).cpu_s
    bare = measure(*SIM_ASSETS, "export", work / "in", work / "exports", "--accepted-datagen").cpu_s
    bare += measure(
        *SIM_ASSETS, "to-lerobot", "--dataset", work / "exports", "--family", footage.FAMILY, "--out-root", work / "out"
    ).cpu_s
    measured = f"{graph / bare - 1:+.0%} ({graph:.0f} against {bare:.0f} s)"
    yield Figure(
        "CPU of `run` against `export` and `to-lerobot`, 50 full-size episodes", measured, "+15%", graph <= 1.15 * bare
    )
