"""Warnings about what a capture seems to lack: frames in its numbering, and tiles in its pictures.

Each can be meant, as when a writer skips the frames that show no object, so none decides the verdict.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from statistics import median_low

from sim_assets.common.names import counted, natural_key
from sim_assets.qa.captures import Capture
from sim_assets.qa.kinds import FAMILY_OF, FrameNumber
from sim_assets.qa.patterns import by_camera
from sim_assets.qa.schema import FrameEntry

_LONGEST_USUAL_STEP = 1.5
_LISTED_GAPS = 5
_CLIP = re.compile(r"(?:^|/)clip_\d+$")

Numbers = Sequence[FrameNumber]


def omissions(capture: Capture, entries: Sequence[FrameEntry]) -> list[str]:
    """A sentence for each gap in a series, each kind or camera with other frames than the rest, and black tiles."""
    cameras: defaultdict[str, dict[str, Numbers]] = defaultdict(dict)
    kind_order = list(FAMILY_OF)
    for camera, kind in sorted(capture.series, key=lambda key: (natural_key(key[0]), kind_order.index(key[1]))):
        cameras[camera][kind] = sorted(capture.series[camera, kind].files)
    sentences = []
    fullest = {}
    for camera, kinds in cameras.items():
        leader = max(kinds, key=lambda kind: len(kinds[kind]))
        fullest[camera] = kinds[leader]
        if not capture.is_render() and (gaps := _gaps(kinds[leader])):
            sentences.append(f"The numbering of {camera}, {leader} has {counted(len(gaps), 'gap')}: {_listed(gaps)}.")
        sentences += [
            f"The kinds of {camera} are uneven: {kind} has {_extent(numbers)}, but {leader} has "
            f"{_extent(kinds[leader])}{_first_surplus(numbers, kinds[leader])}."
            for kind, numbers in kinds.items()
            if numbers != kinds[leader]
        ]
    return [*sentences, *_uneven_cameras(fullest), *_black_tiles(entries)]


def _gaps(numbers: Numbers) -> list[str]:
    """Steps well over the usual one, so that every tenth frame, or a frame each 1/30 s, is a whole series."""
    steps = [after - before for before, after in pairwise(numbers)]
    usual = median_low(steps) if steps else 0
    gaps = []
    for before, after in pairwise(numbers):
        if after - before <= _LONGEST_USUAL_STEP * usual:
            continue
        if usual != 1 or isinstance(before, float):
            gaps.append(f"nothing between {before} and {after}")
        elif after - before == 2:
            gaps.append(f"frame {before + 1} is missing")
        else:
            gaps.append(f"frames {before + 1} to {after - 1} are missing")
    return gaps


def _listed(gaps: list[str]) -> str:
    return ", ".join(gaps[:_LISTED_GAPS]) + (" and so on" if len(gaps) > _LISTED_GAPS else "")


def _extent(numbers: Numbers) -> str:
    span = f"{numbers[0]} to {numbers[-1]}" if len(numbers) > 1 else str(numbers[0])
    return f"{counted(len(numbers), 'frame')} ({span})"


def _first_surplus(numbers: Numbers, fullest: Numbers) -> str:
    return f"; the first that it lacks is {min(set(fullest) - set(numbers))}"


def _uneven_cameras(cameras: Mapping[str, Numbers]) -> Iterator[str]:
    """CosmosWriter's clips follow each other, and need not be equally long."""
    simultaneous = {camera: numbers for camera, numbers in cameras.items() if not _CLIP.search(camera)}
    if not simultaneous:
        return
    leader = max(simultaneous, key=lambda camera: len(simultaneous[camera]))
    most = simultaneous[leader]
    for camera, numbers in simultaneous.items():
        # Cameras that are named by time need not fire at the very same ones.
        if len(numbers) != len(most) or (isinstance(numbers[0], int) and numbers != most):
            yield f"The cameras are uneven: {camera} has {_extent(numbers)}, but {leader} has {_extent(most)}."


def _black_tiles(entries: Sequence[FrameEntry]) -> Iterator[str]:
    for camera, own in by_camera(entries).items():
        if tiled := [entry for entry in own if "black_tile_ratio" in entry["checks"]]:
            worst = max(tiled, key=lambda entry: entry["checks"]["black_tile_ratio"])
            yield (
                f"There are black tiles in {len(tiled)} of {counted(len(own), 'frame')} of {camera}: they cover "
                f"{worst['checks']['black_tile_ratio']:.0%} of frame {worst['frame']}. If it is a tiled picture, "
                "check that every camera in it renders."
            )
