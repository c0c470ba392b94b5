"""A report in a few words and numbers: how it came out, why, and how much was really compared."""

import textwrap
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from sim_assets.common.names import counted
from sim_assets.qa.noise_notes import describe_noise, describe_unused
from sim_assets.qa.schema import DifferingSetting, FrameEntry, PartOutcome, Report, Verdict, in_words

_LISTED = 12
_SETTINGS_IN_REASON = 2


class QaOutcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    FLAGGED = "flagged"
    """What failed has a check of its own: an episode's frame screen or replay, or a demo's stored pictures."""


@dataclass(frozen=True)
class Outline:
    outcome: QaOutcome
    reason: str | None
    """One line on why it failed. A report that passed has one only if it compared nothing, or has warnings."""
    golden: str | None
    frames: int
    frames_compared: int
    frames_failed: int
    mean_difference: float | None
    local_difference: float | None
    """Both of the worst `rgb` frame; None if none was compared."""


def outline(report: Report) -> Outline:
    compared = frames_compared(report)
    if report["verdict"] == Verdict.PASS:
        outcome = QaOutcome.PASSED
        remarks = [] if compared else [describe_comparison(report)]
        reason = " ".join(remarks + report["summary"].get("warnings", [])[:3]) or None
    else:
        outcome = QaOutcome.FAILED if _frames_fail(report) else QaOutcome.FLAGGED
        reason = _failure_reason(report)
    return Outline(
        outcome,
        reason,
        golden=report["config"]["golden"],
        frames=len(report["frame_metrics"]),
        frames_compared=compared,
        frames_failed=report["summary"]["frames_failed"],
        mean_difference=_worst(report, "mean_difference"),
        local_difference=_worst(report, "local_difference"),
    )


def frames_compared(report: Report) -> int:
    """How many frames had at least one of their kinds measured against a reference."""
    return sum(map(_was_compared, report["frame_metrics"]))


def describe_comparison(report: Report) -> str:
    """How many frames were compared, with what, and with how many repeats."""
    frames = len(report["frame_metrics"])
    golden = report["config"]["golden"]
    if not frames:
        return "Nothing was compared: there are no frames."
    if golden is None:
        why = report["config"].get("why_no_golden", "there is no golden")
        return f"Nothing was compared: {why}, so the frames were judged by themselves."
    compared = frames_compared(report)
    if not compared:
        return f"Nothing was compared: no frame could be measured against {golden}."
    sentence = f"Compared {compared:,} of {counted(frames, 'frame')} with {golden}."
    return " ".join(filter(None, (sentence, describe_noise(report), _describe_versions(report))))


def _describe_versions(report: Report) -> str:
    """Nothing, unless it is the report on a demo."""
    if "versions" not in report:
        return ""
    recorded, today = report["versions"]["recorded"], report["versions"]["today"]
    rows = [
        f"{package} {recorded.get(package, 'not recorded')} then, {today.get(package, 'unknown')} today"
        for package in recorded | today
    ]
    return f"Versions: {'; '.join(rows)}."


def describe_gaps(report: Report) -> list[str]:
    """Sentences on the kinds that the golden lacks, on those that nothing checks, and on what seems to be missing."""
    summary = report["summary"]
    sentences = []
    if summary["not_compared"]:
        sentences.append(f"The golden has no {' or '.join(summary['not_compared'])} to compare with.")
    if unchecked := summary["not_checked"]:
        rest = f" and {len(unchecked) - _LISTED:,} more" if len(unchecked) > _LISTED else ""
        sentences.append(f"These kinds are not checked: {', '.join(unchecked[:_LISTED])}{rest}.")
    warnings = summary.get("warnings", [])
    sentences += warnings[:_LISTED]
    if len(warnings) > _LISTED:
        sentences.append(f"The report's `summary.warnings` has {len(warnings) - _LISTED:,} more.")
    return sentences + describe_unused(report)


def describe_setting(row: DifferingSetting) -> str:
    """One sentence, of a bounded length."""
    now, before = (textwrap.shorten(value_in_words(row[side]), 120, placeholder="…") for side in ("captured", "golden"))
    if row["setting"] == "changes":  # what was done to the scene on purpose
        if not row["golden"]:
            return f"For this render, {now}."
        return f"For the golden, {before}; for this render, {now if row['captured'] else 'nothing was changed'}."
    return f"Recorded differently: {row['setting']} is {now}, and was {before} for the golden."


def value_in_words(value: object) -> str:
    """A recorded setting's value, which may be any JSON, as people read it."""
    if isinstance(value, dict) and value.keys() == {"light", "original", "replacement"}:
        start, end = value_in_words(value["original"]), value_in_words(value["replacement"])
        return f"the light named {value['light']} was moved from {start} to {end}"
    if isinstance(value, dict):
        return ", ".join(f"{key} {value_in_words(item)}" for key, item in value.items()) or "none"
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        return "; ".join(map(value_in_words, value)) or "none"
    if isinstance(value, list):
        return f"({', '.join(map(value_in_words, value))})"
    if isinstance(value, bool):
        return str(value).lower()
    return "none" if value is None else str(value)


def _was_compared(entry: FrameEntry) -> bool:
    checks = entry["checks"]
    other_kinds = checks.get("kinds", {}).values()
    return "mean_difference" in checks or any(differences.keys() - {"golden_fail"} for differences in other_kinds)


def _worst(report: Report, measure: Literal["mean_difference", "local_difference"]) -> float | None:
    entries = report["frame_metrics"]
    return max((entry["checks"][measure] for entry in entries if measure in entry["checks"]), default=None)


def _frames_fail(report: Report) -> bool:
    if "episode" not in report:
        return True
    is_of_demo = "versions" in report
    return report["episode"]["render"]["outcome"] == PartOutcome.FAILED and not is_of_demo


def _failure_reason(report: Report) -> str:
    failed = report["summary"]["frames_failed"]
    if failed:
        causes = ", ".join(in_words(cause["name"]) for cause in report["causes"][:3])
        reason = f"{failed} of {len(report['frame_metrics'])} frames failed. Likely cause: {causes}."
    else:
        reason = " ".join(report["failures"][:3])
    if "versions" in report and report["causes"]:
        reason += f" {report['causes'][0]['evidence']} {_describe_versions(report)}"
    if "hint" in report:
        reason += f" {report['hint']}"
    for row in report["settings_that_differ"][:_SETTINGS_IN_REASON]:
        reason += f" {describe_setting(row)}"
    if (more := len(report["settings_that_differ"]) - _SETTINGS_IN_REASON) > 0:
        reason += f" The report lists {counted(more, 'more setting')}."
    return reason
