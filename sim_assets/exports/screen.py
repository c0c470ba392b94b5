"""The frame screen: it holds out an episode with a camera that is black or frozen, or that turns to noise."""

from sim_assets.common.errors import RejectedEpisode
from sim_assets.exports.layout import ExportRecord, VideoRecord
from sim_assets.exports.options import CameraScreen, Screen


class HeldOut(RejectedEpisode):
    """The frame screen has stopped an episode."""


def _findings(record: ExportRecord, screen: Screen) -> list[str]:
    """Judges the measures taken while encoding, so that new thresholds need no new pass."""
    found = []
    for camera, video in record.videos.items():
        limits = screen.of(camera)
        if black := _black(video, limits, record.length):
            if limits.black:
                found.append(f"`{camera}` {black}")
        elif limits.frozen and (frozen := _frozen(video, limits, record.motion)):
            found.append(f"`{camera}` {frozen} although the robot moves")
        if video.noise and limits.noise is not False and not _is_all_noise(video, record.length):
            found.append(f"`{camera}` shows noise from frame {video.noise.first} to {video.noise.last}")
    return found


def _is_all_noise(video: VideoRecord, frames: int) -> bool:
    """Random pictures are a common stand-in while a pipeline is tried out, so they are only flagged."""
    return video.noise is not None and (video.noise.first, video.noise.last) == (0, frames - 1)


def _black(video: VideoRecord, limits: CameraScreen, frames: int) -> str | None:
    darkest = video.darkest
    if video.brightest <= limits.black_level:
        return "is black throughout"
    if darkest is None or darkest.level > limits.black_level:
        return None
    if darkest.black_frames == frames:
        return "is nearly black throughout"
    return f"goes black at frame {darkest.first}"


def _frozen(video: VideoRecord, limits: CameraScreen, motion: float) -> str | None:
    if video.change <= limits.frozen_level and motion > limits.min_motion:
        return "is frozen"
    if video.stall and video.stall.motion > limits.min_motion:
        return f"is frozen from frame {video.stall.first} to {video.stall.last}"
    return None


def flags(record: ExportRecord) -> list[str]:
    """What is worth a warning, but does not hold the episode out."""
    found = []
    for camera, video in record.videos.items():
        if video.stale_first_frame:
            found.append(
                f"The first frame of `{camera}` looks left over from the episode before: it is unlike the next. "
                "To drop that row, set `skip_rows: 1` (--skip-rows 1)."
            )
        if _is_all_noise(video, record.length):
            found.append(f"`{camera}` shows only noise. If it is no camera, set `cameras` without it.")
        darkest = video.darkest
        is_brief = darkest is not None and darkest.level > CameraScreen().black_level
        if darkest and is_brief and darkest.black_frames > int(video.stale_first_frame):
            found.append(f"`{camera}` is black in {darkest.black_frames} of {record.length} frames.")
    return found


def require_passing(record: ExportRecord, screen: Screen | None) -> None:
    """Raises `HeldOut` if `screen` finds a dead camera. None lets everything through."""
    found = [] if screen is None else _findings(record, screen)
    if found:
        raise HeldOut(
            f"Held out by the frame screen: {'; '.join(found)}. If that is intended, change `screen` in "
            "sim_assets.yaml, or pass --no-screen to `export`."
        )
