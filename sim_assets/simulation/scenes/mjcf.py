"""MJCF scenes as recordings keep them: one file, with the path and hash of each mesh and texture that it needs."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from sim_assets.common.errors import InvalidEpisode, SimAssetsError, SimulationFailed
from sim_assets.common.fingerprint import digest, file_sha256
from sim_assets.common.lfs import pointer_message
from sim_assets.common.paths import resolve
from sim_assets.common.textfiles import read_bytes
from sim_assets.simulation.scenes.base import StoredScene
from sim_assets.simulation.worker.messages import LookRequest, MjcfMessage, NewCamera

_FOLDER_SETTINGS = ("assetdir", "meshdir", "texturedir")
_NAMED_BY_FILE = ("mesh", "texture", "hfield", "skin")
_MAX_INCLUDE_DEPTH = 16
_PUNCTUATION = str.maketrans("[](),", "     ")
_NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?")
_NO_ALPHA = re.compile(r"\s(-\S+|0\.?0*)$")
_UNDRAWN_SITE_GROUP = "5"
ALL_SITES = ("",)
ROBOT_SITES = ("robot", "gripper", "mount", "mobilebase", "fixed_mount")


@dataclass(frozen=True)
class MjcfScene(StoredScene):
    text: str
    where: str
    """For messages."""
    assets: dict[str, dict[str, str]] = field(default_factory=dict)
    """`path` and `sha256` (empty if unknown), by the name that `text` uses."""
    hidden_groups: tuple[int, ...] = ()
    """The geom groups that are not drawn."""
    hidden_sites: tuple[str, ...] = ()
    """How the names start of the sites that are not drawn."""
    look: LookRequest | None = None
    new_cameras: Sequence[NewCamera] = ()
    """The worker adds both as it loads the scene. They are no part of what a recording keeps."""

    @property
    def digest(self) -> str:
        return digest(self.text, {name: asset["sha256"] for name, asset in self.assets.items()})

    def stored(self) -> dict[str, Any]:
        return {"scene_assets": self.assets}

    def embedded(self) -> dict[str, Any]:
        return {"scene": self.text, **self.stored()}

    def camera_names(self) -> list[str]:
        worlds = ElementTree.fromstring(self.text).iterfind("worldbody")
        return [name for world in worlds for name in _cameras_in(world)]

    def drawn_text(self) -> str:
        """The text, with the hidden sites in a group that is not drawn."""
        if not self.hidden_sites:
            return self.text
        root = ElementTree.fromstring(self.text)
        for site in _shown_sites(root, self.hidden_sites):
            site.set("group", _UNDRAWN_SITE_GROUP)
        return ElementTree.tostring(root, "unicode")

    def located(self, asset_dirs: Sequence[Path] = ()) -> MjcfMessage:
        """Each asset is found, where it was or under `asset_dirs`, and checked."""
        files = {name: str(self._find(asset, asset_dirs)) for name, asset in self.assets.items()}
        text = self.drawn_text()
        message = MjcfMessage(text=text, where=self.where, assets=files, hidden_groups=list(self.hidden_groups))
        if self.look:
            message["look"] = self.look
        if self.new_cameras:
            message["new_cameras"] = list(self.new_cameras)
        return message

    def _find(self, asset: Mapping[str, str], asset_dirs: Sequence[Path]) -> Path:
        recorded = Path(asset["path"])
        present = [path for path in (recorded, *_under(asset_dirs, asset["path"])) if os.path.isfile(path)]
        for path in present:
            if not pointer_message(path) and (not asset["sha256"] or file_sha256(path) == asset["sha256"]):
                return path
        if pointer := next(filter(None, map(pointer_message, present)), None):
            raise SimulationFailed(pointer)
        fault = f"{present[0]} has changed since it was recorded" if present else f"{recorded} is missing"
        raise SimulationFailed(
            f"{self.where}: its asset {fault}. Restore it, or name a folder that holds the recorded one with "
            "--asset-dir (`asset_dirs` under `simulators`)."
        )


def _shown_sites(root: Element, prefixes: tuple[str, ...]) -> Iterator[Element]:
    """robosuite hides a site by negating its alpha."""
    for site in root.iterfind("worldbody//site"):
        if site.get("name", "").startswith(prefixes) and not _NO_ALPHA.search(site.get("rgba", "")):
            yield site


def _under(folders: Sequence[Path], recorded: str) -> Iterator[Path]:
    """Each ending of a path from another machine, longest first, under each folder."""
    parts = PurePosixPath(os.path.normpath(recorded.replace("\\", "/")).lstrip("/")).parts
    parts = tuple(part for part in parts if part != "..")
    return (folder.joinpath(*parts[start:]) for start in range(len(parts)) for folder in folders)


def _first_file(candidates: Sequence[Path]) -> Path | None:
    return next((path for path in candidates if path.is_file()), None)


def _file_attributes(root: Element) -> Iterator[tuple[Element, str]]:
    return ((element, key) for element in root.iter() for key in list(element.attrib) if key.startswith("file"))


def _parse(xml: bytes | str, where: object, refusal: type[SimAssetsError]) -> Element:
    try:
        root = ElementTree.fromstring(xml.lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:  # the last two are for its encoding
        raise refusal(f"{where}: is not valid XML ({error}). Correct it.") from None
    if root.tag not in ("mujoco", "mujocoinclude"):
        raise refusal(f"{where}: is not an MJCF scene: it starts with <{root.tag}>, not <mujoco>.")
    return root


def _is_asset(listed: object) -> bool:
    return isinstance(listed, dict) and all(isinstance(listed.get(key), str) for key in ("path", "sha256"))


def recorded_scene(xml: bytes | str, assets: Any, where: object) -> MjcfScene:
    """Returns the scene of a recording. Refuses one that names any file but its listed assets."""
    assets = assets or {}
    if not isinstance(assets, dict) or not all(map(_is_asset, assets.values())):
        raise InvalidEpisode(f"{where}: its `scene_assets` lack a path or a hash. Restore the recording.")
    root = _parse(xml, where, InvalidEpisode)
    for element, key in _file_attributes(root):
        if element.tag in ("include", "model") or element.attrib[key] not in assets:
            raise InvalidEpisode(
                f"{where}: names the file `{element.attrib[key]}`, which the recording does not list. Restore it."
            )
    return MjcfScene(ElementTree.tostring(root, "unicode"), str(where), assets)


def load_scene(path: Path) -> MjcfScene:
    """Returns the user's own scene, with its includes written out. Refuses if a file that it names is missing."""
    path = resolve(path)
    if not path.is_file():
        raise SimAssetsError(f"{path}: no such scene. Name an MJCF file.")
    origins: dict[Element, Path] = {}
    root = _included(path, path.parent, origins, 0)

    def find(element: Element, folder: str, named: str) -> dict[str, str]:
        candidates = [path.parent / folder / named, origins[element] / named]
        file = _first_file(candidates)
        if file is None:
            raise SimAssetsError(f"{path}: its asset {candidates[0]} is missing. Restore it, or correct the scene.")
        if pointer := pointer_message(file):
            raise SimAssetsError(pointer)
        return {"path": os.path.abspath(file), "sha256": file_sha256(file)}

    return _with_assets_listed(root, str(path), find)


def robosuite_scene(xml: bytes | str, where: str) -> MjcfScene:
    """The model in a demo, whose paths are those of the machine that recorded it.

    Group 0 is for collisions, and is hidden unless the model has nothing else to show. Every reset hides the
    sites of robots and objects, so a model that shows a robot's was saved with all those markers switched on.
    """
    root = _parse(xml, where, InvalidEpisode)
    _unbracket_numbers(root)
    scene = _with_assets_listed(
        root, where, lambda _, folder, named: {"path": os.path.join(folder, named), "sha256": ""}
    )
    has_visuals = any(geom.get("group", "0") != "0" for geom in root.iter("geom"))
    shows_markers = bool(list(_shown_sites(root, ROBOT_SITES)))
    return replace(scene, hidden_groups=(0,) if has_visuals else (), hidden_sites=ALL_SITES if shows_markers else ())


def _unbracket_numbers(root: Element) -> None:
    """Old robosuite printed some lists as Python does, `[0, 0, 0.005]`, which the MuJoCo of its day let pass."""
    names = {element.get("name") for element in root.iter()}
    for element in root.iter():
        for key, value in element.attrib.items():
            numbers = value.translate(_PUNCTUATION).split()
            if numbers != value.split() and value not in names and all(map(_NUMBER.fullmatch, numbers)):
                element.set(key, " ".join(numbers))


def _with_assets_listed(root: Element, where: str, find: Callable[[Element, str, str], dict[str, str]]) -> MjcfScene:
    folders: dict[str, str] = {}
    for compiler in root.iter("compiler"):
        folders |= {key: compiler.attrib.pop(key) for key in _FOLDER_SETTINGS if key in compiler.attrib}
    assets: dict[str, dict[str, str]] = {}
    for element, key in _file_attributes(root):
        named = element.attrib[key]
        if element.tag in ("model", "include"):
            raise SimAssetsError(f"{where}: takes in the model `{named}`. Save the scene as one, with mj_saveXML.")
        folder = folders.get("texturedir" if element.tag == "texture" else "meshdir", folders.get("assetdir", ""))
        file = PurePosixPath(named.replace("\\", "/"))
        if key == "file" and element.tag in _NAMED_BY_FILE:
            element.attrib.setdefault("name", file.stem)
        name = element.attrib[key] = f"{len(assets)}_{file.name}"
        assets[name] = find(element, folder, named)
    return MjcfScene(ElementTree.tostring(root, "unicode"), where, assets)


def _cameras_in(element: Element) -> list[str]:
    """By the names that MuJoCo compiles, in which each copy of a `<replicate>` has its number."""
    if element.tag == "camera":
        return [element.attrib["name"]] if element.get("name") else []
    names = [name for child in element for name in _cameras_in(child)]
    count = element.get("count", "").strip()
    if element.tag != "replicate" or not names or not count.isdecimal():
        return names
    separator = element.get("sep", "")
    return [f"{name}{separator}{copy:0{len(count)}}" for copy in range(int(count)) for name in names]


def _included(path: Path, main_folder: Path, origins: dict[Element, Path], depth: int) -> Element:
    if depth > _MAX_INCLUDE_DEPTH:
        raise SimAssetsError(f"{path}: includes itself. Remove that <include>.")
    root = _parse(read_bytes(path), path, SimAssetsError)
    origins.update(dict.fromkeys(root.iter(), path.parent))
    for parent in list(root.iter()):
        for include in parent.findall("include"):
            named = include.get("file", "")
            file = _first_file([main_folder / named, path.parent / named])
            if file is None:
                raise SimAssetsError(f"{path}: includes `{named}`, which is missing. Restore it.")
            position = list(parent).index(include)
            parent[position : position + 1] = list(_included(file, main_folder, origins, depth + 1))
    return root
