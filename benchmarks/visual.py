"""The benchmarks of `qa` and `diff-gifs`: RGBA pairs at 1280 × 720, with sensor noise, every one of which differs."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import textured
from benchmarks.conversion import PEERS
from benchmarks.footage import to_and_fro
from benchmarks.measuring import ALL_CORES, SIM_ASSETS, Figure, measure
from benchmarks.sizes import FULL
from sim_assets.api import collect, render
from sim_assets.simulation.capture_files import CaptureWriter

PAIRS = FULL.pairs
_DIFFERENT_MOSAICS = 6
# The job as Isaac Sim's script does it: a difference per pair, amplified, then one animation.
_IMAGEMAGICK = """set -e; cd "$1"
for path in captured/front/rgb/rgb_*.png; do
  name=${path##*/}
  composite -compose difference "$path" "golden/front/rgb/$name" "magick/$name"
  convert "magick/$name" -evaluate multiply 10 "magick/$name"
done
convert -delay 20 -loop 0 magick/rgb_*.png magick/animation.gif"""


def make_pairs(work: Path, count: int) -> None:
    """So many pairs in `short`, and ten times as many in `long`. The capture is one step late."""
    (work / "small.yaml").write_text("resolution: [16, 16]\nshadow_size: 0\ncamera_keys: [image_opposite]")
    (work / "wide.yaml").write_text("resolution: [720, 1280]\ncamera_keys: [image_opposite]")
    (episode,) = collect(work / "in", attempts=1, profile=work / "small.yaml")
    render(episode.path, work / "frames", observations=range(40, 41 + count), profile=work / "wide.yaml", kinds=["rgb"])
    random, frames = np.random.default_rng(0), sorted(work.glob("frames/*/rgb/*.png"))
    for side, chosen in (("golden", frames[:-1]), ("captured", frames[1:])):
        for root in ("short", "long"):
            (work / root / side / "front/rgb").mkdir(parents=True)
        for number, path in enumerate(chosen):
            rgb = np.asarray(Image.open(path)) + random.normal(0.5, 1, (720, 1280, 3))
            Image.fromarray(rgb.clip(0, 255).astype(np.uint8)).convert("RGBA").save(
                work / f"short/{side}/front/rgb/rgb_{number:04d}.png", compress_level=3
            )
        for number in range(10 * count):
            original = work / f"short/{side}/front/rgb/rgb_{to_and_fro(number, count):04d}.png"
            os.link(original, work / f"long/{side}/front/rgb/rgb_{number:04d}.png")


def make_textured_pairs(root: Path, pattern: str, as_we_render: bool) -> None:
    """Mosaics of those real renders. The capture is shifted by a pixel. Our own PNGs decode fastest."""
    tiles = [np.asarray(Image.open(path).convert("RGB")) for path in sorted(textured.SAMPLES.glob(pattern))]
    height, width, _ = tiles[0].shape
    random = np.random.default_rng(0)
    writers = [CaptureWriter(root / side, ["front"], ["rgb"], ["BACKGROUND"]) for side in ("golden", "captured")]
    for number in range(_DIFFERENT_MOSAICS):
        chosen = random.integers(len(tiles), size=(720 // height + 1, 1280 // width + 1))
        mosaic = np.vstack([np.hstack([tiles[tile] for tile in row]) for row in chosen])
        for shift, side in enumerate(("golden", "captured")):
            picture = mosaic[:720, shift : 1280 + shift]
            path = root / side / f"front/rgb/rgb_{number:04d}.png"
            if as_we_render:
                writers[shift].write("front", "rgb", number, picture)
            else:
                Image.fromarray(picture).convert("RGBA").save(path)
            for copy in range(number + _DIFFERENT_MOSAICS, PAIRS, _DIFFERENT_MOSAICS):
                os.link(path, path.with_name(f"rgb_{copy:04d}.png"))


def textured_gifs(work: Path) -> Iterator[Figure]:
    for name, pattern, as_we_render in (
        ("Isaac Sim's wood grain", "public/replicator-fruit/*/*/rgb/*.png", False),
        ("path-traced noise", "path-traced/golden_1/*/rgb/*.png", True),
    ):
        title = f"`diff-gifs` on {name}, shifted by a pixel: CPU against the decoding"
        if not textured.SAMPLES.is_dir():
            yield Figure(title, f"not run: {textured.SAMPLES} is missing")
            continue
        root = work / name
        make_textured_pairs(root, pattern, as_we_render)
        decoding = float(measure(sys.executable, PEERS, "decode", root).output)
        cost = measure(*SIM_ASSETS, "diff-gifs", root / "captured", root / "golden").cpu_s
        measured = (
            f"{cost / decoding:.2f} times ({1000 * cost / PAIRS:.0f} and {1000 * decoding / PAIRS:.0f} ms a pair)"
        )
        yield Figure(title, measured, "2 times", cost <= 2 * decoding)


def qa(recordings: Path, work: Path) -> Iterator[Figure]:
    make_pairs(work, PAIRS)
    short = work / "short"
    decoding = float(measure(sys.executable, PEERS, "decode", short).output)
    yield Figure("Pillow decoding a pair", f"{1000 * decoding / PAIRS:.0f} ms")
    costs = {}
    for command, arguments, factor in (("diff-gifs", (), 2), ("qa", ("--golden",), 2.5)):
        cost, long = (
            measure(*SIM_ASSETS, command, root / "captured", *arguments, root / "golden", exits=(0, 1))
            for root in (short, work / "long")
        )
        costs[command] = cost.cpu_s
        measured = f"{cost.cpu_s / decoding:.2f} times ({1000 * cost.cpu_s / PAIRS:.0f} ms a pair)"
        yield Figure(f"`{command}`: CPU against that", measured, f"{factor} times", cost.cpu_s <= factor * decoding)
        yield Figure(f"`{command}`: cores in use at 600 pairs", f"{long.cpu_s / long.wall_s:.1f} of {len(ALL_CORES)}")
        yield Figure(
            f"`{command}`: peak memory, 60 and 600 pairs",
            f"{cost.peak_mb:.0f} and {long.peak_mb:.0f} MB",
            "400 MB",
            long.peak_mb < 400,
        )
    yield from textured_gifs(work)
    if not shutil.which("composite"):
        yield Figure("`diff-gifs` against ImageMagick", "not run: ImageMagick is not installed")
        return
    (short / "magick").mkdir()
    theirs = measure(shutil.which("bash"), "-c", _IMAGEMAGICK, "bash", short).cpu_s
    measured = f"{theirs / costs['diff-gifs']:.1f} times less ({1000 * theirs / PAIRS:.0f} ms a pair)"
    yield Figure("`diff-gifs`: CPU against ImageMagick", measured, "20 times less", theirs >= 20 * costs["diff-gifs"])
