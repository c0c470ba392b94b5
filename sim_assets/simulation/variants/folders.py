"""The folder of one render. Its videos are the dataset's own, so a shaped export only links them.

| File | Holds |
|---|---|
| `<view>.mp4`, `<view>.depth.mp4` | A camera's colour and depth, with a frame for each row |
| `<view>.masks.parquet` | Its masks, as the dataset's column |
| `calibration.npz`, `extras.npz` | Every view's matrices, and the `Levels` of depth and masks |
| `preview.jpg` | The middle row |
| `render.json` | Written last: what it was made with, the look's values, and each file's hash |
"""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from sim_assets.common.fingerprint import FileRecord, changed_file
from sim_assets.common.stored import require_version
from sim_assets.common.textfiles import UnreadableText, read_json_object, validate
from sim_assets.exports.layout import VideoRecord

RECORD = "render.json"
CALIBRATION = "calibration.npz"
FORMAT_VERSION = 1


class RenderRecord(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    format_version: Literal[1]
    backend: str
    runtime: dict[str, Any]
    profile: dict[str, Any]
    new_cameras: list[dict[str, Any]] = []
    """Those that the recipe placed."""
    labels: dict[str, int]
    """The id of each thing in the masks."""
    seed: int | None
    look: dict[str, Any]
    unmatched: list[str]
    videos: dict[str, VideoRecord]
    declarations: dict[str, dict[str, Any]]
    """Of the masks. Like `videos`, by their views' stems."""
    files: dict[str, FileRecord]


def depth_name(stem: str) -> str:
    return f"{stem}.depth.mp4"


def masks_name(stem: str) -> str:
    return f"{stem}.masks.parquet"


def intact_record(folder: Path) -> RenderRecord | None:
    """None unless the folder is there, and every file has its hash."""
    path = folder / RECORD
    try:
        document = read_json_object(path)
        if "format_version" in document:
            require_version(document["format_version"], FORMAT_VERSION, path)
        record = validate(RenderRecord, document, path)
    except (FileNotFoundError, UnreadableText):
        return None
    return None if changed_file(folder, record.files) else record
