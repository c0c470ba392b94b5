"""The benchmarks of the graph itself: the sensor, `run` and the daemon, on large collections."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks import footage, homes
from benchmarks.conversion import convert
from benchmarks.measuring import TODAY, Figure
from benchmarks.sizes import FULL, Sizes


def sensor(work: Path, sizes: Sizes) -> Iterator[Figure]:
    source = homes.tiny_collection(work / "in", sizes.watched_episodes)
    ticks = homes.sensor_ticks(TODAY, work / "home", source)
    yield Figure(
        f"First sight of {sizes.watched_episodes:,} episodes, 200 to a task: longest tick",
        f"{ticks.longest_first_s:.1f} s",
        "well inside 60 s",
        ticks.longest_first_s < 40,
    )
    yield Figure(
        "Idle tick on them (median of 3)",
        f"{ticks.median_idle_s:.1f} s, opening {ticks.opened_when_idle} HDF5 files",
        "5 s, none",
        ticks.median_idle_s < 5 and not ticks.opened_when_idle,
    )


def growth(work: Path, sizes: Sizes) -> Iterator[Figure]:
    """The families stay five, so each dataset grows tenfold too."""
    many = sizes.grown_episodes
    few = many // 10
    small = homes.export_then_run(TODAY, work / "small", homes.tiny_collection(work / "few", few))
    large = homes.export_then_run(TODAY, work / "large", homes.tiny_collection(work / "many", many))
    short = sum(cost.wall_s for cost in small)
    long = sum(cost.wall_s for cost in large)
    measured = f"{long / short:.1f} times ({short:.0f} and {long:.0f} s)"
    yield Figure(f"The whole graph on {few:,} and on {many:,} episodes", measured, "about 10 times", long <= 11 * short)
    parts = ("reading and exporting", "building the datasets and the rest")
    for name, less, more in zip(parts, small, large, strict=True):
        measured = f"{less.peak_mb:.0f} and {more.peak_mb:.0f} MB"
        yield Figure(f"Peak memory of {name}", measured, "within 20%", more.peak_mb <= 1.2 * less.peak_mb)
    seconds = homes.idle_runs(TODAY, work / "large")
    yield Figure(f"`run` with nothing to do, {many:,} episodes (median of 3)", f"{seconds:.1f} s", "10 s", seconds < 10)


def latency(recordings: Path, work: Path) -> Iterator[Figure]:
    seconds = homes.worst_latency(TODAY, recordings, work, FULL.arrivals, FULL.quiet_s)
    name = f"One new full-size episode to a published dataset, daemon running (worst of {FULL.arrivals})"
    yield Figure(name, f"{seconds:.0f} s", "90 s", seconds < 90)


def overhead(recordings: Path, work: Path) -> Iterator[Figure]:
    footage.repeat(recordings / "noisy", work / "in", FULL.graph_episodes)
    graph = homes.run(TODAY, homes.configure(work / "home", work / "in", **homes.NO_GPU_OPS)).cpu_s
    bare = sum(cost.cpu_s for cost in convert(work / "in", work))
    name = f"CPU of `run` against `export` and `to-lerobot`, {FULL.graph_episodes} full-size episodes"
    yield Figure(name, f"{graph / bare - 1:+.0%} ({graph:.0f} against {bare:.0f} s)", "+15%", graph <= 1.15 * bare)
