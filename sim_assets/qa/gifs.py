"""Diff GIFs: black is identical, and brighter is a larger difference."""

import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import jq
from PIL import GifImagePlugin, Image

from sim_assets.errors import SimAssetsError
from sim_assets.parallel import ordered_map
from sim_assets.progress import Progress, silent
from sim_assets.qa.frames import NotComparable, Pair
from sim_assets.qa.options import Gifs
from sim_assets.qa.palette import difference_image
from sim_assets.store.publish import staged_file, write_file

GIF = "diff_animation.gif"
FAILED_LIST = "diff_failed_frames.txt"
SELECT_FAILED = ".frame_metrics[] | select(.passed == false)"
# Raise when the same frames give another GIF, so that old ones are redone.
VERSION = 1
_LOOP_FOREVER = b"\x21\xff\x0bNETSCAPE2.0\x03\x01\x00\x00\x00"


@dataclass(frozen=True)
class Gif:
    camera: str
    path: Path
    frames: list[int | float]


@dataclass
class Animations:
    gifs: list[Gif] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """Frames that are in no GIF because they cannot be compared, each with the reason."""
    not_checked: list[str] = field(default_factory=list)
    """The kinds of file other than RGB that the captures hold."""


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
    known = {(camera, pair.frame) for pair in pairs for camera in (pair.camera, None)}
    if wanted and not wanted & known:
        raise SimAssetsError(f"{where}: none of the frames that it selects is in this capture. Give its own report.")
    return [pair for pair in pairs if wanted & {(pair.camera, pair.frame), (None, pair.frame)}]


def write_gifs(
    pairs: Sequence[Pair], output: Path, options: Gifs, *, list_frames: bool, progress: Progress = silent
) -> Animations:
    """One GIF per camera. Frames are encoded on all cores and written as they come, so memory stays flat."""
    animations = Animations()
    encoded = zip(pairs, ordered_map(partial(_encode, options), pairs), strict=True)
    done = 0
    for (camera, folder), frames in groupby(encoded, lambda item: (item[0].camera, output / item[0].folder)):
        gif, numbers, size = Gif(camera, folder / GIF, []), [], None
        with staged_file(gif.path) as staging, staging.open("wb") as file:
            for pair, frame in frames:
                numbers.append(pair.frame)
                if isinstance(frame, NotComparable):
                    animations.skipped.append(f"{camera}, frame {pair.frame}: {frame}.")
                elif size not in (None, frame[0]):
                    animations.skipped.append(f"{camera}, frame {pair.frame}: its size differs from the first frame's.")
                else:
                    file.write((b"" if size else _header(frame[0])) + frame[1])
                    size = frame[0]
                    gif.frames.append(pair.frame)
                progress("Writing GIFs", done := done + 1, len(pairs))
            file.write(b";")
            if not gif.frames:
                staging.unlink()
        if gif.frames:
            animations.gifs.append(gif)
        if list_frames:
            write_file(folder / FAILED_LIST, "".join(f"{number}\n" for number in numbers).encode())
    return animations


def remove_stale(pairs: Iterable[Pair], output: Path, gifs: Sequence[Gif], listed: Iterable[Pair]) -> None:
    """What an earlier run left for cameras that now have nothing to show."""
    wanted = {gif.path for gif in gifs} | {output / pair.folder / FAILED_LIST for pair in listed}
    for path in {output / pair.folder / name for pair in pairs for name in (GIF, FAILED_LIST)} - wanted:
        path.unlink(missing_ok=True)


def _header(size: tuple[int, int]) -> bytes:
    return b"GIF89a" + struct.pack("<HHBBB", *size, 0x70, 0, 0) + _LOOP_FOREVER


def _encode(options: Gifs, pair: Pair) -> tuple[tuple[int, int], bytes] | NotComparable:
    """Pillow's own animation writer would hold every frame in memory, and merge identical ones."""
    try:
        image: Image.Image = difference_image(*pair.load(), options.amplify)
        delay_ms = 10 * int(100 / options.fps)
        return image.size, b"".join(GifImagePlugin.getdata(image, duration=delay_ms, include_color_table=True))
    except NotComparable as fault:
        return fault
