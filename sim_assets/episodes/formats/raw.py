"""ManiGuard's historical RAW `traj_*` folders. An action there is the joint position that the next row reached."""

import sys
from collections.abc import Iterator, Mapping, Set
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from sim_assets.common.errors import RejectedEpisode
from sim_assets.common.fingerprint import digest, file_sha256
from sim_assets.common.textfiles import UnreadableText, read_json_object
from sim_assets.episodes import hdf5, videos
from sim_assets.episodes.formats.base import Format
from sim_assets.episodes.formats.source import meanings
from sim_assets.episodes.formats.source.manifest import STANDARD_CAMERAS, is_plain_name
from sim_assets.episodes.hdf5 import require
from sim_assets.episodes.hdf5_series import holds_rows, series_of
from sim_assets.episodes.model import (
    Camera,
    Episode,
    Location,
    ReadOptions,
    Signal,
    choose_cameras,
    choose_instruction,
    choose_rate,
    outcome_of,
    tracing_columns,
)
from sim_assets.episodes.signals import LazySeries, Series

FORMAT = "maniguard-raw"
TABLE, META = "traj.hdf5", "meta.json"
_MEANINGS = {
    "state": "joint",
    "actions": "joint",
    "actions_commanded": "the command that led to the row, not the one that follows it",
    "states": "OmniGibson's own state, padded with zeros",
}


def is_raw(meta: Mapping[str, Any]) -> bool:
    """Whether `meta.json` is a RAW folder's, and no export's."""
    return "action_source" not in meta and "n_steps" in meta


def identity(folder: Path) -> str:
    """The episode id, which RAW does not record."""
    with hdf5.blaming(folder / TABLE):
        return file_sha256(folder / TABLE)[:32]


class RawFormat(Format):
    name = FORMAT
    described_as = "RAW traj_* folders"
    accept = ".success == true"
    is_export = True

    def recognises_folder(self, folder: Path, names: Set[str]) -> bool:
        """One that cannot be told from an export counts as RAW, so that it shows in the graph with its fault."""
        if TABLE not in names or META not in names or "sim_assets.json" in names:
            return False
        try:
            return is_raw(read_json_object(folder / META))
        except (OSError, UnreadableText):
            return True

    def files(self, location: Location) -> list[Path]:
        return [location.path / TABLE, location.path / META, *sorted(location.path.glob("*.mp4"))]

    def read(self, location: Location, options: ReadOptions) -> Episode:
        return _read(location, options)


def _read(location: Location, options: ReadOptions) -> Episode:
    folder = location.path
    warnings: list[str] = []
    with hdf5.blaming(folder / META):
        meta = read_json_object(folder / META)
        keys = meta.get("video_keys", list(STANDARD_CAMERAS))
        require(isinstance(keys, list) and all(map(is_plain_name, keys)), "`video_keys` is not a list of names")
        rate = meta.get("fps")
        require(
            rate is None or (type(rate) in (int, float) and abs(rate) < sys.float_info.max), "`fps` is not a number"
        )
    with hdf5.opened(folder / TABLE) as file:
        state = hdf5.column(file, "state", 2)
        actions = hdf5.column(file, "actions", 2)
        commanded = hdf5.column(file, "actions_commanded", 2)
        require(
            len(actions) == len(commanded) == meta.get("n_steps"),
            f"it does not have the {meta.get('n_steps')} rows that {META} says",
        )
    if not len(actions):
        raise RejectedEpisode("Empty: it holds no actions.")
    if not _is_next_achieved(state, actions):
        warnings.append(
            "`actions` are not the arm's joints of the next row of `state`, as they are in RAW. They are read as "
            "stored, and may be out of step. Check what wrote this folder."
        )
    fps = choose_rate(rate, folder / META, options, warnings)
    paths = {name: folder / f"{name}.mp4" for name in choose_cameras(keys, location, options)}
    episode_id = identity(folder)

    def frames(camera: str) -> Iterator[np.ndarray]:
        return videos.frames(paths[camera], slice(None), 0, len(actions))

    return Episode(
        location=location,
        episode_id=episode_id,
        content_digest=cache(
            lambda: digest(meta, episode_id, [videos.digest_of(path, slice(None)) for path in paths.values()])
        ),
        fps=fps,
        instruction=choose_instruction(meta.get("prompt"), location, options, warnings),
        outcome=outcome_of(meta.get("success"), f"{META} has no `success`"),
        state=Signal(state, meanings.state_names("joint", state.shape[1]), "joint", "policy_state"),
        action=Signal(
            actions,
            meanings.action_names("joint", actions.shape[1], meanings.NEXT_ACHIEVED),
            "joint",
            meanings.NEXT_ACHIEVED,
        ),
        cameras=tuple(Camera(name, *videos.size_of(path, len(actions))) for name, path in paths.items()),
        frames=frames,
        pictures_file=str(folder),
        columns=tracing_columns(commanded, fps),
        metadata=meta,
        provenance={"simulator": "omnigibson", "robot": "FrankaPanda"},
        warnings=tuple(warnings),
        signals=LazySeries(partial(_signals, folder / TABLE, len(actions))),
    )


def _is_next_achieved(state: np.ndarray, actions: np.ndarray) -> bool:
    """The last value of each is the gripper, whose action is a command."""
    return state.shape == actions.shape and np.allclose(actions[:-1, :-1], state[1:, :-1], atol=1e-5)


def _signals(table: Path, steps: int) -> dict[str, Series]:
    signals = {}
    with hdf5.opened(table) as file:
        for member in map(str, file):
            for path, node in hdf5.datasets_under(file, member):
                if holds_rows(node) and len(node) == steps:
                    signals[path] = replace(series_of(table, path, node, range(steps)), meaning=_MEANINGS.get(path))
    return signals
