"""A replay's report, whichever back end played it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sim_assets import __version__
from sim_assets.common.textfiles import json_bytes
from sim_assets.simulation.channel import Message
from sim_assets.simulation.drift import describe_drift, measure_drift
from sim_assets.simulation.drift_plot import plot_drift
from sim_assets.simulation.motion import Motion
from sim_assets.simulation.options import DriftTolerances

REPORT, PLOT = "replay_report.json", "drift.png"
FORMAT_VERSION = 1
_OUTCOMES = {True: "a success", False: "a failure"}


@dataclass(frozen=True)
class Choices:
    env_config: str = "recorded"
    tolerances: DriftTolerances | float | None = field(default_factory=DriftTolerances)
    """None for no measuring of drift."""
    controller: Message | None = None
    cameras: Sequence[str] | None = None
    profile: Path | str | None = None
    num_envs: int = 1
    subtasks: bool = True


@dataclass(frozen=True)
class Played:
    episode: str
    recording: str
    video: str
    """Both relative to the output."""
    recorded: Motion
    replayed: Motion
    recorded_success: bool | None
    outcome: Message
    runtime: Message
    recorded_runtime: Message | None
    recorded_envs: int


def store_report(
    staging: Path, output: Path, played: Played, choices: Choices, env_config: Message, warnings: list[str]
) -> dict[str, Any]:
    outcome, drift = played.outcome, None
    if choices.tolerances is not None:
        measured = measure_drift(
            played.recorded, replace(played.replayed, where=str(output / played.recording)), choices.tolerances
        )
        (staging / PLOT).write_bytes(plot_drift(measured.curves))
        drift = measured.report
    failures = [outcome["error"]] if "error" in outcome else []
    if {played.recorded_success, outcome["success"]} == {True, False}:
        recorded, now = (_OUTCOMES[bool(each)] for each in (played.recorded_success, outcome["success"]))
        failures.append(f"It was recorded as {recorded} and replays as {now}.")
    failures += [describe_drift(drift)] if drift and drift["diverged"] else []
    report = {
        "format_version": FORMAT_VERSION,
        "code_version": __version__,
        "episode": played.episode,
        "recording": played.recording,
        "video": played.video,
        "steps": min(map(len, played.replayed.fields.values()), default=0),
        "passed": not failures,
        "failures": failures,
        "recorded_success": played.recorded_success,
        "replayed_success": outcome["success"],
        "subtasks": outcome["subtasks"],
        "hazards": outcome["hazards"],
        "env_config": env_config,
        "runtime": played.runtime,
        "recorded_runtime": played.recorded_runtime,
        "warnings": warnings + _notices(played, choices.num_envs),
        "drift": drift,
    }
    (staging / REPORT).write_bytes(json_bytes(report, indent=2))
    return report


def _notices(played: Played, num_envs: int) -> list[str]:
    def facts(described: Message, environments: int) -> Message:
        return {
            "simulator version": (described.get("packages") or {}).get(played.runtime["simulator"]),
            "GPU": (described.get("renderer") or {}).get("device"),
            "graphics driver": (described.get("renderer") or {}).get("driver"),
            "number of environments": environments,
        }

    then, now = facts(played.recorded_runtime or {}, played.recorded_envs), facts(played.runtime, num_envs)
    return [
        f"The {key} was {then[key] or 'not recorded'} and is now {now[key]}." for key in now if then[key] != now[key]
    ]
