"""The previews that several assets share."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from sim_assets.home.rows import Details, Manifest, Row
from sim_assets.stages.base.stage import Preview

if TYPE_CHECKING:
    from PIL.Image import Image

_WIDTH = 1080
"""What Dagster's dialog has room for in a window of 1,440 pixels."""
_EPISODES = 6


def sheet_of_rows(
    caption: str, manifest: Manifest[Details], strip_of: Callable[[Row[Details]], Image | None]
) -> Preview | None:
    """A contact sheet of the first few rows that have a picture."""
    from sim_assets.media import sheets

    strips = []
    for row in manifest.rows:
        strip = strip_of(row)
        if strip is not None:
            strips.append((f"{row.key}: {row.outcome}", strip))
        if len(strips) == _EPISODES:
            break
    return of_sheet(caption, sheets.stacked(strips)) if strips else None


def of_sheet(caption: str, sheet: Image, original: str | None = None) -> Preview:
    """Makes the sheet itself smaller if it is too wide, in a way that keeps its labels legible."""
    from PIL.Image import Resampling

    from sim_assets.media.pictures import jpeg_bytes

    sheet.thumbnail((_WIDTH, sheet.height), Resampling.LANCZOS)
    return Preview(caption, "image/jpeg", jpeg_bytes(sheet), original)


def media_files(row: Row[Details]) -> list[str]:
    return [name for name in row.files if name.endswith((".png", ".mp4"))]


def picture_in(path: Path) -> Image | None:
    """None if the file cannot be read as one."""
    from PIL.Image import fromarray

    from sim_assets.media.sizes import TooLarge
    from sim_assets.qa.loading import NotComparable, load_picture

    try:
        return fromarray(load_picture(path))
    except (NotComparable, TooLarge):
        return None


def strip_of_files(paths: Iterable[Path]) -> Image | None:
    """Those of the pictures that can be read, side by side. None if none can."""
    import numpy as np

    from sim_assets.media import pictures

    loaded = [np.asarray(picture) for picture in map(picture_in, paths) if picture is not None]
    return pictures.strip(loaded) if loaded else None


def last_observation(folder: Path) -> Image:
    """Every camera of a source episode, as it ended."""
    from sim_assets.episodes.formats.source.recording import Recording
    from sim_assets.media import pictures

    recording = Recording(folder)
    last = [recording.manifest.transitions]
    cameras = recording.manifest.camera_keys
    return pictures.strip(
        [recording.decode(data, camera) for camera in cameras for data in recording.jpegs(camera, last)]
    )
