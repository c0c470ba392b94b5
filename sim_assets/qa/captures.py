"""Finding the frames in a capture folder, in any of Isaac Sim's layouts, and pairing them with a golden's."""

import bisect
import os
import re
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sim_assets.errors import SimAssetsError
from sim_assets.names import natural_key
from sim_assets.qa.frames import Pair, load_picture

ONLY_CAMERA = "default"
"""The name of the camera in the layouts that have no name for it."""

_TIME_TOLERANCE_S = 0.01
_KINDS = (
    "rgb|distance_to_image_plane|distance_to_camera|semantic_segmentation|instance_segmentation|"
    "instance_id_segmentation|bounding_box_2d_tight|bounding_box_2d_loose|bounding_box_3d|normals|"
    "motion_vectors|occlusion|pointcloud_rgb|pointcloud"
)
_FILE = re.compile(
    rf"(?:(?P<camera>.+?)_)??(?P<kind>{_KINDS})_(?:(?P<time>\d+\.\d+)|(?P<index>\d+)(?:_\d+)?)\.(?i:png|jpe?g|npy|tiff?)",
    re.ASCII,
)


@dataclass(frozen=True)
class CameraFrames:
    folder: Path
    """Where this camera's own results belong, relative to the capture."""
    files: dict[int | float, Path]
    """By the number in the name: an index, or seconds."""


@dataclass(frozen=True)
class Capture:
    root: Path
    cameras: dict[str, CameraFrames]
    """The RGB frames."""
    other_kinds: dict[str, int]
    """How many files there are of each other kind."""


def read_capture(path: Path | str) -> Capture:
    root = Path(path).resolve()
    if not root.is_dir():
        raise SimAssetsError(f"{root}: no such folder. Name the folder that holds the captured frames.")
    cameras: dict[str, CameraFrames] = {}
    other_kinds: Counter[str] = Counter()
    for folder, subfolders, names in os.walk(root, followlinks=True, onerror=_refuse):
        real = Path(folder).resolve()
        subfolders[:] = [
            name for name in subfolders if name[0] != "." and not real.is_relative_to((real / name).resolve())
        ]
        for name in names:
            if name[0] == "." or not (match := _FILE.fullmatch(name)):
                continue
            if match["kind"] != "rgb":
                other_kinds[match["kind"]] += 1
                continue
            relative, prefix = Path(folder).relative_to(root), match["camera"] or ""
            camera = ((relative.parent if relative.name == "rgb" else relative) / prefix).as_posix()
            files = cameras.setdefault(
                ONLY_CAMERA if camera == "." else camera, CameraFrames(relative / prefix, {})
            ).files
            number = float(match["time"]) if match["time"] else int(match["index"])
            if (twin := files.setdefault(number, Path(folder, name))) != Path(folder, name):
                raise SimAssetsError(f"{twin} and {Path(folder, name)}: both are frame {number}. Remove one of them.")
    return Capture(root, dict(sorted(cameras.items(), key=lambda item: natural_key(item[0]))), dict(other_kinds))


def _refuse(error: OSError) -> None:
    raise SimAssetsError(f"{error.filename}: cannot be read ({error.strerror}). Check access to it.")


def pair_frames(captured: Capture, golden: Capture | None) -> list[Pair]:
    """By camera, in numeric order. A frame that only one side has is a pair too."""
    goldens = golden.cameras if golden else {}
    pairs = []
    for camera, frames in sorted((goldens | captured.cameras).items(), key=lambda item: natural_key(item[0])):
        ours = captured.cameras[camera].files if camera in captured.cameras else {}
        theirs = goldens[camera].files if camera in goldens else {}
        numbers = sorted(theirs)
        partners = {number: _partner(number, numbers) for number in ours}
        unmatched = {number: number for number in theirs.keys() - partners.values()}
        for number, partner in sorted((unmatched | partners).items()):
            pairs.append(
                Pair(
                    camera=camera,
                    frame=number,
                    folder=frames.folder,
                    captured=partial(load_picture, ours[number]) if number in ours else None,
                    golden=None if partner is None else partial(load_picture, theirs[partner]),
                )
            )
    return pairs


def _partner(number: int | float, numbers: list[int | float]) -> int | float | None:
    """An index matches only itself, and a time the nearest one within the tolerance."""
    position = bisect.bisect_left(numbers, number)
    nearest = min(numbers[max(position - 1, 0) : position + 1], key=lambda each: abs(each - number), default=None)
    if nearest is None or type(nearest) is not type(number):
        return None
    return nearest if abs(nearest - number) <= _TIME_TOLERANCE_S + 1e-9 else None
