"""The shape of `qa_report.json`. It keeps the keys of Isaac Sim's capture QA script, so that existing filters work."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NotRequired, TypedDict

from sim_assets.qa.kinds import FrameNumber


class Verdict(StrEnum):
    PASS = "PASS"
    FAIL = "FAIL"


class Finding(StrEnum):
    """The name of a failure, or of its likely cause."""

    # In a frame by itself.
    TOO_DARK = "too_dark"
    TOO_BRIGHT = "too_bright"
    LOW_VARIANCE = "low_variance"
    FROZEN = "frozen"
    TOO_MANY_NANS = "too_many_nans"
    INSUFFICIENT_VALID_PIXELS = "insufficient_valid_pixels"
    NO_LABELED_OBJECTS = "no_labeled_objects"
    # Why a frame cannot be compared.
    MISSING_FRAME = "missing_frame"
    MISSING_GOLDEN = "missing_golden"
    MISSING_LABELS = "missing_labels"
    SIZE_MISMATCH = "size_mismatch"
    UNREADABLE = "unreadable"
    # Which limit a difference is over.
    FRAME_DIFFERS = "frame_differs"
    LOCAL_CHANGE = "local_change"
    BOXES_DIFFER = "boxes_differ"
    # What a difference looks like.
    EVEN_NOISE = "even_noise"
    BRIGHTNESS_SHIFT = "brightness_shift"
    LIGHTING = "lighting"
    EDGES_ONLY = "edges_only"
    WHOLE_FRAME = "whole_frame"
    WRONG_TIME = "wrong_time"
    CHANNELS_SWAPPED = "channels_swapped"
    FLIPPED = "flipped"
    CAMERAS_SWAPPED = "cameras_swapped"
    COLOUR_RANGE = "colour_range"
    DETAIL_LOST = "detail_lost"
    ALIASING = "aliasing"
    SURFACE_CHANGED = "surface_changed"
    # Across a run.
    ONE_CAMERA = "one_camera"
    CLUSTERED_FRAMES = "clustered_frames"


class Unused(StrEnum):
    """Why nothing was learned from a repeat's frame."""

    MISSING = "missing"
    UNREADABLE = "unreadable"
    OTHER_SIZE = "other_size"
    IDENTICAL = "identical"
    UNLIKE = "unlike"


class PartOutcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    NOT_RUN = "not run"


class Cause(TypedDict):
    name: Finding
    evidence: str
    box: NotRequired[list[int]]
    """Of a local change: x0, y0, x1, y1."""
    object: NotRequired[str]
    """Of a local change: the class, in the frame's segmentation, of what changed."""
    better_frame: NotRequired[FrameNumber]
    better_camera: NotRequired[str]
    camera: NotRequired[str]
    frames: NotRequired[list[FrameNumber]]
    frames_failed: NotRequired[int]


class OwnMeasures(TypedDict, total=False):
    """Of a frame by itself. One of the `_fail` keys is there if it is faulty."""

    mean_rgb: float
    std_rgb: float
    rgb_fail: Finding
    black_tile_ratio: float
    depth_nan_ratio: float
    depth_valid_ratio: float
    depth_fail: Finding
    segmentation_classes: int
    seg_fail: Finding
    num_detections: int
    min_bbox_area: float
    max_bbox_area: float
    error: str


class Differences(TypedDict, total=False):
    """From a golden. `golden_fail` is there if they are too large, and alone if nothing could be measured."""

    score: float
    mean_difference: float
    local_difference: float
    local_centre_xy: list[int] | None
    psnr_db: float | None
    changed_ratio: float
    local_changed_ratio: float
    boxes_missing: int
    boxes_added: int
    box_shift: float
    repeats: int
    """How many the noise was learned from."""
    noise_ratio: float
    """The worst difference of a picture, as a multiple of what the repeats allow there. It replaces the limits."""
    golden_fail: Finding


class Checks(OwnMeasures, Differences, total=False):
    kinds: dict[str, Differences]
    """The differences of every kind but `rgb`."""


class FrameEntry(TypedDict):
    frame: FrameNumber
    camera: str
    checks: Checks
    passed: bool
    failed_kinds: list[str]
    severity: float
    """The largest measure, as a multiple of its limit."""
    cause: Cause | None
    """None if the frame passed."""


class Summary(TypedDict):
    total_frames: int
    expected_frames: int
    frames_passed: int
    frames_failed: int
    failure_ratio: float
    frames_with_detections: int | None
    detection_ratio: float | None
    depth_files: int
    segmentation_files: int
    bbox_files: int
    not_checked: list[str]
    not_compared: list[str]
    warnings: NotRequired[list[str]]


class Config(TypedDict):
    golden: str | None
    why_no_golden: NotRequired[str]
    report_path: NotRequired[str]
    page: NotRequired[str]
    episode: NotRequired[str]
    prompt: NotRequired[str | None]


class DifferingSetting(TypedDict):
    setting: str
    golden: Any
    captured: Any


class UnusedFrames(TypedDict):
    repeat: str
    reason: Unused
    frames: int
    first: str
    """Its camera, kind and number."""


class Noise(TypedDict):
    repeats: list[str]
    frames_with_repeats: int
    unused: list[UnusedFrames]


class Part(TypedDict):
    outcome: PartOutcome
    reason: str | None


class ReplayPart(Part, total=False):
    recorded_success: bool | None
    replayed_success: bool | None
    drift: Mapping[str, Any] | None


class EpisodeParts(TypedDict):
    frame_screen: Part
    render: Part
    replay: ReplayPart


class Report(TypedDict):
    format_version: int
    output_dir: str
    config: Config
    thresholds: dict[str, object]
    timestamp: str
    frame_metrics: list[FrameEntry]
    summary: Summary
    verdict: Verdict
    failures: list[str]
    causes: list[Cause]
    settings_that_differ: list[DifferingSetting]
    noise: NotRequired[Noise]
    """Only if there were repeats."""
    hint: NotRequired[str]
    """Only if the failures look like sampling noise that no repeat has shown, or like a known change of MuJoCo's."""
    episode: NotRequired[EpisodeParts]
    versions: NotRequired[dict[str, dict[str, str]]]
    """Of a demo: the packages as `recorded` and `today`."""


def in_words(name: str) -> str:
    """A finding's or a part's name, as people read it."""
    return name.replace("_", " ")
