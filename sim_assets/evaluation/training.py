"""How a dataset's rows were made from recordings, so that a rollout can make its observations in the same way."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from sim_assets.common.errors import EpisodeProblem, SimAssetsError
from sim_assets.common.textfiles import read_bytes, read_json_object, validate
from sim_assets.datasets import lineage
from sim_assets.datasets.features import CAMERA_PREFIX
from sim_assets.datasets.versions import FOLDER
from sim_assets.episodes.formats import read_episode
from sim_assets.episodes.formats.source.manifest import MJCF_SCENE, read_manifest
from sim_assets.episodes.formats.source.reader import FORMAT
from sim_assets.episodes.model import SOURCE_COMMANDS, Episode, Location, ReadOptions
from sim_assets.evaluation.interface import Interface, View
from sim_assets.recipes.like import INFO, Like
from sim_assets.recipes.options import Recipe
from sim_assets.recipes.shape import Shape
from sim_assets.recipes.vectors import Vector
from sim_assets.simulation.backends.registry import default_backend
from sim_assets.simulation.precedent import Precedent
from sim_assets.simulation.profiles import Profile, recorded_profile
from sim_assets.simulation.scenes.mjcf import MjcfScene
from sim_assets.simulation.variants.views import scene_camera

BY_HAND = "Write a FILE.py policy that prepares its own inputs, and leave out --dataset and `trained_on`."
_RESTORE = "Mount or restore the dataset's recordings, which say what its values mean."


@dataclass(frozen=True)
class Training:
    """Two of these are equal if a rollout would go the same way."""

    root: Path = field(compare=False)
    record: lineage.Record = field(compare=False)
    family: str
    interface: Interface
    profile: Profile
    """With which its pictures were rendered."""
    fps: int
    state_feature: str
    action_feature: str
    recording: Precedent = field(compare=False)
    """One of the family's, or else of another, which stands for all."""
    tasks: frozenset[str] = field(compare=False)
    """Those that it has of the family."""
    seeds: frozenset[int] = field(compare=False)
    """Those that they were collected with."""


def read_training(root: Path, family: str | None) -> Training:
    """`family` is the one to be evaluated, by default the dataset's only one. Refuses what no rollout can reproduce."""
    record = lineage.read_record(root)
    entries = [entry for entry in lineage.read_entries(root) if entry.source_format == FORMAT]
    if not entries:
        raise SimAssetsError(
            f"{root}: has no episode that `collect` recorded, so a scene's values cannot be matched to its. {BY_HAND}"
        )
    families = sorted({entry.family for entry in entries})
    if family is None and len(families) > 1:
        raise SimAssetsError(f"{root}: has several families. With --family, choose among: {', '.join(families)}.")
    family = family or families[0]
    of_family = [entry for entry in entries if entry.family == family]
    entry = min(of_family or entries, key=lambda candidate: candidate.variant)
    options = json.loads(entry.options)
    for key in ("mirror", "colour_order"):
        if key in options:
            raise SimAssetsError(f"{root}: was built with `{key}`, which a rollout does not apply. {BY_HAND}")

    folder = _recording_of(entry, root, record)
    episode = _read(entry, folder, options, root)
    info = validate(Like, read_json_object(root / INFO), root / INFO)
    state_feature, action_feature = ("observation.state", "action")
    if state_feature not in info.features:  # ManiGuard's names
        state_feature, action_feature = ("state", "actions")
    state_signals, state_order = _vector(episode, "state", options, info.features[state_feature].dimensions, root)
    action_signals, action_order = _vector(episode, "action", options, info.features[action_feature].dimensions, root)
    if any(not signal.startswith("robot/") for signal in state_signals):
        raise SimAssetsError(
            f"{root}: its state comes from {', '.join(state_signals)}, and a rollout gives only `robot/…`. {BY_HAND}"
        )
    if action_signals not in [[f"commands/{source}"] for source in SOURCE_COMMANDS]:
        raise SimAssetsError(
            f"{root}: its action comes from {', '.join(action_signals)}, which is no command of a controller. {BY_HAND}"
        )

    manifest, document = read_manifest(folder)
    rendered = options.get("render", {}).get("profile")
    profile = recorded_profile(rendered or manifest.source_profile, default_backend().profile, folder)
    interface = Interface(
        views=_views(options, info, profile, root),
        state_fields=tuple(signal.removeprefix("robot/") for signal in state_signals),
        state_order=state_order,
        action_order=action_order,
        transforms=action_signals == ["commands/raw"],
        rate_factor=episode.fps // info.fps,
        robot_type=info.robot_type,
    )
    if rendered:
        _require_in_scene(interface, folder, root)
    return Training(
        root=root,
        record=record,
        family=family,
        interface=interface,
        profile=profile,
        fps=info.fps,
        state_feature=state_feature,
        action_feature=action_feature,
        recording=Precedent(folder, document),
        tasks=frozenset(entry.task for entry in of_family),
        seeds=_seeds(of_family, root, record),
    )


def _recording_of(entry: lineage.Entry, root: Path, record: lineage.Record) -> Path:
    """The home may have moved, taking the dataset with it."""
    homes = [root.parents[3]] if root.parent.parent.name == FOLDER and len(root.parents) > 3 else []
    places = [home / entry.source for home in (*homes, Path(record.home or "/"))]
    return next((place for place in places if place.is_dir()), places[-1])


def _read(entry: lineage.Entry, folder: Path, options: Mapping[str, Any], root: Path) -> Episode:
    if not folder.is_dir():
        raise SimAssetsError(f"{root}: its recording {folder} is missing. {_RESTORE}")
    chosen = {key: options[key] for key in ("state_field", "action_source") if key in options}
    try:
        episode = read_episode(Location(FORMAT, folder, entry.family, entry.task), ReadOptions(**chosen))
    except EpisodeProblem as error:
        raise SimAssetsError(f"{root}: its recording {folder} cannot be read. {error}") from None
    if episode.episode_id != entry.episode_id:
        raise SimAssetsError(f"{root}: its recording {folder} has been replaced by another. {_RESTORE}")
    return episode


def _vector(
    episode: Episode, key: Literal["state", "action"], options: Mapping[str, Any], names: list[str] | None, root: Path
) -> tuple[list[str], tuple[int, ...]]:
    """Returns its signals, and for each of the dataset's dimensions the position in those."""
    stated = options.get("shape", {}).get(key, {}) | {"names": names}
    recipe = validate(Recipe, {"families": "*", key: stated}, root)
    vector = Vector.of(episode, Shape(options.get("recipe", ""), recipe), key)
    signal = replace(vector, width=None).read(range(vector.first, episode.length))
    recorded = signal.recorded_names or signal.names
    order = tuple(range(len(recorded)))
    if names and sorted(names) == sorted(set(recorded)):
        order = tuple(recorded.index(name) for name in names)
    own = f"robot/{signal.source}" if key == "state" else f"commands/{signal.source}"
    return list(vector.parts) or [own], order


def _views(options: Mapping[str, Any], info: Like, profile: Profile, root: Path) -> tuple[View, ...]:
    """Chooses among the cameras that were recorded or rendered as `recipes.cameras` does."""
    renames = options.get("shape", {}).get("cameras") or {}
    known = profile.camera_keys
    views = []
    for name in options["cameras"]:
        feature = next((key for key in (CAMERA_PREFIX + name, name) if key in info.features), None)
        if feature is None:
            continue
        choices = [*(old for old, new in renames.items() if new.removeprefix(CAMERA_PREFIX) == name), name]
        found = [camera for choice in choices if (camera := scene_camera(choice, known))]
        if not found and len(known) > 1:
            raise SimAssetsError(f"{root}: its `{name}` is none of the cameras {', '.join(known)}. {BY_HAND}")
        views.append(View(name, feature, (found or known)[0], info.features[feature].size))
    return tuple(views)


def _require_in_scene(interface: Interface, recording: Path, root: Path) -> None:
    """The lineage does not hold the pose of a camera that a recipe has placed."""
    path = recording / MJCF_SCENE
    known = MjcfScene(read_bytes(path).decode(), str(path)).camera_names()
    for view in interface.views:
        if view.camera not in known:
            raise SimAssetsError(
                f"{root}: its recipe placed the camera `{view.camera}`, which a rollout cannot do. Put the camera "
                "into the scene's file, and collect with that."
            )


def _seeds(entries: list[lineage.Entry], root: Path, record: lineage.Record) -> frozenset[int]:
    """A task's folder holds attempts of one seed, so one of each is read."""
    seeds = set()
    for entry in {Path(entry.source).parent: entry for entry in entries}.values():
        folder = _recording_of(entry, root, record)
        if folder.is_dir():
            manifest, _ = read_manifest(folder)
            seeds.add((manifest.configuration or {}).get("seed"))
    return frozenset(seed for seed in seeds if isinstance(seed, int))
