"""How a dataset's rows were made from recordings, so that a rollout can make its observations in the same way."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from sim_assets.common.errors import EpisodeProblem, SimAssetsError
from sim_assets.common.textfiles import read_json_object, validate
from sim_assets.datasets import lineage
from sim_assets.datasets.features import CAMERA_PREFIX, vector_features
from sim_assets.datasets.versions import FOLDER, Versions
from sim_assets.episodes.formats import read_episode
from sim_assets.episodes.formats.source.manifest import read_manifest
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
from sim_assets.simulation.variants.views import scene_camera
from sim_assets.simulation.worker.messages import NewCamera

BY_HAND = "Write a FILE.py policy that prepares its own inputs, and leave out --dataset and `trained_on`."
_RESTORE = "Mount or restore the dataset's recordings, which say what its values mean."


@dataclass(frozen=True)
class Training:
    """Two of these are equal if a rollout would go the same way."""

    root: Path = field(compare=False)
    record: lineage.Record = field(compare=False)
    family: str
    interface: Interface
    profile: Profile | None
    """With which its pictures were rendered, if sim-assets rendered them."""
    fps: int
    state_feature: str
    action_feature: str
    recording: Precedent | None = field(compare=False)
    """One of the family's, or else of another, which stands for all. None if `collect` recorded none of them."""
    tasks: frozenset[str] = field(compare=False)
    """Those that it has of the family."""
    seeds: frozenset[int] = field(compare=False)
    """Those that they were collected with."""


def read_training(root: Path, family: str | None) -> Training:
    """`family` is the one to be evaluated, by default the dataset's only one. Refuses what no rollout can reproduce."""
    record = lineage.read_record(root)
    all_entries = list(lineage.read_entries(root))
    entries = [entry for entry in all_entries if entry.source_format == FORMAT]
    if not entries:
        return _recorded_elsewhere(root, record, all_entries[0], family)
    by_source = {entry.source: entry for entry in entries}  # variants share their episode's
    if not all(_recording_of(entry, root, record).is_dir() for entry in by_source.values()):
        entries = _with_present_sources(entries, root)
    families = sorted({entry.family for entry in entries})
    if family is None and len(families) > 1:
        raise SimAssetsError(f"{root}: has several families. With --family, choose among: {', '.join(families)}.")
    family = family or families[0]
    of_family = [entry for entry in entries if entry.family == family]
    originals_first = sorted(of_family or entries, key=lambda candidate: candidate.variant)
    at_hand = (entry for entry in originals_first if _recording_of(entry, root, record).is_dir())
    entry = next(at_hand, originals_first[0])
    options = json.loads(entry.options)
    for key in ("mirror", "colour_order"):
        if key in options:
            raise SimAssetsError(f"{root}: was built with `{key}`, which a rollout does not apply. {BY_HAND}")

    folder = _recording_of(entry, root, record)
    episode = _read(entry, folder, options, root)
    info = validate(Like, read_json_object(root / INFO), root / INFO)
    state_feature, action_feature = vector_features(info.features)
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
        new_cameras=_new_cameras(options),
        state_fields=tuple(signal.removeprefix("robot/") for signal in state_signals),
        state_order=state_order,
        action_order=action_order,
        transforms=action_signals == ["commands/raw"],
        rate_factor=episode.fps // info.fps,
        robot_type=info.robot_type,
    )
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


def _recorded_elsewhere(root: Path, record: lineage.Record, entry: lineage.Entry, family: str | None) -> Training:
    """The user's controller stands for the simulator that made the recordings: it gives and takes the dataset's rows.

    The views have their recorded cameras' names, since the scene is not known yet.
    """
    if family is None:
        raise SimAssetsError(
            f"{root}: was not recorded by `collect`, so its task is not known. Give that as --scene and --controller. "
            "See docs/reference/evaluation.md."
        )
    options = json.loads(entry.options)
    if options.get("mirror"):
        raise SimAssetsError(f"{root}: was built with `mirror`, which a rollout does not apply. {BY_HAND}")
    info = validate(Like, read_json_object(root / INFO), root / INFO)
    state_feature, action_feature = vector_features(info.features)
    views = [
        View(name, feature, _recorded_names(name, options)[0], info.features[feature].size)
        for name, feature in _camera_features(options, info).items()
    ]
    rendered = options.get("render", {}).get("profile")
    return Training(
        root=root,
        record=record,
        family=family,
        interface=Interface(
            views=tuple(views),
            new_cameras=_new_cameras(options),
            state_order=tuple(range(info.features[state_feature].shape[0])),
            action_order=tuple(range(info.features[action_feature].shape[0])),
            robot_type=info.robot_type,
        ),
        profile=recorded_profile(rendered, default_backend().profile, root) if rendered else None,
        fps=info.fps,
        state_feature=state_feature,
        action_feature=action_feature,
        recording=None,
        tasks=frozenset(),
        seeds=frozenset(),
    )


def _camera_features(options: Mapping[str, Any], info: Like) -> dict[str, str]:
    """Returns each camera's key in the dataset, by its name there."""
    keys = (key for name in options["cameras"] for key in (CAMERA_PREFIX + name, name) if key in info.features)
    return {key.removeprefix(CAMERA_PREFIX): key for key in keys}


def _recorded_names(name: str, options: Mapping[str, Any]) -> list[str]:
    """Returns what the dataset's camera may have been called before a recipe renamed it."""
    renames = options.get("shape", {}).get("cameras") or {}
    return [*(old for old, new in renames.items() if new.removeprefix(CAMERA_PREFIX) == name), name]


def _with_present_sources(entries: list[lineage.Entry], root: Path) -> list[lineage.Entry]:
    """Recordings may have moved since this version was built. The dataset's current one says where they are."""
    current = Versions.holding(root).current() if root.parent.parent.name == FOLDER else None
    if current in (None, root):
        return entries
    sources = {entry.episode_id: entry.source for entry in lineage.read_entries(current)}
    return [replace(entry, source=sources.get(entry.episode_id, entry.source)) for entry in entries]


def _recording_of(entry: lineage.Entry, root: Path, record: lineage.Record) -> Path:
    """The home may have moved, taking the dataset with it."""
    homes = [root.parents[3]] if root.parent.parent.name == FOLDER and len(root.parents) > 3 else []
    places = [home / entry.source for home in (*homes, Path(record.home or "/"))]
    return next((place for place in places if place.is_dir()), places[-1])


def _read(entry: lineage.Entry, folder: Path, options: Mapping[str, Any], root: Path) -> Episode:
    if not folder.is_dir():
        raise SimAssetsError(
            f"{root}: its recording {folder} is missing. {_RESTORE} If they have moved, build the dataset again from "
            "where they are, and this version finds them too."
        )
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
    known = profile.camera_keys
    views = []
    for name, feature in _camera_features(options, info).items():
        found = [camera for choice in _recorded_names(name, options) if (camera := scene_camera(choice, known))]
        if not found and len(known) > 1:
            raise SimAssetsError(f"{root}: its `{name}` is none of the cameras {', '.join(known)}. {BY_HAND}")
        views.append(View(name, feature, (found or known)[0], info.features[feature].size))
    return tuple(views)


def _new_cameras(options: Mapping[str, Any]) -> tuple[NewCamera, ...]:
    return tuple(options.get("render", {}).get("new_cameras", ()))


def _seeds(entries: list[lineage.Entry], root: Path, record: lineage.Record) -> frozenset[int]:
    """A task's folder holds attempts of one seed, so one of each is read."""
    seeds = set()
    for entry in {Path(entry.source).parent: entry for entry in entries}.values():
        folder = _recording_of(entry, root, record)
        if folder.is_dir():
            manifest, _ = read_manifest(folder)
            seeds.add((manifest.configuration or {}).get("seed"))
    return frozenset(seed for seed in seeds if isinstance(seed, int))
