"""The diff-GIF step, for the command and the assets alike. Black is identical, and brighter is a larger difference."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path

from sim_assets.common.parallel import ordered_map
from sim_assets.common.progress import Progress, silent
from sim_assets.common.publish import staged_file, write_file
from sim_assets.media.gif import Frame, GifWriter, encode_frame
from sim_assets.qa.frames import Comparison, Pair
from sim_assets.qa.kinds import Family, FrameNumber
from sim_assets.qa.loading import NotComparable
from sim_assets.qa.options import Gifs
from sim_assets.qa.selection import StoredReport, select_frames
from sim_assets.qa.showing import difference, side_by_side

GIF = "diff_animation.gif"
SIDE_BY_SIDE = "diff_side_by_side.gif"
FAILED_LIST = "diff_failed_frames.txt"
# Raise when the same frames give another GIF, so that old ones are redone.
VERSION = 1


@dataclass(frozen=True)
class Gif:
    """The animation of one camera and kind.

    Attributes:
        camera: The camera's name.
        kind: Such as `rgb` or `distance_to_image_plane`.
        path: The GIF of the difference.
        frames: The numbers of the frames in it, in order.
        side_by_side: The GIF of golden, capture and difference, if that was asked for.
    """

    camera: str
    kind: str
    path: Path
    frames: list[FrameNumber]
    side_by_side: Path | None = None


@dataclass
class WrittenGifs:
    gifs: list[Gif] = field(default_factory=list)
    not_comparable: list[str] = field(default_factory=list)
    """A sentence for each frame that was to be drawn, but is missing, unreadable or of another size."""
    not_drawable: list[str] = field(default_factory=list)
    """A sentence for each frame that the report selects, but that has only boxes or no golden."""

    @property
    def left_out(self) -> list[str]:
        return self.not_comparable + self.not_drawable


@dataclass(frozen=True)
class _Encoded:
    pair: Pair
    views: list[Frame] = field(default_factory=list)
    """The difference and, if it was asked for, the side-by-side view."""
    fault: str | None = None
    """Why there are no views."""


def is_drawable(pair: Pair) -> bool:
    return pair.compared and pair.family is not Family.BOXES


def write_diff_gifs(
    comparison: Comparison, output: Path, options: Gifs, report: StoredReport | None, progress: Progress = silent
) -> WrittenGifs:
    """Writes a GIF per camera and kind under `output`, and removes those of an earlier run that have no successor.

    With a report, only the frames that `options.select` picks from it are drawn, and they are listed beside the GIF.
    Frames are encoded on all cores and written as they come, so memory stays flat.
    """
    selected = select_frames(comparison.pairs, report, options.select) if report else comparison.pairs
    pairs = list(filter(is_drawable, selected))
    written = WrittenGifs()
    if report:
        written.not_drawable = _without_a_drawable_kind(selected)

    def encoded_pairs() -> Iterator[_Encoded]:
        for done, encoded in enumerate(ordered_map(partial(_encode, options), pairs), 1):
            progress("Writing GIFs", done, len(pairs))
            yield encoded

    series = groupby(encoded_pairs(), lambda encoded: (encoded.pair.camera, encoded.pair.kind, encoded.pair.folder))
    for (camera, kind, folder), frames in series:
        side_by_side_path = output / folder / SIDE_BY_SIDE if options.side_by_side else None
        _write_series(Gif(camera, kind, output / folder / GIF, [], side_by_side_path), frames, written)
    current = {path for gif in written.gifs for path in _paths(gif)}
    if report:
        current |= _list_frames(pairs, output)
    for folder in {output / pair.folder for pair in comparison.pairs}:
        for path in {folder / GIF, folder / SIDE_BY_SIDE, folder / FAILED_LIST} - current:
            path.unlink(missing_ok=True)
    return written


def _without_a_drawable_kind(selected: Sequence[Pair]) -> list[str]:
    drawn = {(pair.camera, pair.frame) for pair in selected if is_drawable(pair)}
    sentences = {}
    for pair in selected:
        if (pair.camera, pair.frame) not in drawn:
            why = "boxes have no GIF" if pair.family is Family.BOXES else f"it has no golden {pair.kind} to differ from"
            sentences[pair.camera, pair.frame] = f"{pair.camera}, frame {pair.frame}: {why}."
    return list(sentences.values())


def _encode(options: Gifs, pair: Pair) -> _Encoded:
    try:
        captured, golden = pair.load()
    except NotComparable as fault:
        return _Encoded(pair, fault=str(fault))
    amplified = difference(pair.family, captured, golden, options.amplify)
    views = [amplified]
    if options.side_by_side:
        views.append(side_by_side(pair.family, captured, golden, amplified, options.amplify, pair.frame))
    return _Encoded(pair, [encode_frame(view, options.fps) for view in views])


def _paths(gif: Gif) -> list[Path]:
    return [gif.path, gif.side_by_side] if gif.side_by_side else [gif.path]


@contextmanager
def _staged_gif(path: Path) -> Iterator[GifWriter]:
    """Publishes nothing if no frame is added."""
    with staged_file(path) as staging:
        with staging.open("wb") as file:
            writer = GifWriter(file)
            yield writer
            writer.finish()
        if not staging.stat().st_size:
            staging.unlink()


def _write_series(gif: Gif, frames: Iterable[_Encoded], written: WrittenGifs) -> None:
    """Fills `gif` and adds it to `written`, unless none of its frames can be compared."""
    with ExitStack() as stack:
        writers = [stack.enter_context(_staged_gif(path)) for path in _paths(gif)]
        for encoded in frames:
            where = f"{gif.camera}, frame {encoded.pair.frame}"
            if encoded.fault:
                written.not_comparable.append(f"{where}: {encoded.fault}.")
            elif not writers[0].fits(encoded.views[0]):
                written.not_comparable.append(f"{where}: its size differs from the first frame's.")
            else:
                for writer, view in zip(writers, encoded.views, strict=True):
                    writer.add(view)
                gif.frames.append(encoded.pair.frame)
    if gif.frames:
        written.gifs.append(gif)


def _list_frames(pairs: Sequence[Pair], output: Path) -> set[Path]:
    """Writes the numbers of each camera and kind beside its GIF, and returns the files."""
    paths = set()
    for folder, series in groupby(pairs, lambda pair: pair.folder):
        path = output / folder / FAILED_LIST
        write_file(path, "".join(f"{pair.frame}\n" for pair in series).encode())
        paths.add(path)
    return paths
