"""Every benchmark's workload under the release and under today's code, on the same inputs.

A workload makes its inputs once, and returns a trial: a function that runs one side's code in an empty folder.
Whatever a trial measures is better when it is lower.
"""

import json
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks import conversion, faults, footage, homes, visual
from benchmarks.measuring import ALL_CORES, RELEASE, TODAY, Code, Cost, Figure, measure
from benchmarks.sizes import Sizes
from sim_assets.api import collect

ROUNDS = 3


@dataclass(frozen=True)
class Quantity:
    name: str
    unit: str
    share: float = 0.1
    """How much worse than the release it may be and still count as noise."""
    extra: float = 0
    """Noise that does not grow with the quantity, in its unit."""

    def allows(self, today: float, released: float) -> bool:
        return today <= released * (1 + self.share) + self.extra


Trial = Callable[[Code, Path], dict[Quantity, float]]


def _cpu_and_memory(name: str, *costs: Cost) -> dict[Quantity, float]:
    return {
        Quantity(f"{name}: CPU", "s"): sum(cost.cpu_s for cost in costs),
        Quantity(f"{name}: peak memory", "MB"): max(cost.peak_mb for cost in costs),
    }


def speed(recordings: Path, inputs: Path, sizes: Sizes) -> Trial:
    def trial(code: Code, work: Path) -> dict[Quantity, float]:
        found = {}
        for noise in footage.NOISES:
            found |= _cpu_and_memory(noise, *conversion.convert(recordings / noise, work / noise, code=code))
            size = sum(path.stat().st_size for path in (work / noise / "exports").rglob("*.mp4"))
            found[Quantity(f"{noise}: size of the videos", "MB", share=0.01)] = size / 1e6
        return found

    return trial


def cores(recordings: Path, inputs: Path, sizes: Sizes) -> Trial:
    footage.repeat(recordings / "noisy", inputs, sizes.episodes_per_core * len(ALL_CORES))

    def trial(code: Code, work: Path) -> dict[Quantity, float]:
        seconds = sum(cost.wall_s for cost in conversion.convert(inputs, work, code=code))
        return {Quantity(f"time on {len(ALL_CORES)} cores", "s"): seconds}

    return trial


def append(recordings: Path, inputs: Path, sizes: Sizes) -> Trial:
    original = conversion.export_to_repeat(recordings, inputs)

    def trial(code: Code, work: Path) -> dict[Quantity, float]:
        building, appends = conversion.build_and_append(original, work, sizes.dataset_episodes, code)
        return {
            Quantity(f"building from {sizes.dataset_episodes:,} exports", "s"): building.wall_s,
            Quantity("adding one", "s"): statistics.median(cost.wall_s for cost in appends),
            Quantity("adding one: peak memory", "MB"): max(cost.peak_mb for cost in appends),
        }

    return trial


def memory(recordings: Path, inputs: Path, sizes: Sizes) -> Trial:
    footage.lengthen(recordings / "noisy", footage.attempt_folder(inputs, 0), sizes.episode_rows)

    def trial(code: Code, work: Path) -> dict[Quantity, float]:
        costs = conversion.convert(inputs, work, cores=1, code=code)
        return _cpu_and_memory(f"{sizes.episode_rows:,} rows on one core", *costs)

    return trial


def large_demo(recordings: Path, inputs: Path, sizes: Sizes) -> Trial:
    demo = conversion.write_large_demo(recordings, inputs / "demo.hdf5", sizes.demo_rows)

    def trial(code: Code, work: Path) -> dict[Quantity, float]:
        return _cpu_and_memory(f"{sizes.demo_rows:,} rows", measure(*code.sim_assets, "export", demo, work / "out"))

    return trial


def overhead(recordings: Path, inputs: Path, sizes: Sizes) -> Trial:
    footage.repeat(recordings / "noisy", inputs, sizes.graph_episodes)

    def trial(code: Code, work: Path) -> dict[Quantity, float]:
        cost = homes.run(code, homes.configure(work, inputs, **homes.NO_GPU_OPS))
        return _cpu_and_memory(f"`run` on {sizes.graph_episodes} full-size episodes", cost)

    return trial


def latency(recordings: Path, inputs: Path, sizes: Sizes) -> Trial:
    def trial(code: Code, work: Path) -> dict[Quantity, float]:
        seconds = homes.worst_latency(code, recordings, work, sizes.arrivals, sizes.quiet_s)
        return {Quantity("from arrival to dataset", "s", extra=10): seconds}  # it may just miss a tick

    return trial


def render(recordings: Path, inputs: Path, sizes: Sizes) -> Trial:
    profile = inputs / "tiny.yaml"
    profile.write_text("resolution: [16, 16]\nshadow_size: 0")
    (episode,) = collect(inputs / "collection", attempts=1, profile=profile)
    observations = range(min(sizes.observations, episode.steps))

    def trial(code: Code, work: Path) -> dict[Quantity, float]:
        options = ("--source-profile", "mujoco", "--kinds", "rgb", "--observations", *observations)
        cost = measure(*code.sim_assets, "render", episode.path, work / "out", *options)
        name = f"{len(observations)} observations"
        return {Quantity(f"{name}: time", "s"): cost.wall_s, Quantity(f"{name}: peak memory", "MB"): cost.peak_mb}

    return trial


def qa(recordings: Path, inputs: Path, sizes: Sizes) -> Trial:
    visual.make_pairs(inputs, sizes.pairs)
    captured = inputs / "short/captured"
    golden = inputs / "short/golden"

    def trial(code: Code, work: Path) -> dict[Quantity, float]:
        report = work / "report/qa.json"
        checking = measure(*code.sim_assets, "qa", captured, "--golden", golden, "--report-path", report, exits=(0, 1))
        animating = measure(*code.sim_assets, "diff-gifs", captured, golden, "--output", work / "gifs")
        return _cpu_and_memory("`qa`", checking) | _cpu_and_memory("`diff-gifs`", animating)

    return trial


def causes(recordings: Path, inputs: Path, sizes: Sizes) -> Trial:
    cases = list(faults.plant(faults.REPORTED_SEEDS[: sizes.cases], inputs, episodes=1))

    def trial(code: Code, work: Path) -> dict[Quantity, float]:
        def judge(case: Path, run: str) -> dict:
            options = ("--golden", case / "golden", "--report-path", work / case.name / run / "qa.json", "--json")
            return json.loads(measure(*code.sim_assets, "qa", case / run, *options, exits=(0, 1)).output)

        errors = dict.fromkeys(("faults missed", "wrong causes", "false alarms"), 0)
        for fault, case in cases:
            report = judge(case, "faulty")
            errors["faults missed"] += report["verdict"] != "FAIL"
            errors["wrong causes"] += [cause["name"] for cause in report["causes"][:1]] != [faults.FAULTS[fault][1]]
            errors["false alarms"] += judge(case, "clean")["verdict"] == "FAIL"
        return {Quantity(name, f"of {len(cases)}", share=0): count for name, count in errors.items()}

    return trial


def sensor(recordings: Path, inputs: Path, sizes: Sizes) -> Trial:
    source = homes.tiny_collection(inputs / "in", sizes.watched_episodes)

    def trial(code: Code, work: Path) -> dict[Quantity, float]:
        ticks = homes.sensor_ticks(code, work / "home", source)
        return {
            Quantity(f"first sight of {sizes.watched_episodes:,} episodes", "s", extra=0.1): ticks.longest_first_s,
            Quantity("idle tick", "s", extra=0.1): ticks.median_idle_s,
            Quantity("HDF5 opened when idle", "files", share=0): ticks.opened_when_idle,
        }

    return trial


def growth(recordings: Path, inputs: Path, sizes: Sizes) -> Trial:
    source = homes.tiny_collection(inputs / "in", sizes.grown_episodes)

    def trial(code: Code, work: Path) -> dict[Quantity, float]:
        exporting, rest = homes.export_then_run(code, work / "home", source)
        found = _cpu_and_memory(f"exporting {sizes.grown_episodes:,} episodes", exporting)
        found |= _cpu_and_memory("their datasets and the rest", rest)
        found[Quantity("`run` with nothing to do", "s")] = homes.idle_runs(code, work / "home")
        return found

    return trial


WORKLOADS = {
    workload.__name__: workload
    for workload in (speed, cores, append, memory, large_demo, overhead, latency, render, qa, causes, sensor, growth)
}


def compare(name: str, recordings: Path, work: Path, sizes: Sizes) -> Iterator[Figure]:
    """While today's code looks worse, both sides run again in the other order, and each keeps its best."""
    inputs = work / "inputs"
    inputs.mkdir()
    trial = WORKLOADS[name](recordings, inputs, sizes)
    best: dict[Quantity, dict[Code, float]] = defaultdict(dict)
    order = [RELEASE, TODAY]
    for _ in range(ROUNDS):
        for code in order:
            with tempfile.TemporaryDirectory(dir=work) as folder:
                for quantity, value in trial(code, Path(folder)).items():
                    best[quantity][code] = min(value, best[quantity].get(code, value))
        if all(quantity.allows(values[TODAY], values[RELEASE]) for quantity, values in best.items()):
            break
        order.reverse()
    for quantity, values in best.items():
        yield _figure(name, quantity, values[TODAY], values[RELEASE])


def _figure(workload: str, quantity: Quantity, today: float, released: float) -> Figure:
    measured = f"{today:.4g} against {released:.4g} {quantity.unit}"
    if released:
        measured = f"{today / released:.2f} times ({measured})"
    target = f"{1 + quantity.share:g} times"
    if quantity.extra:
        target += f", plus {quantity.extra:g} {quantity.unit}"
    return Figure(f"`{workload}`, {quantity.name}", measured, target, quantity.allows(today, released))
