"""Usage: python -m benchmarks [NAME...] [--footage FOLDER]"""

import argparse
import sys
import tempfile
from pathlib import Path

import av

from benchmarks import conversion, faults, footage, rendering, scale, visual
from benchmarks.measuring import ALL_CORES

_ON_FOOTAGE = (
    *(conversion.speed, conversion.cores, conversion.append, conversion.memory, conversion.large_demo),
    *(scale.overhead, scale.latency),
)
BENCHMARKS = {
    each.__name__: each
    for each in (*_ON_FOOTAGE, rendering.render, visual.qa, faults.causes, scale.sensor, scale.growth)
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Prints a Markdown table, and exits 1 if a target is missed.")
    parser.add_argument("names", nargs="*", help=f"Any of {', '.join(BENCHMARKS)}. Default: all.")
    parser.add_argument("--footage", type=Path, help="Keep the recordings here, to save rendering them next time.")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark `{min(unknown)}`")

    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        recordings = arguments.footage or Path(scratch, "footage")
        print(f"{len(ALL_CORES)} cores, Python {sys.version.split()[0]}, av {av.__version__}\n")
        print("| Measure | Measured | Target | |\n|---|---|---|---|")
        for name in arguments.names or BENCHMARKS:
            if BENCHMARKS[name] in _ON_FOOTAGE:
                footage.record(recordings)
            with tempfile.TemporaryDirectory(dir=recordings.parent) as work:
                for figure in BENCHMARKS[name](recordings, Path(work)):
                    verdict = "" if figure.met is None else "met" if figure.met else "MISSED"
                    print(f"| {figure.name} | {figure.measured} | {figure.target} | {verdict} |", flush=True)
                    missed |= verdict == "MISSED"
    sys.exit(missed)


main()
