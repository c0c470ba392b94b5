"""One small picture of a partition. Each is stored in Dagster's event log, so it stays near 200 kB."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from PIL import Image

from sim_assets.common.errors import SimAssetsError
from sim_assets.datasets import card
from sim_assets.episodes.formats.source import reader as source_reader
from sim_assets.episodes.formats.source.recording import Recording
from sim_assets.exports import layout
from sim_assets.home.layout import Home
from sim_assets.home.manifest import Manifest, Row
from sim_assets.media import gif, pictures, sheets
from sim_assets.media.sizes import TooLarge
from sim_assets.qa.loading import NotComparable, load_picture
from sim_assets.simulation import debug_views
from sim_assets.simulation.replay import report as replay_report

_EPISODES = 6


@dataclass(frozen=True)
class Preview:
    caption: str
    media_type: str
    data: bytes


def preview(asset: str, home: Home, manifest: Manifest) -> Preview | None:
    """None where there is nothing to show, or it cannot be read: a preview never fails a run."""
    try:
        if asset == "lerobot_datasets":
            paths = [home.root / dataset["path"] / card.PICTURE for dataset in manifest.summary["datasets"]]
            return Preview("The first episodes.", "image/jpeg", paths[0].read_bytes()) if paths else None
        if asset in ("diff_gifs", "capture_diff_gifs"):
            return _largest_gif(home, manifest)
        if asset == "action_replays":
            return _worst_drift(home, manifest)
        if asset == "debug_views":
            return _first_sheet(home, manifest)
        if asset not in _STRIPS:
            return None
        caption, make_strip = _STRIPS[asset]
        strips = ((f"{row.key}: {row.outcome}", make_strip(home, row)) for row in manifest.rows)
        rows = list(islice(((label, strip) for label, strip in strips if strip), _EPISODES))
    except (OSError, SimAssetsError, NotComparable, TooLarge):
        return None
    return Preview(caption, "image/jpeg", pictures.jpeg_bytes(sheets.stacked(rows))) if rows else None


def _last_observation(folder: Path) -> Image.Image:
    recording = Recording(folder)
    last = [recording.manifest.transitions]
    cameras = recording.manifest.camera_keys
    return pictures.strip(
        [recording.decode(data, camera) for camera in cameras for data in recording.jpegs(camera, last)]
    )


def _collected(home: Home, row: Row) -> Image.Image | None:
    return _last_observation(home.root / row.folder) if row.folder and row.details["steps"] else None


def _source(home: Home, row: Row) -> Image.Image | None:
    readable = "content" in row.details and row.details["format"] == source_reader.FORMAT
    return _last_observation(home.root / row.details["path"]) if readable else None


def _exported(home: Home, row: Row) -> Image.Image | None:
    return Image.fromarray(load_picture(home.root / row.folder / layout.PREVIEW)) if row.folder else None


def _rendered(home: Home, row: Row) -> Image.Image | None:
    if row.folder is None:
        return None
    ending = f"rgb_{row.details['middle']:04d}.png"
    return pictures.strip([load_picture(home.root / row.folder / name) for name in row.files if name.endswith(ending)])


def _captured(home: Home, row: Row) -> Image.Image | None:
    name = row.details.get("picture")
    return pictures.strip([load_picture(home.root / row.details["path"] / name)]) if name else None


def _promoted(home: Home, row: Row) -> Image.Image | None:
    names = [name for name in row.files if "rgb_" in name][:1]
    return pictures.strip([load_picture(home.root / str(row.folder) / names[0])]) if names else None


_STRIPS: dict[str, tuple[str, Callable[[Home, Row], Image.Image | None]]] = {
    "collected_episodes": ("How each attempt ended.", _collected),
    "source_episodes": ("How each episode ended.", _source),
    "accepted_exports": ("The middle of each episode; its state over time if it has no camera.", _exported),
    "state_renders": ("The middle of each episode, rendered again.", _rendered),
    "captures": ("The first frame.", _captured),
    "golden_sets": ("The first frame of each set.", _promoted),
}


def _worst_drift(home: Home, manifest: Manifest) -> Preview | None:
    rows = [row for row in manifest.rows if row.folder]
    if not rows:
        return None
    row = max(rows, key=lambda row: (row.outcome == "diverged", row.details["max_drift"] or 0))
    return Preview(
        f"The drift of {row.key}.", "image/png", (home.root / str(row.folder) / replay_report.PLOT).read_bytes()
    )


def _first_sheet(home: Home, manifest: Manifest) -> Preview | None:
    for row in manifest.having("written"):
        sheet = Image.fromarray(load_picture(home.root / str(row.folder) / debug_views.SHEET))
        return Preview(f"The views of {row.key}.", "image/jpeg", pictures.jpeg_bytes(sheet))
    return None


def _largest_gif(home: Home, manifest: Manifest) -> Preview | None:
    """The largest file is the one in which most has changed."""
    found = [(row.files[name], f"{row.folder}/{name}") for row in manifest.rows for name in row.details.get("gifs", ())]
    if not found:
        return None
    _, name = max(found)
    data = gif.preview_bytes(home.root / name)
    return Preview(f"{name}: black is identical, brighter is a larger difference.", "image/gif", data)
