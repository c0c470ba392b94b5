"""Diff GIFs: black is identical, and brighter is a larger difference."""

import struct
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import jq
from PIL import GifImagePlugin, Image

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.parallel import ordered_map
from sim_assets.common.progress import Progress, silent
from sim_assets.common.publish import staged_file, write_file
from sim_assets.qa.frames import Pair
from sim_assets.qa.loading import BOXES, NotComparable
from sim_assets.qa.options import Gifs
from sim_assets.qa.showing import difference, side_by_side

GIF, SIDE_BY_SIDE, FAILED_LIST = "diff_animation.gif", "diff_side_by_side.gif", "diff_failed_frames.txt"
# Raise when the same frames give another GIF, so that old ones are redone.
VERSION = 1
_LOOP_FOREVER = b"\x21\xff\x0bNETSCAPE2.0\x03\x01\x00\x00\x00"

Encoded = tuple[tuple[int, int], bytes]
"""A frame's size and its bytes in a GIF."""


@dataclass(frozen=True)
class Gif:
    camera: str
    kind: str
    path: Path
    frames: list[int | float]
    side_by_side: Path | None = None


@dataclass
class Animations:
    gifs: list[Gif] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """Frames that are in no GIF because they cannot be compared, each with the reason."""


def drawable(pairs: Iterable[Pair]) -> list[Pair]:
    return [pair for pair in pairs if pair.compared and pair.family != BOXES]


def select_frames(pairs: Sequence[Pair], report: Mapping[str, Any], expression: str, where: object) -> list[Pair]:
    """The expression yields frame numbers, which count for every camera, or entries that also name a camera."""
    try:
        results = jq.compile(expression).input_value(report).all()
    except ValueError as error:
        cause = str(error).splitlines()[0]
        raise SimAssetsError(f"{where}: `{expression}` fails on it ({cause}). Give a qa_report.json.") from None
    wanted = set()
    for result in results:
        camera, frame = (result.get("camera"), result.get("frame")) if isinstance(result, dict) else (None, result)
        if type(frame) not in (int, float) or not isinstance(camera, str | None):
            raise SimAssetsError(f"{where}: `{expression}` gives {str(result)[:80]}, which is no frame. Correct it.")
        wanted.add((camera, frame))
    # Isaac Sim's own script numbers frames by their position among the files, not by their names.
    number_of = _by_position(pairs) if "format_version" not in report and "thresholds" in report else {}
    chosen = [
        pair
        for pair in pairs
        if wanted & {(camera, number_of.get((pair.camera, pair.frame), pair.frame)) for camera in (pair.camera, None)}
    ]
    if wanted and not chosen:
        raise SimAssetsError(f"{where}: none of the frames that it selects is in this capture. Give its own report.")
    return chosen


def _by_position(pairs: Sequence[Pair]) -> dict[tuple[str, int | float], int]:
    positions = {(pair.camera, pair.frame): -1 for pair in pairs}
    for _, series in groupby(
        (pair for pair in pairs if pair.captured and pair.kind == "rgb"), lambda pair: pair.camera
    ):
        for position, pair in enumerate(sorted(series, key=lambda pair: pair.name)):
            positions[pair.camera, pair.frame] = position
    return positions


def write_gifs(
    pairs: Sequence[Pair], output: Path, options: Gifs, *, list_frames: bool, progress: Progress = silent
) -> Animations:
    """One GIF per camera and kind. Frames are encoded on all cores and written as they come, so memory stays flat."""
    animations, done = Animations(), 0
    encoded = zip(pairs, ordered_map(partial(_encode_pair, options), pairs), strict=True)
    for (camera, kind, folder), frames in groupby(
        encoded, lambda item: (item[0].camera, item[0].kind, output / item[0].folder)
    ):
        gif = Gif(camera, kind, folder / GIF, [], folder / SIDE_BY_SIDE if options.side_by_side else None)
        numbers, size = [], None
        with ExitStack() as stack:
            stagings = [stack.enter_context(staged_file(path)) for path in (gif.path, gif.side_by_side) if path]
            files = [stack.enter_context(staging.open("wb")) for staging in stagings]
            for pair, views in frames:
                numbers.append(pair.frame)
                if isinstance(views, NotComparable):
                    animations.skipped.append(f"{camera}, frame {pair.frame}: {views}.")
                elif size not in (None, views[0][0]):
                    animations.skipped.append(f"{camera}, frame {pair.frame}: its size differs from the first frame's.")
                else:
                    for file, (view_size, data) in zip(files, views, strict=True):
                        file.write((b"" if size else header(view_size)) + data)
                    size = views[0][0]
                    gif.frames.append(pair.frame)
                progress("Writing GIFs", done := done + 1, len(pairs))
            for staging, file in zip(stagings, files, strict=True):
                file.write(b";") if gif.frames else staging.unlink()
        if gif.frames:
            animations.gifs.append(gif)
        if list_frames:
            write_file(folder / FAILED_LIST, "".join(f"{number}\n" for number in numbers).encode())
    return animations


def remove_stale(pairs: Iterable[Pair], output: Path, gifs: Sequence[Gif], listed: Iterable[Pair]) -> None:
    """What an earlier run left for cameras that now have nothing to show."""
    wanted = {path for gif in gifs for path in (gif.path, gif.side_by_side)}
    wanted |= {output / pair.folder / FAILED_LIST for pair in listed}
    for path in {output / pair.folder / name for pair in pairs for name in (GIF, SIDE_BY_SIDE, FAILED_LIST)}:
        if path not in wanted:
            path.unlink(missing_ok=True)


def header(size: tuple[int, int]) -> bytes:
    return b"GIF89a" + struct.pack("<HHBBB", *size, 0x70, 0, 0) + _LOOP_FOREVER


def encode_frame(image: Image.Image, fps: float) -> Encoded:
    """Pillow's own animation writer would hold every frame in memory, and merge identical ones."""
    chunks = GifImagePlugin.getdata(image, duration=10 * int(100 / fps), include_color_table=True)
    data = b"".join(chunks)
    chunks.clear()  # Pillow leaves the list in a reference cycle
    return image.size, data


def _encode_pair(options: Gifs, pair: Pair) -> list[Encoded] | NotComparable:
    try:
        loaded = pair.load()
    except NotComparable as fault:
        return fault
    views = [difference(pair.family, *loaded, options.amplify)]
    if options.side_by_side:
        views.append(side_by_side(pair.family, *loaded, options.amplify, pair.frame))
    return [encode_frame(view, options.fps) for view in views]
