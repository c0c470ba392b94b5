"""What a worker serves: a protocol per ability. A back end's `worker.start()` returns an object with those it needs.

The platform names a method to call it, as in `worker.call(SceneService.open, scene, profile, [])`. A generator's
items are streamed, and its return value is the result.

A `SimAssetsError` reaches the platform as itself. A MemoryError, an OSError or one of the classes in the service's
optional attribute `crashes` is a `SimulationFailed`. Any other exception is our own error.
"""

from collections.abc import Generator
from typing import Any, Protocol

import numpy as np

from sim_assets.simulation.worker.messages import (
    AttemptItem,
    AttemptResult,
    Calibration,
    Document,
    Frames,
    Geometry,
    LightMove,
    Look,
    Opened,
    Outcome,
    PlayedStep,
    Rendered,
    RolloutRules,
    RolloutStart,
    Script,
    Settled,
    Snapshot,
    Viewed,
    ViewPicture,
)


class SceneService(Protocol):
    def open(self, scene: Any, profile: Document, moved_lights: list[LightMove]) -> Opened:
        """Loads the scene that the other calls work on. `scene` is what its `located` gives."""


class RenderService(SceneService, Protocol):
    def render(self, snapshots: list[Snapshot], kinds: list[str]) -> Generator[Frames, None, Rendered]:
        """Yields the frames of each snapshot. Physics is not stepped, so `physics_steps` must be 0."""


class LookService(RenderService, Protocol):
    def look(self) -> Look:
        """Returns the values that were drawn for the open scene's `look`."""

    def calibrate(self, snapshots: list[Snapshot]) -> dict[str, Calibration]:
        """Returns that of each of the profile's cameras in those states."""


class ViewService(RenderService, Protocol):
    def debug_views(self, snapshots: list[Snapshot], views: list[str]) -> Generator[ViewPicture, None, Viewed]:
        """Yields frame 0 of each view, at rest, and then the motion views of each later snapshot."""


class ReplayService(SceneService, Protocol):
    def prepare(self, script: Script, start: Snapshot) -> Document:
        """Restores `start`. Returns the present configuration, as in `env_cfg.json`."""

    def play(
        self, configuration: Document, actions: np.ndarray, changes: list[Any], subtasks: bool
    ) -> Generator[PlayedStep, None, Outcome]:
        """Steps `actions` open loop, applying each [step, change] before its step. Yields the start and each step."""


class CollectService(Protocol):
    def attempt(self, scene: Any, profile: Document, script: Script) -> Generator[AttemptItem, None, AttemptResult]:
        """Runs one attempt, in the back end's own scene if `scene` is None.

        Yields the start and an observation; then any boundaries, segments and proposals, and a command before each
        further observation.
        """


class RolloutService(Protocol):
    def begin_rollout(self, scene: Any, profile: Document, script: Script, rules: RolloutRules) -> RolloutStart:
        """Sets up the attempt. Simulated time then passes only in `advance`."""

    def advance(self, actions: np.ndarray) -> Generator[AttemptItem, None, AttemptResult | None]:
        """Carries out the rows, and yields as an attempt does. Returns the result once the rollout has ended."""


class GeometryService(SceneService, Protocol):
    def geometry(self, snapshot: Snapshot) -> Geometry:
        """Returns the scene's shapes, lights and cameras."""

    def poses(self, snapshots: list[Snapshot]) -> Generator[Snapshot, None, None]:
        """Yields for each snapshot one with `transforms`: a matrix per mesh, light and camera, as USD has them."""


class SettleService(SceneService, Protocol):
    def settle(self, frames: int, seconds_per_frame: float) -> Generator[Snapshot, None, Settled]:
        """Yields a snapshot per frame, from the scene's initial state and with its initial controls."""
