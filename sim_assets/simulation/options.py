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
    """The worker's interpreter, Python 3.10 or later. `mujoco` and `mitsuba` use that of sim_assets by default; the
    others are not used without one."""
    timeout_s: Annotated[Amount, Field(gt=0, le=1e6)] | None = None
    """How long the worker may be silent: by default 300 s for `mujoco`, and otherwise 1,800, since an RTX renderer's
    first start compiles its shaders."""
    gpu: Whole | None = None
    """The card, as `nvidia-smi` numbers them. By default, as `CUDA_VISIBLE_DEVICES` leaves it."""
    workers: Annotated[Count, Field(le=256)] | None = None
    """How many workers collect or render at once on the card. The default goes by the back end and the cores."""
    asset_dirs: list[LocalPath] = []
    """For `mujoco` and `mitsuba`: where moved meshes and textures are. `mitsuba` also looks in those of `mujoco`."""
    checkout: LocalPath | None = None
    """For `robolab`, which needs it: RoboLab's folder, with `examples/run_recorded.py`."""
    accept_nvidia_licence: StrictBool = False
    """Your consent to NVIDIA's licence. `maniguard`, `ovrtx`, and Isaac Sim's zip or container need it, since they
    never ask."""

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
    """The gripper's joints."""
    open: float
    """Their position when it is open."""
    closed: float = 0
    """Their position when it is closed."""
    open_command: float = 1
    """The command that opens it. If left out, a RoboLab recording has 0."""
    close_command: float = -1
    """The command that closes it. If left out, a RoboLab recording has 1."""

    @property
    def unstated_commands(self) -> set[str]:
        """The keys that were left out, for which a replay takes the recorder's own values."""
        return {"open_command", "close_command"} - self.model_fields_set


class Stage(Sparse, Section):
    """A USD stage, and what a recording's names are in it."""

    sparse = ("joint_order",)

    usd: Text
    """The stage's file. The path starts at the description's folder or, in the settings, at the home."""
    cameras: Annotated[dict[FolderName, Text], Field(min_length=1)]
    """A mapping from a name to a camera prim. One under a link moves with it."""
    articulations: dict[Text, Text] = {}
    """A prim for every recorded articulation. Commands drive the one named `robot`."""
    objects: dict[Text, Text] = {}
    """A prim for every recorded rigid object."""
    joints: list[Text] = []
    """The joint that each value of a command is a position target for. A replay or a collection needs it."""
    joint_order: dict[Text, Annotated[list[Text], AfterValidator(distinct)]] | None = None
    """For `mitsuba`: a mapping from an articulation's name to its joints, in the order in which they were recorded. By
    default, PhysX's order."""
    gripper: Gripper | None = None
    """For a last value of the command that opens or closes a gripper."""
    targets: Text = "actions"
    """The demo's array of joint targets. Name another if its actions are something else, such as end-effector
    deltas."""
    physics_hz: Count = 120
    """The rate of the physics: a multiple of the control rate."""
    action_hz: Count | None = None
    """The control rate, for a recording that holds none."""


class Collection(Section):
    family: FolderName = "cube_transport"
    """`cube_transport`, `cube_stack` or `tray_shift`. With a `scene`, any name."""
    tasks: Count = 1
    """How many tasks to record."""
    attempts: Count = 3
    """How many attempts of each task."""
    seed: Whole = 0
    """With the attempt's number, it decides how the scene starts."""
    profile: Text | None = None
    """A built-in profile or a YAML file. By default, the back end's own."""
    backend: Text = DEFAULT_BACKEND
    """`mujoco`, `mitsuba` or `isaacsim`."""
    max_bytes: Count = DEFAULT_MAX_BYTES
    """The most that one attempt may record: 5 GiB."""
    scene: LocalPath | None = None
    """Your own MJCF scene or, for `isaacsim`, a stage description."""
    controller: Text | None = None
    """Your own controller, as `FILE.py` or `FILE.py:CLASS`."""
    commands: LocalPath | None = None
    """For `isaacsim`, in place of a controller: the episodes whose commands are stepped."""
    cameras: CameraNames | None = None
    """By default the profile's, or all named cameras of a `scene` that lacks the standard five, unless the profile
    lists its own."""
    resolution: Annotated[list[Count], Field(min_length=2, max_length=2)] | None = None
    """`[height, width]`, instead of the default profile's. A named `profile` with any other is refused."""
    provenance: LocalPath | None = None
    """A JSON file to store in every episode."""


class MovedLight(Section):
    episodes: Text = "*"
    """A pattern for `family/task/name`."""
    light: Text
    """The light's name in the scene."""
    position: Annotated[list[Annotated[float, Field(allow_inf_nan=False)]], Field(min_length=3, max_length=3)]
    """Where it is put, in metres."""


class Renders(Section):
    enabled: bool = True
    """Whether episodes are rendered again, for QA."""
    samples: Count = 8
    """At how many evenly spaced observations."""
    repeats: Annotated[Whole, Field(le=16)] = 3
    """How many more times a noisy renderer draws them, so that QA can measure its noise: 0 to 16."""
    demos: Whole = 5
    """How many robosuite, robomimic or LIBERO demos of each task are compared with their stored pictures."""
    backend: Text | None = None
    """Another renderer for episodes of the built-in simulator, such as `ovrtx`. `mitsuba` also takes demos that have a
    `stage`. By default, the recording's."""
    profile: Text | None = None
    """A built-in profile or a YAML file. By default the recording's, or another back end's own."""
    kinds: list[Kind] = ["rgb", "distance_to_image_plane", "semantic_segmentation"]
    """What is rendered. `rgb` always is."""
    moved_lights: list[MovedLight] = []
    """Lights that are moved on purpose, to see QA find the change."""


class Rerender(Section):
    cameras: CameraNames
    """The scene's cameras to render."""
    resolution: Annotated[
        list[Annotated[Count, Field(ge=16, le=4096, multiple_of=2)]], Field(min_length=2, max_length=2)
    ]
    """An even `[height, width]`, from 16 to 4,096."""


class DriftTolerances(Section):
    position_m: Amount = 0.01
    """How far a position may drift along an axis."""
    angle_rad: Amount = 0.05
    """How far an orientation may turn from the recorded one."""
    joint: Amount = 0.01
    """How far a joint may drift, in radians or metres."""
    velocity: Amount = 0.5
    """How far a component of a velocity may drift."""


class Replays(Section):
    enabled: bool = True
    """Whether episodes are replayed."""
    episodes: Count | None = None
    """How many of each task. By default, all."""
    env_config: Literal["recorded", "current"] = "recorded"
    """`recorded`, or `current` to ignore the episode's `env_cfg.json`."""
    tolerances: DriftTolerances = DriftTolerances()
    controllers: dict[str, Text] = {}
    """A mapping from a family to its controller. By default, those of `collect`."""


class DebugViews(Section):
    episodes: Whole = 1
    """How many episodes of each task get debug views; 0 for none."""
    camera: Text | None = None
    """The camera to show. By default, the first."""
    backend: Text | None = None
    """`mujoco`, `mitsuba` or `ovrtx`, for episodes of the built-in simulator. `mitsuba` also takes demos that have a
    `stage`. By default, the recording's."""
