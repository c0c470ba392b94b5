"""The frame screen for the cameras that only a recipe takes. The others have passed it in the episode's export."""

from collections.abc import Mapping

from sim_assets.exports.layout import ExportRecord
from sim_assets.exports.options import Export, Screen
from sim_assets.exports.screen import flags, require_passing
from sim_assets.exports.videos import Video


def unscreened(videos: Mapping[str, Video], export: Export) -> dict[str, str]:
    """The recorded name of each such camera, by its name in the dataset."""
    if export.cameras is None:
        return {}
    return {name: video.camera.name for name, video in videos.items() if video.camera.name not in export.cameras}


def screen_cameras(record: ExportRecord, cameras: Mapping[str, str], screen: Screen) -> list[str]:
    """Raises `HeldOut`, or returns the warnings. Both name a camera as it was recorded, as `screen.cameras` does."""
    videos = {recorded: record.videos[name] for name, recorded in cameras.items()}
    as_recorded = record.model_copy(update={"videos": videos})
    require_passing(as_recorded, screen)
    return flags(as_recorded)
