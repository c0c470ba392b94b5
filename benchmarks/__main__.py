"""Usage: python -m benchmarks [NAME...] [--against-release] [--small] [--footage FOLDER] [--policy-python FILE]"""

import argparse
import compileall
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import av

from benchmarks import (
    causes,
    collecting,
    comparison,
    conversion,
    footage,
    growing_file,
    learning,
    packed,
    partitions,
    path_tracing,
    rendering,
    reviewing,
    scale,
    small_pictures,
    visual,
)
from benchmarks.measuring import ALL_CORES, RELEASE, TODAY, Figure
from benchmarks.sizes import FULL, SMALL

_ON_FOOTAGE = ("speed", "cores", "small_cores", "small_speed", "append", "memory", "large_demo", "overhead", "latency")
_OF_ONE_SIZE = {
    "speed": conversion.speed,
    "cores": conversion.cores,
    "small_cores": small_pictures.small_cores,
    "small_speed": small_pictures.small_speed,
    "append": conversion.append,
    "memory": conversion.memory,
    "large_demo": conversion.large_demo,
    "overhead": scale.overhead,
    "latency": scale.latency,
    "render": rendering.render,
    "path_traced": path_tracing.path_traced,
    "collect": collecting.collect,
    "qa": visual.qa,
    "causes": causes.causes,
}
_OF_ANY_SIZE = {
    "sensor": scale.sensor,
    "growth": scale.growth,
    "files": partitions.files,
    "tasks": partitions.tasks,
    "idle": partitions.idle,
    "packed": packed.packed,
    "recipe_memory": packed.recipe_memory,
    "review": reviewing.review,
    "one_more_demo": growing_file.one_more_demo,
}
_LEARNING = "learning"
_ALL = (*_OF_ONE_SIZE, *_OF_ANY_SIZE, _LEARNING)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Prints a Markdown table, and exits 1 if a target is missed.")
    parser.add_argument("names", nargs="*", help=f"Any of {', '.join(_ALL)}. Default: all.")
    parser.add_argument("--against-release", action="store_true", help="Show that no workload has got worse.")
    parser.add_argument("--small", action="store_true", help="Use reduced workloads.")
    parser.add_argument("--footage", type=Path, help="Keep the recordings here, to save rendering them next time.")
    parser.add_argument(
        "--policy-python", type=Path, default=learning.USUAL_PYTHON, help="For `learning`: has torch, av and pyarrow."
    )
    arguments = parser.parse_args()
    if arguments.against_release:
        known = list(comparison.WORKLOADS)
    elif arguments.small:
        known = [*_OF_ANY_SIZE, _LEARNING]
    else:
        known = list(_ALL)
    for name in arguments.names:
        if name not in known:
            parser.error(f"with these options, there is no benchmark `{name}`. Choose among: {', '.join(known)}")
    if arguments.names != [_LEARNING] and not (RELEASE.folder / "installed").exists():
        parser.error(f"{RELEASE.folder} is missing. `make bench` builds it")
    arguments.are_named = bool(arguments.names)
    arguments.names = arguments.names or known
    return arguments


def _figures(name: str, arguments: argparse.Namespace, recordings: Path, work: Path) -> Iterator[Figure]:
    sizes = SMALL if arguments.small else FULL
    if name in _ON_FOOTAGE:
        footage.record(recordings)
    if arguments.against_release:
        return comparison.compare(name, recordings, work, sizes)
    if name == _LEARNING:
        workload = learning.SMALL if arguments.small else learning.FULL
        return learning.learning(work, workload, arguments.policy_python, is_named=arguments.are_named)
    if name in _OF_ANY_SIZE:
        return _OF_ANY_SIZE[name](work, sizes)
    return _OF_ONE_SIZE[name](recordings, work)


def main() -> None:
    arguments = _parse_arguments()
    targets_apply = arguments.against_release or not arguments.small
    compileall.compile_dir(TODAY.folder / "sim_assets", quiet=1)  # as installing did for the release
    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        recordings = (arguments.footage or Path(scratch, "footage")).resolve()
        print(f"{len(ALL_CORES)} cores, Python {sys.version.split()[0]}, av {av.__version__}\n")
        print("| Measure | Measured | Target | |\n|---|---|---|---|")
        for name in arguments.names:
            with tempfile.TemporaryDirectory(dir=recordings.parent) as work:
                for figure in _figures(name, arguments, recordings, Path(work)):
                    verdict = ""
                    if targets_apply and figure.met is not None:
                        verdict = "met" if figure.met else "MISSED"
                    print(f"| {figure.name} | {figure.measured} | {figure.target} | {verdict} |", flush=True)
                    missed |= verdict == "MISSED"
    sys.exit(missed)


main()
