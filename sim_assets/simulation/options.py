"""What users can set of simulation: sections of the settings, and the flags of the commands."""

from typing import Annotated, Literal

from pydantic import Field

from sim_assets.sections import Amount, CameraNames, Count, FolderName, Section, Text, Whole

DEFAULT_MAX_BYTES = 5 << 30

Kind = Literal["rgb", "distance_to_image_plane", "semantic_segmentation"]


class Simulator(Section):
    python: Text | None = None
    timeout_s: Annotated[Amount, Field(gt=0, le=1e6)] = 300
    asset_dirs: list[Text] = []


class Collection(Section):
    family: FolderName = "cube_transport"
    tasks: Count = 1
    attempts: Count = 3
    seed: Whole = 0
    profile: Text = "mujoco"
    backend: Text = "mujoco"
    max_bytes: Count = DEFAULT_MAX_BYTES
    scene: Text | None = None
    controller: Text | None = None
    cameras: CameraNames | None = None
    resolution: Annotated[list[Count], Field(min_length=2, max_length=2)] | None = None
    provenance: Text | None = None


class MovedLight(Section):
    episodes: Text = "*"
    light: Text
    position: Annotated[list[Annotated[float, Field(allow_inf_nan=False)]], Field(min_length=3, max_length=3)]


class Renders(Section):
    enabled: bool = True
    samples: Count = 8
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
