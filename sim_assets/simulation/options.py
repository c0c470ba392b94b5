"""What users can set of simulation: sections of the settings, and the flags of the commands."""

import os
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StrictBool

from sim_assets.common.sections import (
    Amount,
    CameraNames,
    Count,
    FolderName,
    LocalPath,
    Section,
    Sparse,
    Text,
    Whole,
    distinct,
)
from sim_assets.episodes.options import DEFAULT_MAX_BYTES

DEFAULT_BACKEND = "mujoco"

Kind = Literal["rgb", "distance_to_image_plane", "semantic_segmentation"]


class Simulator(Section):
    python: Text | None = None
    timeout_s: Annotated[Amount, Field(gt=0, le=1e6)] | None = None
    gpu: Whole | None = None
    workers: Annotated[Count, Field(le=256)] | None = None
    asset_dirs: list[LocalPath] = []
    checkout: LocalPath | None = None
    accept_nvidia_licence: StrictBool = False

    def under(self, folder: Path) -> "Simulator":
        """Returns a copy whose relative paths start at `folder`."""

        def absolute(path: str) -> str:
            return os.path.abspath(folder / os.path.expanduser(path))

        paths: dict[str, object] = {"asset_dirs": [absolute(path) for path in self.asset_dirs]}
        if self.python and "/" in self.python:  # a bare name is looked up on PATH
            paths["python"] = absolute(self.python)
        if self.checkout:
            paths["checkout"] = absolute(self.checkout)
        return self.model_copy(update=paths)


class Gripper(Section):
    joints: Annotated[list[Text], Field(min_length=1)]
    open: float
    closed: float = 0
    open_command: float = 1
    close_command: float = -1

    @property
    def unstated_commands(self) -> set[str]:
        """The keys that were left out, for which a replay takes the recorder's own values."""
        return {"open_command", "close_command"} - self.model_fields_set


class Stage(Sparse, Section):
    """A USD stage, and what a recording's names are in it."""

    sparse = ("joint_order",)

    usd: Text
    cameras: Annotated[dict[FolderName, Text], Field(min_length=1)]
    articulations: dict[Text, Text] = {}
    objects: dict[Text, Text] = {}
    joints: list[Text] = []
    joint_order: dict[Text, Annotated[list[Text], AfterValidator(distinct)]] | None = None
    gripper: Gripper | None = None
    targets: Text = "actions"
    physics_hz: Count = 120
    action_hz: Count | None = None


class Collection(Section):
    family: FolderName = "cube_transport"
    tasks: Count = 1
    attempts: Count = 3
    seed: Whole = 0
    profile: Text | None = None
    backend: Text = DEFAULT_BACKEND
    max_bytes: Count = DEFAULT_MAX_BYTES
    scene: LocalPath | None = None
    controller: Text | None = None
    commands: LocalPath | None = None
    cameras: CameraNames | None = None
    resolution: Annotated[list[Count], Field(min_length=2, max_length=2)] | None = None
    provenance: LocalPath | None = None


class MovedLight(Section):
    episodes: Text = "*"
    light: Text
    position: Annotated[list[Annotated[float, Field(allow_inf_nan=False)]], Field(min_length=3, max_length=3)]


class Renders(Section):
    enabled: bool = True
    samples: Count = 8
    repeats: Annotated[Whole, Field(le=16)] = 3
    demos: Whole = 5
    backend: Text | None = None
    profile: Text | None = None
    kinds: list[Kind] = ["rgb", "distance_to_image_plane", "semantic_segmentation"]
    moved_lights: list[MovedLight] = []


class Rerender(Section):
    cameras: CameraNames
    resolution: Annotated[
        list[Annotated[Count, Field(ge=16, le=4096, multiple_of=2)]], Field(min_length=2, max_length=2)
    ]


class DriftTolerances(Section):
    position_m: Amount = 0.01
    angle_rad: Amount = 0.05
    joint: Amount = 0.01
    velocity: Amount = 0.5


class Replays(Section):
    enabled: bool = True
    episodes: Count | None = None
    env_config: Literal["recorded", "current"] = "recorded"
    tolerances: DriftTolerances = DriftTolerances()
    controllers: dict[str, Text] = {}


class DebugViews(Section):
    episodes: Whole = 1
    camera: Text | None = None
    backend: Text | None = None
