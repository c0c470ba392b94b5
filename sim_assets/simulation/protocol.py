"""What a back end does. It runs in a worker process, and every argument and result is JSON values and arrays.

A generator's items are streamed to the platform, and its return value is the result. The contract suite in
`sim_assets_tests/simulation/test_contract.py` holds every back end to this.
"""

from collections.abc import Generator
from typing import Any, Protocol

import numpy as np

from sim_assets.simulation.channel import Message

Stream = Generator[Message, None, Message]

RGB, DEPTH, SEGMENTATION = KINDS = ("rgb", "distance_to_image_plane", "semantic_segmentation")
MOTION_VIEWS = ("targetMotion", "targetMotionArrows")
VIEWS = (
    *("depth", "worldPosition", "barycentrics", "texcoord0", "texcoord1", "triangleNormal", "normal", "tangentu"),
    *("tangentv", "instanceId", "stableId", "nonVisualMaterialId", "wire", "anyHitCountHeatMap", *MOTION_VIEWS),
)
"""ovrtx's selectors."""


class Service(Protocol):
    """A `scene` has what its `located` gives, and a `profile` is a resolved render profile.

    A back end has the calls that its `Backend.can` needs. Those of `maniguard` and `robolab` are in `rtx/upstream.py`.

    A `script` has `family`, `task`, `draw`, `seed` and `controller` (`file` and `name`, or None for the back
    end's own). Only the back end looks inside a `snapshot`, apart from its `fields`: RoboLab's state datasets.
    """

    def attempt(self, scene: Message | None, profile: Message, script: Message) -> Stream:
        """Runs one attempt, and returns its result. Items come in this order, told apart by `type`:

        `start` (`manifest`, `scene`, `env_config`); an `observation`; then any of `boundary`, `segment` and
        `proposal`, and a `command` before each further `observation`.
        """

    def open(self, scene: Message, profile: Message, moved_lights: list[Message]) -> Message:
        """Loads the scene that the calls below work on. Returns `runtime`, `changes` and the class `labels`."""

    def render(self, snapshots: list[Message], kinds: list[str]) -> Stream:
        """An item per snapshot, by kind and then camera: upright RGB, metres (+inf for no hit), or indices
        into `labels`. Physics is not stepped: it returns `physics_steps`, which must be 0."""

    def settle(self, frames: int, seconds_per_frame: float) -> Stream:
        """A `snapshot` per frame, from the scene's initial state and with its initial controls."""

    def prepare(self, script: Message, start: Message) -> Message:
        """Restores the snapshot `start` for a replay. Returns the present configuration, as in `env_cfg.json`."""

    def play(self, configuration: Message, actions: np.ndarray, changes: list[Any], subtasks: bool) -> Stream:
        """Steps `actions` open loop, applying each [step, change] before its step. An item for the start and one
        per action has `fields`, `images` and `done`. Returns the outcome."""

    def debug_views(self, snapshots: list[Message], views: list[str]) -> Stream:
        """Items with `view`, `frame`, `picture` and `legend`: frame 0 of each view, at rest, then the motion views
        of each later snapshot. Returns the views that it cannot give, with the reasons, as `unavailable`."""
