"""The benchmarks of `export` and `to-lerobot`. Each takes the footage's folder and an empty one to work in."""

import json
import os
import pickle
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import cv2
import h5py
import numpy as np

from benchmarks import footage, textured
from benchmarks.measuring import ALL_CORES, SIM_ASSETS, TODAY, Code, Cost, Figure, measure
from benchmarks.sizes import FULL
from sim_assets.episodes.formats.source.manifest import STANDARD_CAMERAS
from sim_assets.episodes.formats.source.recording import Recording
from sim_assets.media import probe

PEERS = Path(__file__).with_name("peers.py")
LEROBOT = Path(__file__).parents[1] / ".envs/lerobot-0.7.1/bin/python"
_CAMERAS = {"fixed cameras": STANDARD_CAMERAS[:4], "wrist camera": STANDARD_CAMERAS[4:]}


def _to_lerobot(exports: Path, out_root: Path, code: Code, cores: int | None = None) -> Cost:
    options = ("--dataset", exports, "--family", footage.FAMILY, "--out-root", out_root)
    return measure(*code.sim_assets, "to-lerobot", *options, cores=cores)


def convert(collection: Path, work: Path, cores: int | None = None, code: Code = TODAY) -> list[Cost]:
    """The costs of `export` and of `to-lerobot`."""
    exporting = measure(*code.sim_assets, "export", collection, work / "exports", "--accepted-datagen", cores=cores)
    return [exporting, _to_lerobot(work / "exports", work / "datasets", code, cores)]


class _Quality(NamedTuple):
    size: int
    psnr: float


def _quality(collection: Path, videos_of: Callable[[str], list[Path]], cameras: tuple[str, ...]) -> _Quality:
    """Of those cameras together. `videos_of` gives a camera's files, which hold its episodes in order."""
    size, errors = 0, []
    for camera in cameras:
        size += sum(path.stat().st_size for path in videos_of(camera))
        folders = (footage.attempt_folder(collection, draw) for draw in range(footage.EPISODES))
        recorded = chain.from_iterable(footage.recorded_frames(folder, camera) for folder in folders)
        for frame, rgb in zip(chain.from_iterable(map(probe.decode, videos_of(camera))), recorded, strict=True):
            errors.append(cv2.norm(frame.to_ndarray(format="rgb24"), rgb, cv2.NORM_L2SQR) / rgb.size)
    return _Quality(size, 10 * np.log10(255**2 / np.mean(errors)))


def _qualities(collection: Path, root: Path, pattern: str = "**/{}.mp4") -> dict[str, _Quality]:
    def videos_of(camera: str) -> list[Path]:
        return sorted(root.glob(pattern.format(camera)))

    return {group: _quality(collection, videos_of, cameras) for group, cameras in _CAMERAS.items()}


def _quality_against(name: str, ours: _Quality, theirs: _Quality, *, has_targets: bool) -> Iterator[Figure]:
    size = Figure(f"{name}: size", f"{ours.size / theirs.size:.2f} times")
    psnr = Figure(f"{name}: PSNR", f"{ours.psnr - theirs.psnr:+.2f} dB ({ours.psnr:.2f} against {theirs.psnr:.2f})")
    yield replace(size, target="1.15 times", met=ours.size <= 1.15 * theirs.size) if has_targets else size
    yield replace(psnr, target="-0.3 dB", met=ours.psnr >= theirs.psnr - 0.3) if has_targets else psnr


def speed(recordings: Path, work: Path) -> Iterator[Figure]:
    for kind in footage.NOISES:
        yield from against_peers(kind, recordings / kind, work / kind)
        if LEROBOT.exists():
            yield from _reading(kind, work / kind)
    for kind in textured.PAINTERS:
        if not textured.SAMPLES.is_dir():
            yield Figure(kind, f"not run: {textured.SAMPLES} is missing")
            continue
        textured.record(kind, recordings / kind)
        yield from against_peers(kind, recordings / kind, work / kind)


def against_peers(kind: str, collection: Path, folder: Path) -> Iterator[Figure]:
    """The plain route and LeRobot's writer, on one kind of footage."""
    ours = _Ours.measured(kind, collection, folder)
    yield from _against_plain(ours)
    if LEROBOT.exists():
        yield from _against_lerobot(ours)
    else:
        yield Figure(f"{kind}: against LeRobot", f"not run: {LEROBOT} is missing")


class _Ours(NamedTuple):
    """What `export` and `to-lerobot` made of one kind of footage."""

    kind: str
    collection: Path
    folder: Path
    episodes: list[Recording]
    cpu_s: float
    qualities: dict[str, _Quality]

    @classmethod
    def measured(cls, kind: str, collection: Path, folder: Path) -> "_Ours":
        episodes = [Recording(footage.attempt_folder(collection, draw)) for draw in range(footage.EPISODES)]
        cpu_s = sum(cost.cpu_s for cost in convert(collection, folder))
        return cls(kind, collection, folder, episodes, cpu_s, _qualities(collection, folder / "exports"))

    def cpu_against(self, peer: str, theirs_s: float, factor: int) -> Figure:
        images = sum(episode.manifest.transitions for episode in self.episodes) * len(STANDARD_CAMERAS)
        each = f"{1000 * self.cpu_s / images:.1f} against {1000 * theirs_s / images:.1f} ms"
        ratio = theirs_s / self.cpu_s
        name = f"{self.kind}: CPU per image, against {peer}"
        return Figure(name, f"{ratio:.2f} times less ({each})", f"{factor} times less", ratio >= factor)


def _against_plain(ours: _Ours) -> Iterator[Figure]:
    cost = measure(sys.executable, PEERS, "plain", ours.collection, ours.folder / "plain")
    yield ours.cpu_against("the plain route", cost.cpu_s, 3)
    for group, plain in _qualities(ours.collection, ours.folder / "plain").items():
        name = f"{ours.kind}, {group}, against the plain route"
        yield from _quality_against(name, ours.qualities[group], plain, has_targets=True)


def _against_lerobot(ours: _Ours) -> Iterator[Figure]:
    folder = ours.folder
    files = [
        {camera: list(episode.jpegs(camera, range(episode.manifest.transitions))) for camera in STANDARD_CAMERAS}
        for episode in ours.episodes
    ]
    (folder / "frames.pickle").write_bytes(pickle.dumps(files))
    printed = measure(LEROBOT, PEERS, "lerobot", folder / "frames.pickle", folder / "theirs").output
    yield ours.cpu_against("LeRobot's writer", float(printed.splitlines()[-1]), 2)
    for group, theirs in _qualities(ours.collection, folder / "theirs", "videos/*.{}/*/*.mp4").items():
        name = f"{ours.kind}, {group}, against LeRobot's writer"
        yield from _quality_against(name, ours.qualities[group], theirs, has_targets=False)


def _reading(noise: str, folder: Path) -> Iterator[Figure]:
    """The same dataset twice: with our videos, and with the plain route's."""
    ours = folder / "datasets" / footage.FAMILY
    baseline = Path(shutil.copytree(ours, folder / "baseline"))
    for path in baseline.rglob("*.mp4"):
        camera, draw = path.parts[-3].rpartition(".")[2], int(path.stem.removeprefix("file-"))
        shutil.copy(folder / f"plain/traj_{draw:06d}_g0/{camera}.mp4", path)
    for backend in ("torchcodec", "pyav"):
        mine, theirs = json.loads(measure(LEROBOT, PEERS, "read", backend, ours, baseline).output.splitlines()[-1])
        measured = f"{mine / theirs:.2f} times ({1000 * mine:.0f} against {1000 * theirs:.0f} ms a row)"
        yield Figure(f"{noise}: random read, {backend}", measured, "1 time", mine <= theirs)


def cores(recordings: Path, work: Path) -> Iterator[Figure]:
    count = len(ALL_CORES)
    footage.repeat(recordings / "noisy", work / "in", 3 * count)
    many, one = (convert(work / "in", work / str(cores), cores) for cores in (count, 1))
    many_s, one_s = (sum(cost.wall_s for cost in costs) for costs in (many, one))
    measured = f"{one_s / many_s:.1f} times faster ({many_s:.1f} against {one_s:.1f} s, {3 * count} episodes)"
    yield Figure(
        f"{count} cores against one", measured, "10 times on 16", one_s / many_s >= 10 if count >= 16 else None
    )
    images = 3 * count * len(STANDARD_CAMERAS) * Recording(footage.attempt_folder(work / "in", 0)).manifest.transitions
    yield Figure(
        "CPU per image on one core, on that collection", f"{1000 * sum(cost.cpu_s for cost in one) / images:.1f} ms"
    )
    yield Figure(f"Peak memory on {count} cores", f"{many[0].peak_mb:.0f} MB")


def export_to_repeat(recordings: Path, work: Path) -> Path:
    footage.lengthen(recordings / "noisy", work / "episode", 300)
    measure(*SIM_ASSETS, "export", work / "episode", work / "original")
    return work / "original"


def build_and_append(original: Path, work: Path, count: int, code: Code) -> tuple[Cost, list[Cost]]:
    """The costs of a dataset of so many copies of an export, and of adding three more, one at a time."""
    meta = json.loads((original / "meta.json").read_text())

    def add(number: int) -> None:
        folder = work / f"exports/{footage.FAMILY}/task_{number // 100:04d}/traj_{number:06d}_g0"
        folder.mkdir(parents=True)
        for path in original.iterdir():
            if path.name != "meta.json":
                os.link(path, folder / path.name)
        (folder / "meta.json").write_text(json.dumps(meta | {"source_episode_id": f"copy-{number}"}))

    for number in range(count):
        add(number)
    building = _to_lerobot(work / "exports", work / "out", code)
    appends = []
    for number in range(count, count + 3):
        add(number)
        appends.append(_to_lerobot(work / "exports", work / "out", code))
    return building, appends


def append(recordings: Path, work: Path) -> Iterator[Figure]:
    building, costs = build_and_append(export_to_repeat(recordings, work), work, FULL.dataset_episodes, TODAY)
    yield Figure(f"Building a dataset of {FULL.dataset_episodes:,} episodes", f"{building.wall_s:.1f} s")
    median = sorted(cost.wall_s for cost in costs)[1]
    yield Figure("Adding one episode to it (median of 3)", f"{median:.2f} s", "3 s", median < 3)
    yield Figure("Peak memory of that", f"{max(cost.peak_mb for cost in costs):.0f} MB")


def memory(recordings: Path, work: Path) -> Iterator[Figure]:
    peaks = []
    for rows in (450, 4500):
        footage.lengthen(recordings / "noisy", footage.attempt_folder(work / f"in{rows}", 0), rows)
        peaks.append(max(cost.peak_mb for cost in convert(work / f"in{rows}", work / f"out{rows}", cores=1)))
    short, long = peaks
    met = max(peaks) <= 1.2 * min(peaks) and max(peaks) < 500
    yield Figure(
        "Peak memory of one worker, 450 and 4,500 rows", f"{short:.0f} and {long:.0f} MB", "within 20%, 500 MB", met
    )


def write_large_demo(recordings: Path, path: Path, rows: int) -> Path:
    frames = list(islice(footage.recorded_frames(footage.attempt_folder(recordings / "noisy", 0), "wrist_image"), 50))
    with h5py.File(path, "w") as file:
        demo = file.create_group("data/demo_0")
        file["data"].attrs["env_args"] = json.dumps({"type": 2, "sim_args": {"dt": 0.05, "decimation": 1}})
        demo["actions"] = demo["obs/joint_pos"] = np.sin(np.arange(rows * 8).reshape(-1, 8) / 100)
        images = demo.create_dataset("obs/camera", (rows, 640, 640, 3), np.uint8)
        for row in range(rows):
            images[row] = frames[footage.to_and_fro(row, len(frames))]
    return path


def large_demo(recordings: Path, work: Path) -> Iterator[Figure]:
    peaks = []
    for rows in (FULL.demo_rows // 10, FULL.demo_rows):
        path = write_large_demo(recordings, work / f"{rows}.hdf5", rows)
        peaks.append(measure(*SIM_ASSETS, "export", path, work / f"out{rows}").peak_mb)
    size_gb = path.stat().st_size / 1e9
    name = f"Peak memory of `export`, demo files of {size_gb / 10:.1f} and {size_gb:.1f} GB"
    yield Figure(name, "{:.0f} and {:.0f} MB".format(*peaks), "within 20%", peaks[1] <= 1.2 * peaks[0])
