"""`diff_gifs`: the frames of an episode that failed QA, animated."""

from sim_assets.stages import qa_reports
from sim_assets.stages.base.animations import AnimationStage
from sim_assets.stages.base.jobs import CHECK_EPISODES


class DiffGifs(AnimationStage):
    name = "diff_gifs"
    description = (
        "The frames that failed QA, as a GIF per camera and kind: black is identical, brighter is a larger difference."
    )
    reads = (qa_reports.STAGE,)
    jobs = (CHECK_EPISODES,)
    folder = "diff_gifs"


STAGE = DiffGifs()
