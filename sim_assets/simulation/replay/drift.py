"""How far a replay strays from its recording."""

from dataclasses import dataclass
from typing import NotRequired, TypedDict

import numpy as np

from sim_assets.common.errors import SimAssetsError
from sim_assets.simulation.motion import Motion, is_pose
from sim_assets.simulation.options import DriftTolerances


class FieldDrift(TypedDict):
    """The numbers are None for a field that could not be compared."""

    field: str
    quantity: str | None
    tolerance: float | None
    max_drift: float | None
    max_drift_step: int | None
    first_step_over: int | None
    finding: str | None
    largest: NotRequired[dict[str, float]]
    over: bool


class DriftReport(TypedDict):
    recording: str
    replay: str
    diverged: bool
    steps: int
    first_step_over: int | None
    max_drift: float | None
    max_drift_step: int | None
    max_drift_field: str | None
    fields_over: int
    tolerances: dict[str, float]
    findings: list[str]
    warnings: list[str]
    fields: list[FieldDrift]


@dataclass(frozen=True)
class Drift:
    report: DriftReport
    curves: dict[str, np.ndarray]
    """Each field's drift at each step, as a multiple of its tolerance."""


def measure_drift(recorded: Motion, replayed: Motion, tolerances: DriftTolerances | float) -> Drift:
    """Compares the two step by step. A number is one limit for every value. Refuses a recording with no states."""
    if not recorded.steps:
        raise SimAssetsError(f"{recorded.where}: holds no states, so drift cannot be measured.")
    compared = min([recorded.steps, *(len(rows) for name, rows in replayed.fields.items() if name in recorded.fields)])
    rows = []
    curves = {}
    for name, ours in sorted(recorded.fields.items()):
        theirs = replayed.fields.get(name)
        if theirs is None or not compared:
            row = _not_compared(name, "is missing from the replay")
        elif theirs.shape[1:] != ours.shape[1:]:
            row = _not_compared(name, f"has the shape {theirs.shape[1:]} instead of {ours.shape[1:]}")
        else:
            row, curves[name] = _compare(name, ours[:compared], theirs[:compared], tolerances)
        rows.append(row)

    findings = [f"`{row['field']}` {row['finding']}." for row in rows if row["finding"]]
    breaches = [row["first_step_over"] for row in rows if row["first_step_over"] is not None]
    if compared < recorded.steps:
        findings.append(f"The replay ends after {compared} of {recorded.steps} steps.")
        breaches.append(compared)
    measured = [row for row in rows if row["field"] in curves]
    worst = max(measured, key=lambda row: _peak(curves[row["field"]]), default=None)
    report = DriftReport(
        recording=recorded.where,
        replay=replayed.where,
        diverged=bool(breaches),
        steps=compared,
        first_step_over=min(breaches, default=None),
        max_drift=worst["max_drift"] if worst else None,
        max_drift_step=worst["max_drift_step"] if worst else None,
        max_drift_field=worst["field"] if worst else None,
        fields_over=sum(row["over"] for row in rows),
        tolerances=tolerances.model_dump() if isinstance(tolerances, DriftTolerances) else {"all": tolerances},
        findings=findings,
        warnings=_different_actions(recorded.actions, replayed.actions),
        fields=rows,
    )
    return Drift(report, curves)


def describe_drift(report: DriftReport) -> str:
    """Returns the verdict, the largest drift and the first findings, in a few sentences."""
    if report["diverged"]:
        fields = f"{report['fields_over']} of {len(report['fields'])} fields"
        sentences = [f"The replay diverges from step {report['first_step_over']}, in {fields}."]
    else:
        sentences = [f"The replay tracks the recording over {report['steps']} steps."]
    if report["max_drift"]:
        sentences.append(
            f"The largest drift is {report['max_drift']:.4g}, in `{report['max_drift_field']}` "
            f"at step {report['max_drift_step']}."
        )
    elif not report["diverged"]:
        sentences.append("There is no drift.")
    return " ".join([*sentences, *report["findings"][:2]])


def _peak(values: np.ndarray) -> float:
    return float(np.nan_to_num(values, nan=0).max())


def _not_compared(name: str, finding: str) -> FieldDrift:
    return FieldDrift(
        field=name,
        quantity=None,
        tolerance=None,
        max_drift=None,
        max_drift_step=None,
        first_step_over=0,
        finding=finding,
        over=True,
    )


def _compare(
    name: str, ours: np.ndarray, theirs: np.ndarray, tolerances: DriftTolerances | float
) -> tuple[FieldDrift, np.ndarray]:
    """Returns the field's row, for the quantity that comes nearest to its limit, and its curve."""
    pose = is_pose(name, ours)
    ours = ours.reshape(len(ours), -1).astype(np.float64)
    theirs = theirs.reshape(len(theirs), -1).astype(np.float64)
    broken = ~(np.isfinite(ours) & np.isfinite(theirs)).all(axis=1)
    ours[broken] = theirs[broken] = np.nan
    if pose:  # q and -q are one rotation
        theirs[(ours[:, 3:] * theirs[:, 3:]).sum(axis=1) < 0, 3:] *= -1
    gaps = np.abs(ours - theirs)
    parts = _pose_gaps(gaps) if pose else {_quantity_of(name): gaps.max(axis=1)}
    if isinstance(tolerances, DriftTolerances):
        judged = {quantity: (values, getattr(tolerances, quantity)) for quantity, values in parts.items()}
    else:
        judged = {"any": (gaps.max(axis=1), tolerances)}
    shares = {quantity: values / max(limit, 1e-30) for quantity, (values, limit) in judged.items()}
    steps_over = np.flatnonzero(broken | np.any([values > limit for values, limit in judged.values()], axis=0))
    worst = max(shares, key=lambda quantity: _peak(shares[quantity]))
    worst_values, worst_limit = judged[worst]
    row = FieldDrift(
        field=name,
        quantity=worst,
        tolerance=worst_limit,
        max_drift=_peak(worst_values),
        max_drift_step=int(np.nan_to_num(worst_values, nan=0).argmax()),
        first_step_over=int(steps_over[0]) if len(steps_over) else None,
        finding=f"holds NaN or infinity, first at step {broken.argmax()}" if broken.any() else None,
        largest={quantity: _peak(values) for quantity, values in parts.items()},
        over=len(steps_over) > 0,
    )
    return row, np.max(list(shares.values()), axis=0)


def _pose_gaps(gaps: np.ndarray) -> dict[str, np.ndarray]:
    chord = np.linalg.norm(gaps[:, 3:], axis=1)
    return {"position_m": gaps[:, :3].max(axis=1), "angle_rad": 4 * np.arcsin(np.minimum(chord / 2, 1))}


def _quantity_of(name: str) -> str:
    if "velocity" in name:
        return "velocity"
    if name.endswith("nodal_position"):
        return "position_m"
    return "joint"


def _different_actions(ours: np.ndarray | None, theirs: np.ndarray | None) -> list[str]:
    if ours is None or theirs is None:
        return []
    shared = min(len(ours), len(theirs))
    if ours.shape[1:] == theirs.shape[1:] and np.allclose(ours[:shared], theirs[:shared], atol=1e-6):
        return []
    return ["The two hold different actions, so this is no replay of that episode. Check --replay-episode."]
