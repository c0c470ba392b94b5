"""The benchmark's recordings: the built-in simulator at 640 × 640, with four still cameras and one on the wrist."""

import json
import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from sim_assets.api import Observation, Recorder
from sim_assets.episodes.formats.source.manifest import SCRIPTED_POLICY
from sim_assets.episodes.formats.source.recording import Recording
from sim_assets.media import jpeg
from sim_assets.simulation.draws import draws
from sim_assets.simulation.options import Collection
from sim_assets.simulation.simulators import Simulators
from sim_assets.simulation.worker.protocol import CollectService

FAMILY = "bench"
EPISODES = 3
NOISES = {"clean": 0, "noisy": 1}
"""Sensor noise, as a standard deviation in levels. Ray-traced renders have some, and MuJoCo's have none."""

_MANIFEST = {
    "configuration": {"policy": SCRIPTED_POLICY, "state_mode": "joint", "action_space": "joint"},
    "scene": {"prompt": "Put the cube on the tray."},
}


def attempt_folder(root: Path, draw: int) -> Path:
    return root / FAMILY / "task_0000" / f"attempt_{draw:06d}_g0"


def new_recorder(folder: Path, side: int = 640) -> Recorder:
    return Recorder(folder, resolution=(side, side), action_hz=30, manifest=_MANIFEST)


def record(root: Path) -> None:
    """Renders each episode once, and stores it under `root/<noise>` for each noise. Does nothing if they are there."""
    if root.exists():
        return
    random = np.random.default_rng(0)
    fields = [random.normal(0.5, 1, (640 + 64, 640 + 64, 3)).astype(np.float32) for _ in range(8)]

    def with_noise(rgb: np.ndarray) -> np.ndarray:
        top, left = random.integers(64, size=2)
        return (rgb + fields[random.integers(8)][top : top + 640, left : left + 640]).clip(0, 255).astype(np.uint8)

    with closing(Simulators({})) as simulators:
        for draw in draws(Collection(attempts=EPISODES)):
            recorders = {new_recorder(attempt_folder(root / name, draw.index)): sigma for name, sigma in NOISES.items()}
            worker = simulators.worker(draw.backend)
            with worker.stream(CollectService.attempt, None, draw.profile.model_dump(), draw.script) as items:
                for item, (recorder, sigma) in ((item, pair) for item in items for pair in recorders.items()):
                    if item["type"] == "observation":
                        seen = item["observed"]
                        images = {name: with_noise(rgb) if sigma else rgb for name, rgb in seen["images"].items()}
                        recorder.observe(Observation(seen["sim_time_s"], seen["physics_tick"], images, seen["robot"]))
                    elif item["type"] == "command":
                        recorder.command(item["applied"])
            for recorder in recorders:
                recorder.finish({"success": True})


def repeat(source: Path, root: Path, count: int) -> None:
    """A collection of `count` episodes that share the files of those in `source`."""
    originals = sorted(attempt_folder(source, 0).parent.iterdir())
    for draw in range(count):
        original, folder = originals[draw % len(originals)], attempt_folder(root, draw)
        folder.mkdir(parents=True)
        for name in ("trajectory.hdf5", "events.jsonl"):
            os.link(original / name, folder / name)
        manifest = json.loads((original / "episode.json").read_text())
        (folder / "episode.json").write_text(json.dumps(manifest | {"episode_id": f"repeat-{draw}"}))


def to_and_fro(step: int, count: int) -> int:
    return min(step % (2 * count), 2 * count - 1 - step % (2 * count))


def lengthen(source: Path, folder: Path, rows: int) -> None:
    """An episode of `rows` rows that plays one from `source` forwards and backwards."""
    recording = Recording(attempt_folder(source, 0))
    count = recording.manifest.observations
    stored = {camera: list(recording.jpegs(camera, range(count))) for camera in recording.manifest.camera_keys}

    with new_recorder(folder) as recorder:
        for step in range(rows + 1):
            state = np.sin(step / 20 + np.arange(8)).astype(np.float32)
            images = {camera: files[to_and_fro(step, count)] for camera, files in stored.items()}
            recorder.observe(Observation(step / 30, step, images, {"policy_state": state}))
            recorder.command(state) if step < rows else recorder.finish({"success": True})


def recorded_frames(episode: Path, camera: str) -> Iterator[np.ndarray]:
    recording = Recording(episode)
    return (
        jpeg.decode_rgb(data, (640, 640)) for data in recording.jpegs(camera, range(recording.manifest.transitions))
    )
