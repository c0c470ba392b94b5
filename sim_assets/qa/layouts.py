"""What each file of a capture is, going by the names that Replicator's writers give them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sim_assets.qa.kinds import BASIC_KINDS, COSMOS_KINDS, FAMILY_OF, RGB, Family, FrameNumber
from sim_assets.qa.loading import Form, form_of

_ONLY_CAMERA = "default"
"""The name of the camera in the layouts that have no name for it."""

_KINDS = "|".join(["pointcloud_[a-z]+", "pointcloud", "motion_vectors", "occlusion", "camera_params", *BASIC_KINDS])
_NUMBER = r"(?:(?P<time>\d+\.\d+)|(?P<index>\d+)(?:_(?P<second>\d+))?)"
_SUFFIX = r"\.(?P<suffix>\w+)"
_BASIC_NAME = re.compile(rf"(?:(?P<camera>.+?)_)??(?P<kind>{_KINDS})_{_NUMBER}{_SUFFIX}", re.ASCII)
_COSMOS_NAME = re.compile(rf"(?P<camera>)(?P<kind>{'|'.join(COSMOS_KINDS)})_{_NUMBER}{_SUFFIX}", re.ASCII)
_NUMBER_ALONE = re.compile(rf"(?P<index>\d+)(?P<ending>[-_][A-Za-z]+)?{_SUFFIX}", re.ASCII)
_OTHER_NAME = re.compile(rf"(?P<kind>.*?[^\d_.-])[_.-]?{_NUMBER}{_SUFFIX}", re.ASCII)
_DESCRIPTION = re.compile(rf"(?:.+_)?(?:{_KINDS})_(?:labels|(?:semantics_)?mapping|prim_paths)_[\d._]+json", re.ASCII)
_NO_DATA = re.compile(
    r"qa_report\.\w+|diff_(?:animation\.gif|side_by_side\.gif|failed_frames\.txt)|golden\.json|preview\.mp4"
    r"|render_report\.json|capture_info\.json|metadata\.txt|Thumbs\.db|desktop\.ini"
)
_NO_PHOTOGRAPHS = re.compile(r"depth|distance|disparity|seg|semantic|instance|mask|label|normal|flow|edge", re.I)
_PICTURES = ("png", "jpg", "jpeg")
_EXACT = ("npy", "tif", "tiff")
_KITTI_FOLDERS = {
    "rgb": RGB,
    "image_02": RGB,
    "semantic_segmentation": "semantic_segmentation",
    "semantic_rgb": "semantic_segmentation",
    "semantic": "semantic",
    "instance_segmentation": "instance_segmentation",
    "instance": "instance_segmentation",
    "depth": "distance_to_camera",
}
_KITTI_LABELS = ("object_detection", "label_02")
_FILES_ASKED = 3


@dataclass(frozen=True)
class Group:
    """The files of one folder whose names differ only in their number."""

    camera: str
    kind: str
    results: Path
    """Where its own results belong, relative to the capture."""
    files: list[tuple[FrameNumber, Path]]
    is_named: bool = True
    """Whether the files' names give the kind."""
    is_guess: bool = False
    """Whether they are only taken for colour frames, since nothing says what else they are."""


@dataclass
class Contents:
    """What one folder holds, without its subfolders."""

    groups: list[Group] = field(default_factory=list)
    unchecked: set[tuple[str, str]] = field(default_factory=set)
    """What the other files are called, with their suffix."""


def sort_files(root: Path, folder: Path, names: Sequence[str]) -> Contents:
    """`folder` is relative to `root`. Where a name leaves the content open, the header of one file settles it."""
    contents = Contents()
    named: defaultdict[tuple[str, str, str], list[re.Match[str]]] = defaultdict(list)
    numbered: defaultdict[tuple[str, str], list[re.Match[str]]] = defaultdict(list)
    for name in sorted(names):
        if match := _BASIC_NAME.fullmatch(name) or _COSMOS_NAME.fullmatch(name):
            named[match["camera"] or "", match["kind"], match["suffix"].lower()].append(match)
        elif match := _NUMBER_ALONE.fullmatch(name):
            numbered[match["ending"] or "", match["suffix"].lower()].append(match)
        elif not _DESCRIPTION.fullmatch(name) and not _NO_DATA.fullmatch(name):
            match = _OTHER_NAME.fullmatch(name)
            contents.unchecked.add((match["kind"] if match else name, Path(name).suffix[1:]))
    _sort_named(root, folder, named, contents)
    _sort_numbered(root, folder, numbered, contents)
    return contents


def _sort_named(
    root: Path, folder: Path, named: dict[tuple[str, str, str], list[re.Match[str]]], contents: Contents
) -> None:
    """The files of BasicWriter and CosmosWriter."""
    every_match = [match for matches in named.values() for match in matches]
    exact_stems = {_stem(match) for match in every_match if match["suffix"].lower() in _EXACT}
    by_second = _counts_by_second_number(every_match)
    for (prefix, kind, suffix), matches in named.items():
        if suffix in _PICTURES and FAMILY_OF.get(kind) in (Family.DEPTH, Family.BOXES):
            matches = [match for match in matches if _stem(match) not in exact_stems]  # the others are previews
        files = [(_frame_number(match, by_second), root / folder / match.string) for match in matches]
        if not files:
            continue
        if _can_measure(kind, suffix, [path for _, path in files]):
            camera, results = _camera_and_results(folder, prefix, kind)
            contents.groups.append(Group(camera, kind, results, files))
        else:
            contents.unchecked.add((kind, suffix))


def _sort_numbered(
    root: Path, folder: Path, numbered: dict[tuple[str, str], list[re.Match[str]]], contents: Contents
) -> None:
    """The files of KittiWriter, whose folder says what they are, and those of the writers of poses."""
    for (ending, suffix), matches in numbered.items():
        files: list[tuple[FrameNumber, Path]] = [
            (int(match["index"]), root / folder / match.string) for match in matches
        ]
        group = Group(_camera(folder), RGB, folder, files, is_named=False)
        form = _form([path for _, path in files]) if suffix in _PICTURES else Form.OTHER
        is_photograph = form in (Form.BYTES, None)
        if folder.name in _KITTI_FOLDERS and not ending and suffix in _PICTURES:
            kind = "depth" if folder.name == "depth" and form is Form.BYTES else _KITTI_FOLDERS[folder.name]
            contents.groups.append(replace(group, camera=_camera(folder.parent), kind=kind))
        elif is_photograph and (ending == "-color" or (not ending and ("", "json") in numbered)):
            contents.groups.append(group)
        elif is_photograph and not ending and not _NO_PHOTOGRAPHS.search(folder.as_posix()):
            contents.groups.append(replace(group, is_guess=True))
        elif not ending and (folder.name in (*_KITTI_FOLDERS, *_KITTI_LABELS) or _NO_PHOTOGRAPHS.search(folder.name)):
            contents.unchecked.add((folder.name, suffix))
        else:
            contents.unchecked.add((f"*{ending}.{suffix}", suffix))


def _can_measure(kind: str, suffix: str, paths: Sequence[Path]) -> bool:
    """False for sound files that hold the kind in a way that has no measure. Damaged ones are to fail."""
    if kind not in FAMILY_OF or suffix not in (*_PICTURES, *_EXACT):
        return False
    family = FAMILY_OF[kind]
    if kind in COSMOS_KINDS:  # other writers use these names too, for numbers of no stated unit
        known = (Form.BYTES, Form.WHOLE_NUMBERS, None) if family is Family.SEGMENTATION else (Form.BYTES, None)
        return suffix in _PICTURES and _form(paths) in known
    if family is Family.BOXES:
        return suffix == "npy"
    if family is Family.DEPTH:
        return suffix in _EXACT or _form(paths) is not Form.BYTES
    if kind == "normals" and suffix == "npy":
        return False
    return family is not Family.COLOUR or suffix in _PICTURES or _form(paths) is not Form.FRACTIONS


def _form(paths: Sequence[Path]) -> Form | None:
    """That of the first file with a sound header; None if the first few have none."""
    forms: Iterator[Form | None] = map(form_of, paths[:_FILES_ASKED])
    return next(filter(None, forms), None)


def _stem(match: re.Match[str]) -> str:
    return match.string.rpartition(".")[0]


def _counts_by_second_number(matches: list[re.Match[str]]) -> bool:
    """In `rgb_7_0000.png` a timed trigger's counter comes first. It counts the frames, unless it never changes."""
    doubles = [match for match in matches if match["second"]]
    return len({match["index"] for match in doubles}) == 1 and len({match["second"] for match in doubles}) > 1


def _camera(folder: Path) -> str:
    return folder.as_posix() if folder.parts else _ONLY_CAMERA


def _camera_and_results(folder: Path, prefix: str, kind: str) -> tuple[str, Path]:
    """The camera of a file in `folder` whose name starts with `prefix`, and where its results belong."""
    in_folder_of_kind = folder.name == kind
    results = folder / prefix
    if kind != RGB and not in_folder_of_kind:
        results /= kind
    return _camera((folder.parent if in_folder_of_kind else folder) / prefix), results


def _frame_number(match: re.Match[str], by_second: bool) -> FrameNumber:
    if match["time"]:
        return float(match["time"])
    return int(match["second"] if by_second and match["second"] else match["index"])
