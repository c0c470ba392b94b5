"""What users can set of QA: the `qa`, `gifs` and `captures` sections of the settings, and the flags of the commands."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import Field

from sim_assets.common.sections import Amount, Count, JqExpression, LocalPath, Section, Text, Whole

REPORT = "qa_report.json"
PAGE = "qa_report.html"
JUNIT = "qa_report.xml"
PICTURED = "qa_pictures.json"
SELECT_FAILED = ".frame_metrics[] | select(.passed == false)"


class Limits(Section):
    """The limits that Isaac Sim's script has keep its names."""

    min_mean_rgb: Amount = 30
    """A frame with a lower mean, of 255, is too dark."""
    max_mean_rgb: Amount = 245
    """A frame with a higher mean is too bright."""
    min_rgb_std: Amount = 10
    """A frame with a lower deviation is too flat."""
    max_identical_frames: Count = 2
    """More identical frames in a row are a frozen camera."""
    max_depth_nan_ratio: Amount = 0.05
    """The share of a depth image that may be NaN or negative."""
    min_depth_valid_ratio: Amount = 0.05
    """The share that must be finite and positive."""
    min_segmentation_classes: Whole = 1
    """How many labelled classes must be in sight."""
    min_bbox_area_px: Amount = 0
    """A smaller 2D box does not count as a detection."""
    max_mean_difference: Amount = 2
    """How far a frame's colours may be from the golden's on average, in levels of 255."""
    max_local_difference: Amount = 6
    """The same, in the worst window of 16 × 16 pixels."""
    max_depth_difference: Amount = 0.01
    """How far a pixel's depth, or a 3D box, may be from the golden's, in metres."""
    max_changed_ratio: Amount = 0.01
    """The share of a depth image or a mask that may differ from the golden."""
    max_local_changed_ratio: Amount = 0.25
    """The same, in the worst window of 16 × 16 pixels."""
    max_box_shift_px: Amount = 2
    """How far the side of a 2D box may be from the golden's."""


class Override(Limits):
    camera: Text = "*"
    """A pattern for the cameras that it applies to."""
    kind: Text = "*"
    """A pattern for the kinds that it applies to."""

    def matches(self, camera: str, kind: str) -> bool:
        """A camera's own name matches it, even if it has characters that are special in a pattern."""
        return (camera == self.camera or fnmatchcase(camera, self.camera)) and fnmatchcase(kind, self.kind)


class Tolerances(Limits):
    min_frames_with_detections_ratio: Amount = 0.8
    """Without a golden, the share of the frames with a box file that must have a detection. No override changes it."""
    max_frame_failure_ratio: Amount = 0.05
    """Without a golden, the share of a camera's frames that may fail. No override changes it."""
    overrides: list[Override] = []
    """Other limits for some cameras or kinds. Each entry takes any limit above, and of those that match, the later
    wins."""

    def of(self, camera: str, kind: str) -> Limits:
        """The limits of one camera and kind. Of the overrides that match, the later wins."""
        limits: Limits = self
        for override in self.overrides:
            if override.matches(camera, kind):
                limits = limits.model_copy(update=override.model_dump(exclude_unset=True, exclude={"camera", "kind"}))
        return limits

    def stated(self) -> dict[str, object]:
        """Every general limit, and of each override only what it sets."""
        overrides = [override.model_dump(exclude_unset=True) for override in self.overrides]
        return self.model_dump() | {"overrides": overrides}


class Gifs(Section):
    """The options of the diff-GIF step."""

    amplify: Annotated[Amount, Field(gt=0)] = 10
    """The factor by which differences are brightened."""
    fps: Annotated[Amount, Field(ge=0.01)] = 5
    """The GIF's frames a second."""
    select: JqExpression = SELECT_FAILED
    """A jq expression that picks frames from the report."""
    side_by_side: bool = False
    """Also animate golden, capture and difference next to each other."""


@dataclass(frozen=True)
class QaOptions:
    """The options of the QA step."""

    tolerances: Tolerances
    gifs: Gifs
    """The page's difference pictures take its `amplify` and `fps`."""
    expected_frames: int | None = None
    """The fewest frames that a camera must have of each of its kinds."""


class WatchedCaptures(Section):
    path: LocalPath
    """A folder to watch. Each folder directly inside it is a capture run."""
    golden: Text | None = None
    """The golden set to compare with, which must have a version for the run's renderer. By default the set of the run's
    name, less its date and time, if there is one."""
