"""What users can set of QA: the `qa`, `gifs` and `captures` sections of the settings, and the flags of the commands."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import Field

from sim_assets.common.sections import Amount, Count, JqExpression, LocalPath, Section, Text, Whole

REPORT = "qa_report.json"
PAGE = "qa_report.html"
JUNIT = "qa_report.xml"
SELECT_FAILED = ".frame_metrics[] | select(.passed == false)"


class Limits(Section):
    """docs/qa.md says what each one limits. Those that Isaac Sim's script has keep its names."""

    min_mean_rgb: Amount = 30
    max_mean_rgb: Amount = 245
    min_rgb_std: Amount = 10
    max_identical_frames: Count = 2
    max_depth_nan_ratio: Amount = 0.05
    min_depth_valid_ratio: Amount = 0.05
    min_segmentation_classes: Whole = 1
    min_bbox_area_px: Amount = 0
    max_mean_difference: Amount = 2
    max_local_difference: Amount = 6
    max_depth_difference: Amount = 0.01
    max_changed_ratio: Amount = 0.01
    max_local_changed_ratio: Amount = 0.25
    max_box_shift_px: Amount = 2


class Override(Limits):
    camera: Text = "*"
    kind: Text = "*"

    def matches(self, camera: str, kind: str) -> bool:
        """A camera's own name matches it, even if it has characters that are special in a pattern."""
        return (camera == self.camera or fnmatchcase(camera, self.camera)) and fnmatchcase(kind, self.kind)


class Tolerances(Limits):
    min_frames_with_detections_ratio: Amount = 0.8
    max_frame_failure_ratio: Amount = 0.05
    overrides: list[Override] = []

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
    fps: Annotated[Amount, Field(ge=0.01)] = 5
    select: JqExpression = SELECT_FAILED
    side_by_side: bool = False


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
    golden: Text | None = None
