"""Packed datasets of many tiny episodes: a build's memory, the disk that appends add, and LeRobot's first open."""

import json
import shutil
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from benchmarks import homes
from benchmarks.conversion import LEROBOT, PEERS
from benchmarks.measuring import SIM_ASSETS, TODAY, Cost, Figure, measure
from benchmarks.sizes import Sizes
from sim_assets.api import to_lerobot

_FAMILY = "tiny"


class Exports:
    """Copies of one export, each with its own id. Links would hide what a build remembers of each file."""

    def __init__(self, folder: Path) -> None:
        self.root = folder / "exports"
        self.count = 0
        self._original = folder / "original"
        homes.record_tiny(folder / "episode")
        measure(*SIM_ASSETS, "export", folder / "episode", self._original)

    def add(self, count: int) -> None:
        meta = json.loads((self._original / "meta.json").read_text())
        for number in range(self.count, self.count + count):
            folder = self.root / f"{_FAMILY}/task_{number // 200:04d}/traj_{number:06d}_g0"
            shutil.copytree(self._original, folder, copy_function=shutil.copyfile)
            (folder / "meta.json").write_text(json.dumps(meta | {"source_episode_id": f"{number:032x}"}))
        self.count += count

    def build(self, out_root: Path, layout: str = "packed") -> Cost:
        options = ("--dataset", self.root, "--family", _FAMILY, "--out-root", out_root, "--layout", layout)
        cost = measure(*SIM_ASSETS, "to-lerobot", *options, "--json")
        assert json.loads(cost.output)["datasets"][0]["episodes"] == self.count, cost.output
        return cost


def _files(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]


def _kilobytes(folder: Path) -> float:
    """Of blocks on disk, the folders' too. A file with several links counts once."""
    return sum({status.st_ino: status.st_blocks for status in map(Path.lstat, folder.rglob("*"))}.values()) * 512 / 1000


def append_one(exports: Exports, out_root: Path) -> tuple[Cost, float]:
    """Also returns the kilobytes that it adds."""
    before = _kilobytes(out_root)
    exports.add(1)
    return exports.build(out_root), _kilobytes(out_root) - before


def append_many(exports: Exports, out_root: Path, count: int) -> Iterator[Figure]:
    """Every version is kept. The builds run in this process, to save starting one each time."""
    name = f"{count} appends to {exports.count:,} episodes"
    first = (out_root / _FAMILY).resolve()
    sizes = [_kilobytes(out_root)]
    for _ in range(count):
        exports.add(1)
        (dataset,) = to_lerobot(exports.root, _FAMILY, out_root, layout="packed").datasets
        sizes.append(_kilobytes(out_root))
    assert dataset.episodes == exports.count
    added = [after - before for before, after in pairwise(sizes)]
    copies = sum(added) / _kilobytes(dataset.path)
    measured = f"{sum(added) / 1000:.1f} MB, or {copies:.1f} copies of the last version; {max(added):.0f} kB at most"
    yield Figure(f"Disk added by {name}", measured, f"under {count // 4} copies", copies < count / 4)
    yield Figure("Files in a version, before and after", f"{len(_files(first))} and {len(_files(dataset.path))}")


def first_open(packed: Path, per_episode: Path, count: int) -> Iterator[Figure]:
    """`measure` gives each an empty cache."""
    costs = [measure(LEROBOT, PEERS, "open", root) for root in (packed, per_episode)]
    ours, theirs = (json.loads(cost.output.splitlines()[-1]) for cost in costs)
    assert ours["episodes"] == theirs["episodes"] == count
    name = f"CPU of LeRobot's first open of {count:,} episodes, packed against a file each"
    measured = f"{theirs['cpu_s'] / ours['cpu_s']:.1f} times less ({ours['cpu_s']:.1f} against {theirs['cpu_s']:.1f} s)"
    yield Figure(name, measured, "4 times less", theirs["cpu_s"] >= 4 * ours["cpu_s"])
    yield Figure("The same with Python's start and the imports", f"{costs[0].cpu_s:.1f} against {costs[1].cpu_s:.1f} s")
    files = len(_files(packed))
    yield Figure("Their files", f"{files} against {len(_files(per_episode)):,}", "under 1,000", files < 1000)


def _memory(name: str, small: Cost, large: Cost, *, has_target: bool) -> Figure:
    ratio = large.peak_mb / small.peak_mb
    measured = f"{small.peak_mb:.0f} and {large.peak_mb:.0f} MB ({ratio - 1:+.0%})"
    return Figure(name, measured, "within 30%", ratio <= 1.3) if has_target else Figure(name, measured)


def packed(work: Path, sizes: Sizes) -> Iterator[Figure]:
    few = Exports(work / "few")
    many = Exports(work / "many")
    few.add(sizes.dataset_episodes)
    many.add(10 * sizes.dataset_episodes)
    both = f"{few.count:,} and {many.count:,} episodes"
    small = few.build(work / "small")
    large = many.build(work / "large")
    yield _memory(f"Peak memory of `to-lerobot`, {both}", small, large, has_target=True)
    yield Figure("Its CPU", f"{small.cpu_s:.0f} and {large.cpu_s:.0f} s")

    if LEROBOT.exists():
        many.build(work / "each", "per_episode")
        yield from first_open(work / "large" / _FAMILY, work / "each" / _FAMILY, many.count)
    else:
        yield Figure("LeRobot's first open", f"not run: {LEROBOT} is missing")

    small, small_kb = append_one(few, work / "small")
    large, large_kb = append_one(many, work / "large")
    measured = f"{small_kb:.0f} and {large_kb:.0f} kB"
    yield Figure(f"Disk that one append adds to {both}", measured, "within 20%", large_kb <= 1.2 * small_kb)
    yield _memory("Peak memory of that append", small, large, has_target=False)
    yield from append_many(few, work / "small", sizes.appends)


def recipe_memory(work: Path, sizes: Sizes) -> Iterator[Figure]:
    """The `run` after a recipe is added to a current home. It shapes every episode, and builds the dataset."""
    counts = sizes.dataset_episodes, 10 * sizes.dataset_episodes
    costs = []
    for count in counts:
        source = homes.tiny_collection(work / f"in{count}", count)
        home = homes.configure(work / f"home{count}", source, **homes.NO_GPU_OPS)
        homes.run(TODAY, home)
        homes.configure(home, source, recipes={"all": {"families": ["*"]}}, **homes.NO_GPU_OPS)
        costs.append(homes.run(TODAY, home))
        assert json.loads((home / "datasets/all/meta/info.json").read_text())["total_episodes"] == count
    name = "Peak memory of `run` that builds a recipe, {:,} and {:,} episodes".format(*counts)
    yield _memory(name, *costs, has_target=True)
