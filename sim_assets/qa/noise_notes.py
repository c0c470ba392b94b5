"""What a report says of noise: how its repeats were used or, without any, that it may need some."""

from collections.abc import Sequence

from sim_assets.common.names import counted
from sim_assets.qa.schema import Finding, FrameEntry, Report, Unused

_HINT = (
    "This looks like a ray tracer's sampling noise. Render the golden two or three more times with other seeds, and "
    "give each with `qa --repeat DIR` or `golden promote --repeat DIR`. Only what lies beyond that noise then fails."
)
_WHY_UNUSED = {
    Unused.MISSING: "lacks {frames}, such as {first}. Render it in full.",
    Unused.UNREADABLE: "cannot be read in {frames}, such as {first}. Render it again.",
    Unused.OTHER_SIZE: "has another size in {frames}, such as {first}. Render it at the golden's size.",
    Unused.IDENTICAL: (
        "shows no noise in {frames}, such as {first}: it is identical to the golden or to another repeat. "
        "If the renderer is noisy, give each repeat a seed of its own."
    ),
    Unused.UNLIKE: (
        "differs by more than noise in {frames}, such as {first}, and is not used there. "
        "Render it from the same scene and settings."
    ),
}


def hint_for(entries: Sequence[FrameEntry]) -> str | None:
    """How to add repeats, if at least half of the failed frames look like noise and had none."""
    causes = [(entry["cause"]["name"], entry["checks"]) for entry in entries if entry["cause"]]
    noisy = sum(name == Finding.EVEN_NOISE and not checks.get("repeats") for name, checks in causes)
    return _HINT if noisy and 2 * noisy >= len(causes) else None


def describe_unused(report: Report) -> list[str]:
    """A sentence for each repeat and each reason for which frames of it taught nothing."""
    return [
        f"The repeat {row['repeat']} "
        + _WHY_UNUSED[row["reason"]].format(frames=counted(row["frames"], "frame"), first=row["first"])
        for row in (report["noise"]["unused"] if "noise" in report else [])
    ]


def describe_noise(report: Report) -> str | None:
    """None if there were no repeats."""
    if "noise" not in report:
        return None
    noise = report["noise"]
    given = counted(len(noise["repeats"]), "repeat")
    if not noise["frames_with_repeats"]:
        return f"No noise was learned from {given}."
    used = max(entry["checks"].get("repeats", 0) for entry in report["frame_metrics"])
    frames = f"{noise['frames_with_repeats']:,} of {counted(len(report['frame_metrics']), 'frame')}"
    return f"The noise of {frames} was learned from {f'{used} of ' if 0 < used < len(noise['repeats']) else ''}{given}."
