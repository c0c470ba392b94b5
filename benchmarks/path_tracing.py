"""The benchmark of the back end `mitsuba`: speed, noise, flicker and memory, with five cameras at 640 × 640."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from benchmarks.measuring import SIM_ASSETS, TODAY, Figure, measure
from benchmarks.rendering import lengthened
from sim_assets.api import collect, render
from sim_assets.episodes.formats.source.manifest import STANDARD_CAMERAS
from sim_assets.episodes.formats.source.recording import Recording
from sim_assets.simulation.worker.messages import DEPTH, RGB

_HERE = Path(__file__).parent
_PANDA_CAMERAS = ("frontview", "birdview", "agentview", "robot0_robotview", "robot0_eye_in_hand")
_PANDA_STEPS = 120
_COMPARED = (30, 31)
_LEAST_DB = 35


def path_traced(recordings: Path, work: Path) -> Iterator[Figure]:
    (collected,) = collect(work / "collection", attempts=1, profile="preview")
    on_gpu = collected.renderer["kind"] == "gpu"
    side = 640 if on_gpu else 64
    panda = recordings / "panda/demo.hdf5"
    if not panda.exists():
        panda.parent.mkdir(parents=True)
        python = TODAY.folder / ".envs/robosuite/bin/python"
        measure("env", "MUJOCO_GL=egl", python, _HERE / "record_panda.py", panda.parent, _PANDA_STEPS)

    rates = {}
    for name, episode, cameras, variants, least, goal in (
        ("workcell", collected.path, STANDARD_CAMERAS, 12, 150, 300),
        ("Panda", panda, _PANDA_CAMERAS, 6, 70, 150),
    ):
        yield from _quality(name, episode, cameras, side, work / name, on_gpu)  # which also compiles the kernels
        arguments = (episode, work / name / "videos", variants if on_gpu else 1, side, *cameras)
        cost = measure(*TODAY.python(), _HERE / "trace_videos.py", *arguments)
        frames = int(cost.output)
        rates[name] = frames / cost.wall_s
        yield Figure(
            f"The {name}: {frames:,} frames of {side} × {side} into videos",
            f"{rates[name]:.0f} frames/s",
            f"{least} on a GPU; {goal} is the goal",
            rates[name] >= least if on_gpu else None,
        )
    if on_gpu:  # on a CPU, Mitsuba's own integrator needs a later LLVM than ours does
        plain = float(measure(*TODAY.python(), _HERE / "plain_mitsuba.py", collected.path, 20, side).output)
        ratio = rates["workcell"] / plain
        measured = f"{ratio:.1f} times as fast ({plain:.0f} frames/s)"
        yield Figure("The workcell against Mitsuba's plain loop", measured, "5 times", ratio >= 5)
    yield from _lengths(Recording(collected.path), side, (100, 600) if on_gpu else (12, 120), work)


def _quality(name: str, episode: Path, cameras: Sequence[str], side: int, work: Path, on_gpu: bool) -> Iterator[Figure]:
    work.mkdir()
    options = {"backend": "mitsuba", "observations": _COMPARED, "cameras": cameras, "resolution": [side, side]}
    with (work / "converged.yaml").open("w") as profile:
        json.dump({"samples": 256, "denoise": False, "seed": 1, "resolution": [side, side]}, profile)
    render(episode, work / "ours", **options)
    render(episode, work / "converged", profile=work / "converged.yaml", **options)

    def frames(folder: str, kind: str) -> np.ndarray:
        """By camera and observation."""
        load = np.load if kind == DEPTH else cv2.imread
        files = [sorted((work / folder / camera / kind).iterdir()) for camera in cameras]
        return np.array([[load(str(file)) for file in of_camera] for of_camera in files], float)

    errors = frames("ours", RGB) - frames("converged", RGB)
    by_camera = np.square(errors).mean(axis=(1, 2, 3, 4))
    overall, worst = 10 * np.log10(255**2 / np.array([by_camera.mean(), by_camera.max()]))
    yield Figure(
        f"The {name} against 256 samples",
        f"{overall:.1f} dB; the worst camera {worst:.1f}",
        f"{_LEAST_DB} dB on a GPU",
        bool(overall >= _LEAST_DB) if on_gpu else None,
    )
    depths = frames("ours", DEPTH)
    is_still = np.isfinite(depths[:, 0]) & (depths[:, 0] == depths[:, 1])
    flicker = np.abs(errors[:, 1] - errors[:, 0])[is_still]  # a shadow that really moves is in both renders
    measured = f"{flicker.mean():.2f} levels on average; {(flicker > 3).mean():.2%} change by more than 3"
    yield Figure(f"The {name}: flicker of still surfaces", measured)


def _lengths(recording: Recording, side: int, counts: tuple[int, int], work: Path) -> Iterator[Figure]:
    peaks = []
    for count in counts:
        lengthened(recording, work / f"in{count}", count)
        options = ("--backend", "mitsuba", "--kinds", "rgb", "--resolution", side, side, "--json")
        cost = measure(*SIM_ASSETS, "render", work / f"in{count}", work / "out", *options)
        peaks.append(cost.peak_mb)
    frames = json.loads(cost.output)["frames"]
    yield Figure(f"`render` of {frames:,} frames, as PNG files and a preview", f"{frames / cost.wall_s:.0f} frames/s")
    yield Figure(
        "Peak memory of a process, {:,} and {:,} observations".format(*counts),
        "{:.0f} and {:.0f} MB".format(*peaks),
        "within 20%",
        peaks[1] <= 1.2 * peaks[0],
    )
