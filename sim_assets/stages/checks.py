"""The asset checks. Each is a function of a manifest, so the UI and a command's exit code always agree."""

from collections.abc import Callable
from dataclasses import dataclass

from sim_assets.home.manifest import Manifest

Faults = list[tuple[str, str]]
"""What is at fault, and why."""


@dataclass(frozen=True)
class Check:
    asset: str
    name: str
    description: str
    faults: Callable[[Manifest], Faults]
    warning: bool = False
    """A failed warning is reported, but leaves the exit code at 0."""


def _rows(*outcomes: str) -> Callable[[Manifest], Faults]:
    return lambda manifest: [(row.key, row.reason or row.outcome) for row in manifest.having(*outcomes)]


def _broken_rule(manifest: Manifest) -> Faults:
    return [(row.key, str(row.reason)) for row in manifest.rows if row.details.get("broken_rule")]


def _dataset_errors(manifest: Manifest) -> Faults:
    versions = [*manifest.summary.get("datasets", []), *manifest.summary.get("refused", [])]
    return [(each["name"], text) for each in versions for text in each["errors"]]


CHECKS = (
    Check("collected_episodes", "all_recorded", "Every attempt was recorded to its end.", _rows("failed", "invalid")),
    Check("source_episodes", "no_invalid_episodes", "No episode is damaged or inconsistent.", _rows("invalid")),
    Check("source_episodes", "acceptance_rule", "The rule gives true or false for every episode.", _broken_rule),
    Check("accepted_exports", "all_exported", "Every frame decodes and is encoded.", _rows("invalid", "incomplete")),
    Check("accepted_exports", "frame_screen", "No camera is black or frozen throughout.", _rows("rejected"), True),
    Check("lerobot_datasets", "all_included", "Every export fits its dataset.", _rows("rejected", "invalid")),
    Check("lerobot_datasets", "files_valid", "What was written reads back without a fault.", _dataset_errors),
    Check("state_renders", "all_rendered", "Every episode with a simulator was rendered.", _rows("failed", "invalid")),
    Check("action_replays", "all_replayed", "Every chosen episode was replayed.", _rows("failed", "invalid")),
    Check("action_replays", "replays_track", "Replays stay within tolerance and end as recorded.", _rows("diverged")),
    Check("debug_views", "all_viewed", "Every chosen episode has its views.", _rows("failed", "invalid")),
    Check("qa_reports", "frames_match", "Re-rendered frames match their goldens.", _rows("failed", "invalid")),
    Check("diff_gifs", "failures_shown", "Every failed frame is in a GIF.", _rows("incomplete", "invalid")),
    Check("golden_sets", "goldens_intact", "Every current set is as it was promoted.", _rows("invalid")),
    Check("captures", "capture_readable", "The run's files can be listed.", _rows("invalid")),
    Check("capture_qa_reports", "capture_passes", "The run passes QA.", _rows("failed", "invalid")),
    Check("capture_diff_gifs", "failures_shown", "Every failed frame is in a GIF.", _rows("incomplete", "invalid")),
)
