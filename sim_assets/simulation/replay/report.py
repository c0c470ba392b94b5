"""A replay's report, whichever back end played it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from sim_assets import __version__
from sim_assets.common.textfiles import json_bytes
from sim_assets.simulation.motion import Motion
from sim_assets.simulation.replay.drift import DriftReport, describe_drift, measure_drift
from sim_assets.simulation.replay.drift_plot import plot_drift
from sim_assets.simulation.replay.options import ReplayOptions
from sim_assets.simulation.worker.messages import Document, Outcome, Runtime

REPORT = "replay_report.json"
PLOT = "drift.png"
FORMAT_VERSION = 1


class EnvConfigUse(TypedDict):
    mode: str
    changed: NotRequired[list[str]]
    skipped: NotRequired[dict[str, str]]


class ReplayReport(TypedDict):
    """`replay_report.json`."""

    format_version: int
    code_version: str
    episode: str
    recording: str
    video: str
    steps: int
    passed: bool
    failures: list[str]
    recorded_success: bool | None
    replayed_success: bool | None
    subtasks: dict[str, bool]
    hazards: list[str]
    env_config: EnvConfigUse
    runtime: Runtime
    recorded_runtime: Document | None
    warnings: list[str]
    drift: DriftReport | None


@dataclass(frozen=True)
class Played:
    """What a back end says of a replay."""

    episode: str
    recording: str
    video: str
    """Both relative to the output."""
    recorded: Motion
    replayed: Motion
    recorded_success: bool | None
    outcome: Outcome
    runtime: Runtime
    recorded_runtime: Document | None
    recorded_envs: int
    env_config: EnvConfigUse
    warnings: list[str]


def store_report(staging: Path, output: Path, played: Played, options: ReplayOptions) -> ReplayReport:
    """Writes the report, and the plot of any drift, into `staging`, which will become `output`."""
    drift = None
    if options.measures_drift:
        replayed = replace(played.replayed, where=str(output / played.recording))
        measured = measure_drift(played.recorded, replayed, options.tolerances)
        (staging / PLOT).write_bytes(plot_drift(measured.curves))
        drift = measured.report
    failures = _failures(played, drift)
    report = ReplayReport(
        format_version=FORMAT_VERSION,
        code_version=__version__,
        episode=played.episode,
        recording=played.recording,
        video=played.video,
        steps=played.replayed.steps,
        passed=not failures,
        failures=failures,
        recorded_success=played.recorded_success,
        replayed_success=played.outcome["success"],
        subtasks=played.outcome["subtasks"],
        hazards=played.outcome["hazards"],
        env_config=played.env_config,
        runtime=played.runtime,
        recorded_runtime=played.recorded_runtime,
        warnings=played.warnings + _changed_conditions(played, options.num_envs),
        drift=drift,
    )
    (staging / REPORT).write_bytes(json_bytes(report, indent=2))
    return report


def _failures(played: Played, drift: DriftReport | None) -> list[str]:
    failures = []
    if "error" in played.outcome:
        failures.append(played.outcome["error"])
    outcomes = (played.recorded_success, played.outcome["success"])
    if outcomes == (True, False):
        failures.append("It was recorded as a success and replays as a failure.")
    elif outcomes == (False, True):
        failures.append("It was recorded as a failure and replays as a success.")
    if drift and drift["diverged"]:
        failures.append(describe_drift(drift))
    return failures


def _changed_conditions(played: Played, num_envs: int) -> list[str]:
    """Returns a sentence for each thing that can cause drift and is not as it was recorded."""

    def conditions(runtime: Mapping[str, Any], environments: int) -> dict[str, Any]:
        renderer = runtime.get("renderer") or {}
        return {
            "simulator version": (runtime.get("packages") or {}).get(played.runtime["simulator"]),
            "GPU": renderer.get("device"),
            "graphics driver": renderer.get("driver"),
            "number of environments": environments,
        }

    then = conditions(played.recorded_runtime or {}, played.recorded_envs)
    now = conditions(played.runtime, num_envs)
    return [
        f"The {key} was {then[key] or 'not recorded'} and is now {now[key]}." for key in now if then[key] != now[key]
    ]
