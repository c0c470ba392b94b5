"""What collection and re-rendering ask of a simulator."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from sim_assets.episodes.source.recorder import Observation
from sim_assets.errors import SimAssetsError
from sim_assets.settings import MovedLight
from sim_assets.simulation.profiles import Profile


class NoSimulator(SimAssetsError):
    """The episode needs a simulator that is not configured. No other is ever put in its place."""


@dataclass(frozen=True)
class Segment:
    """A stretch of a scripted attempt."""

    name: str
    commands: np.ndarray
    issued: bool = True
    """False for a passive hold, which repeats the last command while the scene settles."""


class Attempt(Protocol):
    """A scene in its initial state, with the script that is to act in it."""

    manifest: dict[str, Any]
    """Keys for `episode.json`: `action_hz`, `physics_hz`, `scene`, `configuration`, `runtime` and so on."""
    files: dict[str, bytes]
    """What must be stored with the episode to render it again."""

    def observe(self) -> Observation:
        """Renders every camera. Simulated time stands still."""

    def segments(self) -> Iterator[Segment]:
        """Each is planned once the one before it has run, so a script can see that it has failed."""

    def step(self, command: np.ndarray) -> None: ...

    def result(self) -> dict[str, Any]:
        """`success`, `termination_reason` and details."""


class Stage(Protocol):
    """A recorded scene, open for rendering with physics frozen."""

    runtime: dict[str, Any]
    """The simulator's version and what it renders on."""
    changes: list[dict[str, Any]]
    """What was deliberately changed, with the original and the replacement."""

    def render(self, snapshot: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Camera to upright RGB."""


class Backend(Protocol):
    name: str
    families: Sequence[str]

    def version(self) -> str:
        """Covers whatever decides the pixels, short of the graphics driver. Loads no simulator."""

    def attempt(
        self, family: str, task: int, draw: int, seed: int, profile: Profile
    ) -> AbstractContextManager[Attempt]: ...

    def stage(
        self, episode: Path, profile: Profile, moved_lights: Sequence[MovedLight]
    ) -> AbstractContextManager[Stage]: ...
