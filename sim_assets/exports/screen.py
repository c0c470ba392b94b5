"""The frame screen: it holds out an episode with a camera that is black or frozen throughout."""

from sim_assets.common.errors import RejectedEpisode
from sim_assets.exports.layout import ExportRecord
from sim_assets.exports.options import Screen


class HeldOut(RejectedEpisode):
    """The frame screen has stopped an episode."""


def _findings(record: ExportRecord, screen: Screen) -> list[str]:
    """Judges the measures taken while encoding, so that new thresholds need no new pass."""
    found = []
    for camera, video in record.videos.items():
        limits = screen.of(camera)
        if video.brightest <= limits.black_level:
            if limits.black:
                found.append(f"`{camera}` is black throughout")
        elif limits.frozen and video.change <= limits.frozen_level and record.motion > limits.min_motion:
            found.append(f"`{camera}` is frozen although the robot moves")
    return found


def flags(record: ExportRecord) -> list[str]:
    """What is worth a warning, but does not hold the episode out."""
    return [
        f"The first frame of `{camera}` looks left over from the episode before: it is unlike the next. "
        "To drop that row, set `skip_rows: 1` (--skip-rows 1)."
        for camera, video in record.videos.items()
        if video.stale_first_frame
    ]


def require_passing(record: ExportRecord, screen: Screen | None) -> None:
    """Raises `HeldOut` if `screen` finds a camera black or frozen. None lets everything through."""
    found = [] if screen is None else _findings(record, screen)
    if found:
        raise HeldOut(
            f"Held out by the frame screen: {'; '.join(found)}. If that is intended, change `screen` in "
            "sim_assets.yaml, or pass --no-screen to `export`."
        )
