"""The stages, by asset name. Importing this loads the codecs."""

from sim_assets.stages import assembling, capturing, checking, collecting, exporting, inspecting, promoted, simulating
from sim_assets.stages.stage import Stage

STAGES: dict[str, Stage] = {
    collecting.ASSET: collecting.STAGE,
    inspecting.ASSET: inspecting.STAGE,
    exporting.ASSET: exporting.STAGE,
    assembling.ASSET: assembling.STAGE,
    simulating.RENDERS: simulating.RENDER_STAGE,
    simulating.REPLAYS: simulating.REPLAY_STAGE,
    simulating.VIEWS: simulating.VIEW_STAGE,
    promoted.ASSET: promoted.STAGE,
    checking.REPORTS: checking.REPORT_STAGE,
    checking.GIFS: checking.GIF_STAGE,
    capturing.CAPTURES: capturing.CAPTURE_STAGE,
    capturing.REPORTS: capturing.REPORT_STAGE,
    capturing.GIFS: capturing.GIF_STAGE,
}
