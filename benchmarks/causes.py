"""The benchmark `causes`: how well `qa` finds and explains faults, on three scenes and with both renderers.

The rules are tuned on the workcell and the Panda. The targets are for ALOHA; docs/performance.md says how far that
is still an unseen scene.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from benchmarks import fault_scenes
from benchmarks.fault_runs import LABELLED, RASTERISED, shots
from benchmarks.measuring import Figure
from benchmarks.repeats_cost import repeats_cost
from sim_assets.api import qa
from sim_assets.simulation.simulators import Simulators

_TUNED_ON = ((fault_scenes.workcell, 4), (fault_scenes.panda, 3))
_HELD_OUT = (fault_scenes.aloha, 7)


@dataclass(frozen=True)
class Run:
    is_traced: bool
    fault: str | None
    """None if it is clean."""
    failed: bool
    failed_with_fewer: bool
    """With one repeat if it is path-traced, and else with none."""
    cause: str | None
    expected_cause: str | None = None
    names_object: bool | None = None
    """Given a segmentation; None if no object was changed."""


def judged(shot: Path, work: Path) -> Iterator[Run]:
    """The verdicts come from the colour pictures alone, since a segmentation would give a changed object away."""
    is_traced = not shot.name.startswith(RASTERISED)
    repeats = sorted(shot.glob("repeat_*"))

    def check(capture: Path, repeats: Sequence[Path]) -> dict:
        return qa(capture, golden=capture.with_name("golden"), repeats=repeats, report_path=work / "report.json")

    def outcome(name: str) -> tuple[bool, bool, str | None]:
        report = check(shot / name, repeats)
        with_fewer = check(shot / name, repeats[: 1 if is_traced else 0])
        cause = report["causes"][0]["name"] if report["causes"] else None
        return report["verdict"] == "FAIL", with_fewer["verdict"] == "FAIL", cause

    for number, planted in enumerate(json.loads((shot / "faults.json").read_text())):
        yield Run(is_traced, None, *outcome(f"clean_{number}"))
        names_object = None
        if planted["object"]:
            named = [cause.get("object") for cause in check(shot / LABELLED / f"faulty_{number}", repeats)["causes"]]
            names_object = next(filter(None, named), None) == planted["object"]
        yield Run(is_traced, planted["fault"], *outcome(f"faulty_{number}"), planted["cause"], names_object)


def _share(
    name: str, outcomes: Sequence[bool], target: str = "", is_met: Callable[[float], bool] | None = None
) -> Figure:
    share = sum(outcomes) / len(outcomes)
    return Figure(name, f"{sum(outcomes)} of {len(outcomes)} ({share:.1%})", target, is_met(share) if is_met else None)


def figures(scene: str, runs: Sequence[Run], has_targets: bool) -> Iterator[Figure]:
    faulty = [run for run in runs if run.fault]
    traced_clean = [run for run in runs if run.is_traced and not run.fault]
    by_fault = defaultdict(list)
    for run in faulty:
        by_fault[run.fault].append(run)
    for fault, own in by_fault.items() if has_targets else ():
        found = sum(run.failed for run in own)
        explained = sum(run.cause == run.expected_cause for run in own)
        yield Figure(f"{scene}, {fault}: found, and rightly named", f"{found} and {explained} of {len(own)}")
    for name, outcomes, target, is_met in (
        ("faults found", [run.failed for run in faulty], "99%", lambda share: share >= 0.99),
        ("false alarms, path-traced", [run.failed for run in traced_clean], "At most 1%", lambda share: share <= 0.01),
        ("right cause", [run.cause == run.expected_cause for run in faulty], "90%", lambda share: share >= 0.9),
    ):
        yield _share(f"{scene}: {name}", outcomes, *((target, is_met) if has_targets else ()))
    for name, outcomes in {
        "false alarms, rasterised": [run.failed for run in runs if not run.is_traced and not run.fault],
        "changed object named": [run.names_object for run in faulty if run.names_object is not None],
        "faults found, rasterised with no repeat": [run.failed_with_fewer for run in faulty if not run.is_traced],
        "faults found, path-traced with one repeat": [run.failed_with_fewer for run in faulty if run.is_traced],
        "false alarms, path-traced with one repeat": [run.failed_with_fewer for run in traced_clean],
    }.items():
        yield _share(f"{scene}: {name}", outcomes)


def causes(recordings: Path, work: Path) -> Iterator[Figure]:
    for scene, count in (*_TUNED_ON, _HELD_OUT):
        with closing(Simulators({})) as simulators:
            runs = [run for shot in shots(scene, count, recordings, simulators) for run in judged(shot, work)]
        yield from figures(scene.__name__, runs, has_targets=scene is _HELD_OUT[0])
    yield from repeats_cost(recordings, work)
