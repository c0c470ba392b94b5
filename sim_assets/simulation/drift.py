"""How far a replay strays from its recording."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.publish import write_file
from sim_assets.common.textfiles import validate
from sim_assets.simulation.drift_plot import plot_drift
from sim_assets.simulation.motion import Motion, is_pose, read_motion
from sim_assets.simulation.options import DriftTolerances


@dataclass(frozen=True)
class Drift:
    report: dict[str, Any]
    curves: dict[str, np.ndarray]
    """Each field's drift at each step, as a multiple of its tolerance."""


def drift(
    recording: Path | str,
    replay: Path | str,
    *,
    episode: int | None = None,
    replay_episode: int | None = None,
    tolerance: float | None = None,
    plot: Path | str | None = None,
) -> dict[str, Any]:
    """Compares two episodes' states step by step. `tolerance` replaces the per-quantity ones by RoboLab's rule."""
    if tolerance is not None:
        validate(DriftTolerances, {"joint": tolerance}, "--tolerance")
    recorded = read_motion(Path(recording).resolve(), episode)
    replayed = read_motion(Path(replay).resolve(), replay_episode, "--replay-episode", episode or 0)
    measured = measure_drift(recorded, replayed, DriftTolerances() if tolerance is None else tolerance)
    if plot:
        write_file(Path(plot), plot_drift(measured.curves))
    return measured.report


def measure_drift(recorded: Motion, replayed: Motion, tolerances: DriftTolerances | float) -> Drift:
    steps = min(map(len, recorded.fields.values()), default=0)
    if not steps:
        raise SimAssetsError(f"{recorded.where}: holds no states, so drift cannot be measured.")
    compared = min([steps, *(len(rows) for name, rows in replayed.fields.items() if name in recorded.fields)])
    rows, curves = [], {}
    for name, ours in sorted(recorded.fields.items()):
        theirs = replayed.fields.get(name)
        row: dict[str, Any] = dict.fromkeys(("quantity", "tolerance", "max_drift", "max_drift_step", "first_step_over"))
        if theirs is None or not compared:
            row |= {"first_step_over": 0, "finding": "is missing from the replay"}
        elif theirs.shape[1:] != ours.shape[1:]:
            row |= {"first_step_over": 0, "finding": f"has the shape {theirs.shape[1:]} instead of {ours.shape[1:]}"}
        else:
            row, curves[name] = _compare(name, ours[:compared], theirs[:compared], tolerances)
        rows.append({"field": name, **row, "over": row["first_step_over"] is not None})

    findings = [f"`{row['field']}` {row['finding']}." for row in rows if row["finding"]]
    breaches = [row["first_step_over"] for row in rows if row["over"]]
    if compared < steps:
        findings.append(f"The replay ends after {compared} of {steps} steps.")
        breaches.append(compared)
    worst = max(
        (row for row in rows if row["field"] in curves), key=lambda row: _peak(curves[row["field"]]), default={}
    )
    report = {
        "recording": recorded.where,
        "replay": replayed.where,
        "diverged": bool(breaches),
        "steps": compared,
        "first_step_over": min(breaches, default=None),
        "max_drift": worst.get("max_drift"),
        "max_drift_step": worst.get("max_drift_step"),
        "max_drift_field": worst.get("field"),
        "fields_over": sum(row["over"] for row in rows),
        "tolerances": tolerances.model_dump() if isinstance(tolerances, DriftTolerances) else {"all": tolerances},
        "findings": findings,
        "warnings": _different_actions(recorded.actions, replayed.actions),
        "fields": rows,
    }
    return Drift(report, curves)


def _peak(values: np.ndarray) -> float:
    return float(np.nan_to_num(values, nan=0).max())


def _compare(
    name: str, ours: np.ndarray, theirs: np.ndarray, tolerances: DriftTolerances | float
) -> tuple[dict[str, Any], np.ndarray]:
    pose = is_pose(name, ours)
    ours, theirs = (each.reshape(len(each), -1).astype(np.float64) for each in (ours, theirs))
    broken = ~(np.isfinite(ours) & np.isfinite(theirs)).all(axis=1)
    ours[broken] = theirs[broken] = np.nan
    if pose:  # q and -q are one rotation
        theirs[(ours[:, 3:] * theirs[:, 3:]).sum(axis=1) < 0, 3:] *= -1
    gaps = np.abs(ours - theirs)
    if pose:
        chord = np.linalg.norm(gaps[:, 3:], axis=1)
        parts = {"position_m": gaps[:, :3].max(axis=1), "angle_rad": 4 * np.arcsin(np.minimum(chord / 2, 1))}
    else:
        quantity = "velocity" if "velocity" in name else "position_m" if name.endswith("nodal_position") else "joint"
        parts = {quantity: gaps.max(axis=1)}
    if isinstance(tolerances, DriftTolerances):
        judged = {quantity: (values, getattr(tolerances, quantity)) for quantity, values in parts.items()}
    else:
        judged = {"any": (gaps.max(axis=1), tolerances)}
    shares = {quantity: values / max(limit, 1e-30) for quantity, (values, limit) in judged.items()}
    quantity = max(shares, key=lambda each: _peak(shares[each]))
    values, limit = judged[quantity]
    over = np.flatnonzero(broken | np.any([each > bound for each, bound in judged.values()], axis=0))
    row = {
        "quantity": quantity,
        "tolerance": limit,
        "max_drift": _peak(values),
        "max_drift_step": int(np.nan_to_num(values, nan=0).argmax()),
        "first_step_over": int(over[0]) if len(over) else None,
        "finding": f"holds NaN or infinity, first at step {broken.argmax()}" if broken.any() else None,
        "largest": {quantity: _peak(values) for quantity, values in parts.items()},
    }
    return row, np.max(list(shares.values()), axis=0)


def _different_actions(ours: np.ndarray | None, theirs: np.ndarray | None) -> list[str]:
    if ours is None or theirs is None:
        return []
    shared = min(len(ours), len(theirs))
    if ours.shape[1:] == theirs.shape[1:] and np.allclose(ours[:shared], theirs[:shared], atol=1e-6):
        return []
    return ["The two hold different actions, so this is no replay of that episode. Check --replay-episode."]


def describe_drift(report: dict[str, Any]) -> str:
    """One or two sentences."""
    largest = ""
    if report["max_drift"]:
        largest = (
            f" The largest drift is {report['max_drift']:.4g}, in `{report['max_drift_field']}` "
            f"at step {report['max_drift_step']}."
        )
    if not report["diverged"]:
        return f"The replay tracks the recording over {report['steps']} steps.{largest or ' There is no drift.'}"
    fields = f"{report['fields_over']} of {len(report['fields'])} fields"
    return " ".join(
        [f"The replay diverges from step {report['first_step_over']}, in {fields}.{largest}", *report["findings"][:2]]
    )
