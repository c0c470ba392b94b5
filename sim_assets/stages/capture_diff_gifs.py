"""`capture_diff_gifs`: the frames of a capture run that failed QA, animated."""

from sim_assets.home.partition import Partitioning
from sim_assets.stages import capture_qa_reports
from sim_assets.stages.base.animations import AnimationStage
from sim_assets.stages.base.jobs import CHECK_CAPTURES


class CaptureDiffGifs(AnimationStage):
    name = "capture_diff_gifs"
    description = "The frames of a capture run that failed against its golden set, as a GIF per camera and kind."
    partitioning = Partitioning.CAPTURE
    reads = (capture_qa_reports.STAGE,)
    jobs = (CHECK_CAPTURES,)
    folder = "capture_diff_gifs"


STAGE = CaptureDiffGifs()
