"""Frames paired with their goldens: what reports and diff GIFs are made from, wherever the pictures come from."""

import bisect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sim_assets.common.names import natural_key
from sim_assets.common.stored import REPEATS
from sim_assets.qa.captures import Capture, read_capture
from sim_assets.qa.kinds import FAMILY_OF, RGB, Family, FrameNumber
from sim_assets.qa.loading import Loaded, NotComparable, load, through_jpeg, without_alpha
from sim_assets.qa.schema import Finding

if TYPE_CHECKING:
    from sim_assets.qa.demos import DemoJudge

_TIME_TOLERANCE_S = 0.01 + 1e-9

Loader = Callable[[], Loaded]
"""Raises NotComparable if the frame cannot be read."""


@dataclass(frozen=True)
class Repeat:
    """One frame of another render of the same thing, which should differ only by the renderer's noise."""

    title: str
    """What the report calls that render."""
    load: Loader | None
    """None if it lacks this frame."""


@dataclass(frozen=True)
class Pair:
    camera: str
    kind: str
    frame: FrameNumber
    folder: Path
    """Where the results of this camera and kind go, relative to the output folder."""
    captured: Loader | None
    golden: Loader | None
    compared: bool
    """False if there is no golden, or it has nothing of this kind."""
    file_name: str | None
    """Of the captured file."""
    repeats: tuple[Repeat, ...] = ()
    repeats_of_capture: bool = False
    """Whether it is the capture that was rendered again, as when the golden is a recording."""

    @property
    def family(self) -> Family:
        return FAMILY_OF[self.kind]

    def load(self) -> tuple[Loaded, Loaded]:
        """The captured frame and the golden. Pictures get the same channels, bit depth and compression.

        Raises NotComparable if either is missing or unreadable, or their sizes differ.
        """
        if self.captured is None:
            message = f"the golden has this {self.kind} frame, but it was not captured"
            raise NotComparable(Finding.MISSING_FRAME, message)
        if self.golden is None:
            raise NotComparable(Finding.MISSING_GOLDEN, f"the golden lacks this {self.kind} frame")
        captured = self.captured()
        golden = self.golden()
        if self.family is not Family.BOXES and _size(captured) != _size(golden):
            message = f"it is {_size(captured)} pixels, but the golden is {_size(golden)}"
            raise NotComparable(Finding.SIZE_MISMATCH, message)
        if self.family is Family.COLOUR:
            return _like(captured, golden), _like(golden, captured)
        return captured, golden


def _size(frame: Loaded) -> str:
    return f"{frame.values.shape[1]} × {frame.values.shape[0]}"


def _like(ours: Loaded, theirs: Loaded) -> Loaded:
    values = ours.values
    if theirs.jpeg and not ours.jpeg:  # so that an equal picture differs by nothing
        return Loaded(through_jpeg(values, theirs.jpeg), jpeg=theirs.jpeg)
    if values.shape[2] > theirs.values.shape[2]:
        values = without_alpha(values)
    if values.itemsize < theirs.values.itemsize and not ours.jpeg:
        values = values.astype(np.uint16) * np.uint16(257)
    return Loaded(values, jpeg=ours.jpeg)


@dataclass(frozen=True)
class Reference:
    """What a capture is compared with."""

    title: str
    recorded: Mapping[str, Any]
    """What is on record of how it was rendered."""


@dataclass(frozen=True)
class Comparison:
    """The input of the QA step and of the diff-GIF step. No frame has been read yet."""

    capture: Capture
    pairs: list[Pair]
    """By camera and kind, in numeric order. A frame that only one side has is a pair too."""
    reference: Reference | None
    """None if the frames are judged by themselves."""
    why_alone: str | None = None
    """Why there is none, where a golden set might have been expected to give one."""
    own_judge: "DemoJudge | None" = None
    """For a reference that is not compared pixel for pixel."""

    @classmethod
    def alone(cls, capture: Capture, why: str | None = None) -> "Comparison":
        return cls(capture, list(_pairs(capture, None)), None, why_alone=why)

    @classmethod
    def with_golden(cls, capture: Capture, golden: Capture, title: str) -> "Comparison":
        """`title` is what the report calls the golden. The repeats that it keeps are used."""
        comparison = cls(capture, list(_pairs(capture, golden)), Reference(title, golden.recorded()))
        return comparison.with_repeats(stored_repeats(golden.root))

    def with_repeats(self, repeats: Sequence[Capture]) -> "Comparison":
        """The same, with these as further repeats of the golden. One may leave out any kind but `rgb` altogether."""
        pairs = self.pairs
        for repeat in repeats:
            title = f"{REPEATS}/{repeat.root.name}" if repeat.root.parent.name == REPEATS else str(repeat.root)
            numbers = {key: sorted(series.files) for key, series in repeat.series.items()}
            kinds = {RGB, *(kind for _, kind in repeat.series)}
            extended = []
            for pair in pairs:
                if pair.kind not in kinds:
                    extended.append(pair)
                    continue
                number = _partner(pair.frame, numbers.get((pair.camera, pair.kind), []))
                loader = None
                if number is not None:
                    loader = partial(load, repeat.series[pair.camera, pair.kind].files[number], pair.kind)
                extended.append(replace(pair, repeats=(*pair.repeats, Repeat(title, loader))))
            pairs = extended
        return replace(self, pairs=pairs)

    def kinds_not_compared(self) -> list[str]:
        """Those that the reference lacks."""
        if self.reference is None:
            return []
        return sorted({pair.kind for pair in self.pairs if not pair.compared})


def stored_repeats(folder: Path) -> list[Capture]:
    """The repeats that a golden or a render keeps inside itself, in numeric order."""
    folders = [path for path in (folder / REPEATS).glob("[!.]*") if path.is_dir()]
    return [read_capture(path) for path in sorted(folders, key=lambda path: natural_key(path.name))]


def _pairs(capture: Capture, golden: Capture | None) -> Iterator[Pair]:
    goldens = golden.series if golden else {}
    golden_kinds = {kind for _, kind in goldens}
    every_series = goldens | capture.series
    kind_order = list(FAMILY_OF)
    for camera, kind in sorted(every_series, key=lambda key: (natural_key(key[0]), kind_order.index(key[1]))):
        ours = capture.series[camera, kind].files if (camera, kind) in capture.series else {}
        theirs = goldens[camera, kind].files if (camera, kind) in goldens else {}
        # Against an empty golden every frame is compared, and so fails.
        compared = golden is not None and (kind in golden_kinds or not goldens)
        for number, our_file, their_file in _matched(ours, theirs):
            yield Pair(
                camera,
                kind,
                number,
                every_series[camera, kind].folder,
                captured=partial(load, our_file, kind) if our_file else None,
                golden=partial(load, their_file, kind) if their_file else None,
                compared=compared,
                file_name=our_file.name if our_file else None,
            )


def _matched(
    ours: Mapping[FrameNumber, Path], theirs: Mapping[FrameNumber, Path]
) -> Iterator[tuple[FrameNumber, Path | None, Path | None]]:
    """Each frame's number, with the captured file and the golden's."""
    their_numbers = sorted(theirs)
    partners = {number: _partner(number, their_numbers) for number in ours}
    only_theirs = theirs.keys() - partners.values()
    for number in sorted(ours.keys() | only_theirs):
        partner = partners.get(number, number)
        yield number, ours.get(number), None if partner is None else theirs[partner]


def _partner(number: FrameNumber, numbers: list[FrameNumber]) -> FrameNumber | None:
    """An index matches only itself, and a time the nearest one within the tolerance."""
    position = bisect.bisect_left(numbers, number)
    neighbours = numbers[max(position - 1, 0) : position + 1]
    if not neighbours:
        return None
    nearest = min(neighbours, key=lambda neighbour: abs(neighbour - number))
    return nearest if type(nearest) is type(number) and abs(nearest - number) <= _TIME_TOLERANCE_S else None
