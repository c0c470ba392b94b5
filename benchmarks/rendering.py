"""The benchmark of `render`: RGB from five cameras at 640 × 640, with shadows and anti-aliasing."""

import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from benchmarks.conversion import PEERS
from benchmarks.footage import to_and_fro
from benchmarks.measuring import SIM_ASSETS, Figure, measure
from sim_assets.api import Observation, Recorder, collect
from sim_assets.episodes.formats.source.manifest import MJCF_SCENE, STANDARD_CAMERAS
from sim_assets.episodes.formats.source.recording import Recording


def lengthened(recording: Recording, folder: Path, count: int) -> np.ndarray:
    """An episode that plays the recording's states forwards and backwards. Returns its joint positions."""
    stored = [record["state"] for record in recording.snapshots(recording.snapshot_ids())]
    snapshots = [stored[to_and_fro(step, len(stored))] for step in range(count)]
    manifest = {key: recording.document[key] for key in ("source_profile", "runtime")}
    with Recorder(folder, resolution=(16, 16), action_hz=30, cameras=["unused"], manifest=manifest) as recorder:
        recorder.add_file(MJCF_SCENE, (recording.folder / MJCF_SCENE).read_bytes())
        for step, snapshot in enumerate(snapshots):
            images = {"unused": np.zeros((16, 16, 3), np.uint8)}
            recorder.observe(Observation(step / 30, step, images, {"policy_state": np.zeros(1)}, snapshot=snapshot))
            recorder.command(np.zeros(1)) if step < count - 1 else recorder.finish({"success": True})
    return np.array([snapshot["state"]["qpos"] for snapshot in snapshots])


def render(recordings: Path, work: Path) -> Iterator[Figure]:
    (collected,) = collect(work / "collection", attempts=1)
    recording, on_gpu = Recording(collected.path), collected.renderer["kind"] == "gpu"
    counts, peaks = (200, 2000) if on_gpu else (12, 120), []
    for count in counts:
        np.save(work / "positions.npy", lengthened(recording, work / f"in{count}", count)[:424])
        ours = measure(*SIM_ASSETS, "render", work / f"in{count}", work / "out", "--kinds", "rgb", "--json")
        peaks.append(ours.peak_mb)
    frames = json.loads(ours.output)["frames"]
    (work / "plain").mkdir()
    loop = (sys.executable, PEERS, "renderer", recording.folder / MJCF_SCENE, work / "positions.npy")
    writing, bare = (float(measure(*loop, *rest).output) for rest in ([work / "plain"], []))
    rate = frames / ours.wall_s
    difference = max(
        cv2.absdiff(
            *(cv2.imread(str(work / name)) for name in (f"out/{camera}/rgb/rgb_0060.png", f"plain/{camera}_60.png"))
        ).max()
        for camera in STANDARD_CAMERAS
    )
    shutil.rmtree(work / "plain")

    def against(name: str, theirs: float, factor: float) -> Figure:
        measured = f"{rate / theirs:.2f} times as fast ({theirs:.0f} frames/s)"
        return Figure(
            f"Against a plain loop that {name}",
            measured,
            f"{factor:g} times on a GPU",
            rate >= factor * theirs if on_gpu else None,
        )

    yield Figure(
        f"`render` of {frames:,} frames on {collected.renderer['device']}", f"{rate:.0f} frames/s", "1,000 is the goal"
    )
    yield against("writes PNGs", writing, 2)
    yield against("writes nothing", bare, 0.9)
    yield Figure("Largest difference from that loop's pixels", f"{difference} levels", "0", bool(difference == 0))
    yield Figure(
        "Peak memory of a process, {:,} and {:,} observations".format(*counts),
        "{:.0f} and {:.0f} MB".format(*peaks),
        "within 20%",
        peaks[1] <= 1.2 * peaks[0],
    )
