"""What the platform and a worker send each other: JSON values and arrays, typed as dicts.

Python 3.10 has no `NotRequired`, so a record with optional keys extends one with the required keys.
"""

from typing import Any, Literal, TypedDict

import numpy as np

RGB = "rgb"
DEPTH = "distance_to_image_plane"
SEGMENTATION = "semantic_segmentation"
KINDS = (RGB, DEPTH, SEGMENTATION)

# A segmentation's labels where there is nothing, and for a thing that has none of its own.
BACKGROUND = "BACKGROUND"
UNLABELLED = "UNLABELLED"

MOTION_VIEWS = ("targetMotion", "targetMotionArrows")
VIEWS = (
    *("depth", "worldPosition", "barycentrics", "texcoord0", "texcoord1", "triangleNormal", "normal", "tangentu"),
    *("tangentv", "instanceId", "stableId", "nonVisualMaterialId", "wire", "anyHitCountHeatMap", *MOTION_VIEWS),
)
"""ovrtx's selectors."""

Document = dict[str, Any]
"""A mapping whose keys are a back end's or a file's own, such as a profile or `env_cfg.json`."""
Snapshot = dict[str, Any]
"""One state. Only its back end looks inside, apart from `fields` and the key below."""
ASSETS_AS_IN = "assets_as_in"
"""In a stored snapshot, the observation whose snapshot holds its `assets`. A worker is given it with those."""
Fields = dict[str, np.ndarray]
"""A state under RoboLab's dataset names, such as `rigid_object/banana/root_pose`."""
Pictures = dict[str, np.ndarray]
"""By camera."""
Frames = dict[str, Pictures]
"""By kind: upright RGB, metres (+inf for no hit), or indices into the scene's `labels`."""


# The envelopes.


class Request(TypedDict):
    method: str
    """A method of the service, or `start` or `stop`."""
    arguments: list[Any]
    keywords: Document


class Refusal(TypedDict):
    """An error that is meant for the user."""

    kind: str
    """The name of a class in `sim_assets.common.errors`."""
    message: str


class Fault(TypedDict):
    """An exception that the worker's code did not foresee."""

    summary: str
    traceback: str


class Reply(TypedDict, total=False):
    """Has one key. Any but `item` ends the call."""

    item: Any
    result: Any
    refusal: Refusal
    fault: Fault


# Opening a scene and rendering it.


class NewCamera(TypedDict):
    name: str
    body: str | None
    """The one that carries it, in whose frame the points are. None for the world."""
    position: list[float]
    look_at: list[float]
    up: list[float]
    fovy: float


class LookRequest(TypedDict):
    """What a look is drawn from. The ranges are the sections of `recipes.render_options`, or None to leave that."""

    seed: int
    lights: Document | None
    materials: Document | None
    cameras: Document | None
    textures: dict[str, np.ndarray]
    """Square RGB pictures to choose among, by name."""
    coloured: list[str]
    """Words for things whose colour the instruction tells."""
    first_changes: Document
    """What the script had changed of the model by the episode's first row, as its snapshot has it."""


SKY = "(sky)"
"""Its name among a look's materials."""


class Look(TypedDict, total=False):
    """The values that were drawn, by the name of the light, surface or camera."""

    lights: dict[str, Document]
    materials: dict[str, Document]
    cameras: dict[str, Document]
    unmatched: list[str]
    """The user's patterns that name nothing in the scene."""


class _Restyled(TypedDict, total=False):
    look: LookRequest
    new_cameras: list[NewCamera]


class MjcfMessage(_Restyled):
    text: str
    where: str
    assets: dict[str, str]
    """The path of each file that `text` names."""
    hidden_groups: list[int]


class StageMessage(_Restyled, total=False):
    """The keys of a stage description that a worker reads, and what has been added to them."""

    usd: str
    where: str
    cameras: dict[str, str]
    articulations: dict[str, str]
    objects: dict[str, str]
    joints: list[str]
    gripper: Document | None
    physics_hz: int
    labels: dict[str, str]
    """The class of each prim."""
    moving: list[str]
    """The prims that a snapshot's `transforms` are for."""
    joint_order: dict[str, list[str]]
    unresolved: list[list[str]]
    """For each thing that the stage refers to in vain, its kind in words and its name."""


class Renderer(TypedDict, total=False):
    platform: str
    kind: str
    gpu: str | None
    vendor: str
    device: str | None
    driver: str | None


class Runtime(TypedDict, total=False):
    """What a result was made with."""

    simulator: str
    python: str
    packages: dict[str, Any]
    renderer: Renderer
    render_settings: Any
    compression: str


class LightMove(TypedDict):
    light: str
    position: list[float]


class LightChange(TypedDict):
    light: str
    original: list[float]
    replacement: list[float]


class Opened(TypedDict):
    runtime: Runtime
    changes: list[LightChange]
    labels: list[str]


class Calibration(TypedDict):
    """Of one camera, a row per state."""

    intrinsics: np.ndarray
    poses: np.ndarray
    """In the world: metres, then x y z w. The camera looks along -z, with y up."""


class Rendered(TypedDict):
    physics_steps: int


class Settled(TypedDict):
    error: str | None
    """Why physics could not go on."""


# A scene for another renderer.


class Geometry(TypedDict):
    description: Document
    """As `description.packed` gives it."""
    labels: list[str]
    """The class of each part."""
    cameras: list[str]
    resolution: list[int]
    centre_m: list[float]
    left_out: list[str]
    """What the scene has and the description lacks."""


# Collecting.


class ControllerFile(TypedDict, total=False):
    file: str | None
    """None for a controller that is not at hand: commands then go straight to the actuators."""
    name: str | None
    digest: str
    """Of the file's text. Fingerprints hold it."""
    code: dict[str, str]
    """What `controller_code.code_digests` gives. Early recordings lack it."""


class CommandStream(TypedDict):
    actions: np.ndarray
    start: np.ndarray
    action_hz: int
    instruction: str
    policy: str
    success: bool | None


class Script(TypedDict, total=False):
    """What drives an attempt or a replay."""

    family: str
    task: int
    draw: int
    seed: int
    controller: ControllerFile | None
    """None for the back end's own."""
    commands: CommandStream
    workcell: str
    """For the built-in controller, an earlier attempt's scene whose objects it replaces."""
    # A replay's script also says how the recording was made.
    direct_controls: bool | None
    action_hz: Any
    joints: list[str] | None


class StartItem(TypedDict):
    type: Literal["start"]
    manifest: Document
    scene: str | None
    """The MJCF to store with the episode."""
    env_config: Document


class Observed(TypedDict, total=False):
    """The fields of `sim_assets.api.Observation`."""

    sim_time_s: float
    physics_tick: int
    images: dict[str, Any]
    robot: dict[str, np.ndarray]
    objects: dict[str, np.ndarray]
    safety: Document
    metadata: Document
    snapshot: Snapshot


class ObservationItem(TypedDict):
    type: Literal["observation"]
    observed: Observed


class BoundaryItem(TypedDict):
    type: Literal["boundary"]
    reason: str
    observed: Observed


class SegmentItem(TypedDict):
    type: Literal["segment"]
    name: str


class ProposalItem(TypedDict):
    type: Literal["proposal"]
    actions: np.ndarray
    planned_steps: int
    bounds: Any


class CommandItem(TypedDict):
    type: Literal["command"]
    raw: np.ndarray | None
    transformed: np.ndarray | None
    applied: np.ndarray
    issued: bool


AttemptItem = StartItem | ObservationItem | BoundaryItem | SegmentItem | ProposalItem | CommandItem


class Outcome(TypedDict, total=False):
    """How an attempt or a replay ended."""

    success: bool | None
    goal_reached: bool | None
    hazards: list[str]
    subtasks: dict[str, bool]
    error: str


class AttemptResult(Outcome, total=False):
    """Becomes `result` in the episode's manifest."""

    status: str
    termination_reason: str
    n_steps: int
    last_segment: str | None
    unrecorded_changes: list[str]
    source_success: bool | None


# Rolling out a policy.


class RolloutRules(TypedDict):
    """What a rollout changes of an attempt, besides its plan."""

    policy: str
    """The name that is recorded."""
    rate_factor: int
    """The controller's rate is divided by this."""
    max_steps: int | None
    """At that rate. None for the controller's own."""
    transforms: bool
    """False if the policy gives what the controller's `transform` would."""
    new_cameras: list[NewCamera]
    look: LookRequest | None


class RolloutStart(StartItem):
    max_steps: int
    action_width: int | None
    """None if only the controller knows."""
    observed: Observed
    """The first observation."""


# Replaying.


class PlayedStep(TypedDict):
    fields: Fields
    done: list[str]
    """The subtasks that have been true."""
    images: Pictures


# Debug views.


class _ViewPicture(TypedDict):
    view: str
    frame: int
    picture: np.ndarray
    legend: str


class ViewPicture(_ViewPicture, total=False):
    changed_pixels: int
    """Counted by the platform, from frame 1."""


class Viewed(TypedDict):
    unavailable: dict[str, str]
    """The views that the back end cannot give, with the reasons."""
