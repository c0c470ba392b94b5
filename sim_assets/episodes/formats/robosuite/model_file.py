"""Finding the MJCF that a demo was recorded in."""

import hashlib
import os

import h5py

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.textfiles import read_bytes, split_lines
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.demos.alignment import Demo
from sim_assets.episodes.formats.demos.attributes import plain_attribute
from sim_assets.episodes.formats.source.manifest import is_plain_name
from sim_assets.episodes.model import Location


class NoModel(SimAssetsError):
    """The message says why the demo cannot be rendered."""


def model_of(file: h5py.File, location: Location) -> str | bytes:
    """The MJCF that the demo embeds, or the bytes of the file that it names, as robosuite 1.0's do."""
    root = f"data/{location.group}"
    named = plain_attribute(hdf5.find(file, root), "model_file")
    if not isinstance(hdf5.find(file, f"{root}/states"), h5py.Dataset) or not isinstance(named, str):
        raise NoModel("It cannot be rendered: it lacks `states` or `model_file`.")
    if "<mujoco" in named:
        return named
    if is_plain_name(named):
        for path in (location.path.parent / "models" / named, location.path.parent / named):
            if os.path.isfile(path):
                with hdf5.blaming(path):
                    return read_bytes(path)
    raise NoModel(f"It cannot be rendered: its model is only named, as `{named[:80]}`. Put that in `models` beside it.")


def scene_digest(demo: Demo, model: str | bytes) -> str:
    """Of the model and its states. A model's file counts the same whatever its line ends and byte-order mark."""
    text = model.encode(errors="replace") if isinstance(model, str) else b"\n".join(split_lines(model))
    return hashlib.sha256(text + demo.rows("states", spare=1).tobytes()).hexdigest()
