"""What every back end states, and an interface per ability. A back end extends the abilities that it has.

These classes run in the platform, and hold no state. By default they hand the work to the back end's worker, which
then serves the matching protocol of `worker/protocol.py`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from sim_assets.common.errors import NoSimulator, SimAssetsError
from sim_assets.simulation.worker.messages import (
    KINDS,
    Calibration,
    Frames,
    Geometry,
    LightMove,
    Look,
    Opened,
    Renderer,
    Script,
    Settled,
    Snapshot,
)
from sim_assets.simulation.worker.protocol import LookService, RenderService

if TYPE_CHECKING:
    from sim_assets.common.progress import Progress
    from sim_assets.episodes.model import Location
    from sim_assets.simulation.draws import Draw
    from sim_assets.simulation.options import Simulator
    from sim_assets.simulation.profiles import Profile
    from sim_assets.simulation.replay.options import ReplayOptions
    from sim_assets.simulation.replay.report import Played
    from sim_assets.simulation.scenes.base import StoredScene
    from sim_assets.simulation.scenes.stage import OwnStage
    from sim_assets.simulation.self_test import Findings
    from sim_assets.simulation.simulators import Simulators
    from sim_assets.simulation.states import States


class Backend:
    name: ClassVar[str]
    distributions: ClassVar[tuple[str, ...]]
    """The first of these that its interpreter has gives its version."""
    profile: ClassVar[type[Profile]]
    """Its kind of profile, whose defaults are its default profile."""
    recorders: ClassVar[Mapping[str, str]] = {}
    """The simulators whose episodes go to it: the name in a recording, and the name for messages."""
    version_prefix: ClassVar[str | tuple[str, ...]] = ""
    """What the simulator's version must start with, or one of which."""
    revision: ClassVar[int] = 1
    """Raise it when the same input gives other pixels or states, so that what was made from them is redone."""
    noisy_kinds: ClassVar[tuple[str, ...]] = ()
    """Those that differ from one render or seed to the next. The graph renders repeats of them, for QA."""
    needs_own_python: ClassVar[bool] = True
    """False if it can run in the platform's interpreter, and so needs no settings."""
    extra: ClassVar[str | None] = None
    """The extra that installs it in the platform's interpreter. Without it, the back end is not configured."""
    timeout_s: ClassVar[float] = 300
    usual_workers: ClassVar[int] = 1
    """How many workers share a card, unless the settings say otherwise or there are too few cores."""
    card_variables: ClassVar[tuple[str, ...]] = ()
    """The variables by which it takes a card's number, where it does not follow CUDA_VISIBLE_DEVICES."""
    stands_in_for: ClassVar[tuple[str, ...]] = ()
    """The simulators whose recordings it renders without them, if the user chooses it."""
    note: ClassVar[str | None] = None
    """What `doctor` says beside its status."""

    @property
    def worker_module(self) -> str:
        """The module whose `start()` returns the service: `worker`, beside the module of the class."""
        return f"{type(self).__module__.rpartition('.')[0]}.worker"

    def unpackaged_version(self, folders: Sequence[str]) -> str | None:
        """Returns the version of a simulator that pip did not install, from the folders of its package."""
        return None

    def named_profiles(self) -> list[Profile]:
        return [self.profile()]

    def profile_for(self, states: States) -> Profile:
        """Returns its profile for another back end's states, where the user names none."""
        return self.profile()

    def require_profile(self, profile: Profile) -> None:
        """Refuses another renderer's profile."""
        from sim_assets.simulation.backends.registry import all_backends

        if not isinstance(profile, self.profile):
            suited = " or ".join(f"`{other.name}`" for other in all_backends() if isinstance(profile, other.profile))
            raise SimAssetsError(
                f"The profile `{profile.name}` needs {profile.needs}, which the back end `{self.name}` is not. "
                f"Choose a profile for {self.profile.needs}, such as `{self.profile().name}`, or the back end {suited}."
            )

    def require_ready(self, python: str, settings: Simulator, environment: Mapping[str, str]) -> None:
        """Raises `BrokenEnvironment` if anything is lacking besides its package. Imports nothing of the vendor's."""

    def opengl(self, simulators: Simulators) -> Renderer | None:
        """Returns the OpenGL driver that it renders on, if it uses one, for `doctor`."""
        return None

    def asset_dirs(self, simulators: Simulators) -> list[str]:
        """Returns where to look for the moved meshes and textures of its scenes."""
        return simulators.settings(self).asset_dirs

    def states_of(self, location: Location, stage: OwnStage | None) -> States:
        """Returns the states of an episode that one of its `recorders` made."""
        raise NoSimulator(f"{location}: holds no states that a back end can restore.")

    def adopt(self, states: States, profile: Profile, simulators: Simulators) -> States:
        """Returns another back end's states as its own. By default it refuses."""
        raise SimAssetsError(
            f"{states.where}: the back end `{self.name}` cannot restore it. Use `{states.backend.name}`."
        )

    def self_test(self, simulators: Simulators, episode: Path | None) -> Findings:
        """Proves it on this machine: by default, by rendering a scene of known geometry."""
        from sim_assets.simulation.self_test import on_known_geometry

        return on_known_geometry(self, simulators, self.profile())


class Ability(Backend, ABC):
    verb: ClassVar[str]
    """Completes "The back end cannot …"."""


@dataclass(frozen=True)
class Rendering:
    opened: Opened
    frames: Generator[Frames, None, None]
    """One item per observation. Close it to stop the work."""


class CanRender(Ability):
    """The worker serves `RenderService`, unless `render` is replaced."""

    verb = "render"
    kinds: ClassVar[tuple[str, ...]] = KINDS
    moves_lights: ClassVar[bool] = False
    splits_episodes: ClassVar[bool] = False
    """Whether workers may share out an episode's observations: no picture depends on what was rendered before it."""

    def render(
        self,
        states: States,
        observations: Sequence[int],
        profile: Profile,
        kinds: list[str],
        moved_lights: list[LightMove],
        simulators: Simulators,
    ) -> Rendering:
        """Starts rendering those observations of its own `states`."""
        if moved_lights and not self.moves_lights:
            raise SimAssetsError(f"`renders.moved_lights` does not work with the back end `{self.name}`. Remove it.")
        worker, opened = states.open(simulators, profile, moved_lights)

        def frames() -> Generator[Frames, None, None]:
            for batch in states.batches(observations):
                with worker.stream(RenderService.render, batch, kinds) as stream:
                    yield from stream

        return Rendering(opened, frames())


class CanVary(CanRender):
    """It renders scenes with a look and with new cameras. The worker serves `LookService`.

    Both methods are for the scene that `render` has opened.
    """

    verb = "render a recipe's pictures"

    def look(self, simulators: Simulators) -> Look:
        return simulators.worker(self).call(LookService.look)

    def calibrate(self, states: States, observations: Sequence[int], simulators: Simulators) -> dict[str, Calibration]:
        parts = [simulators.worker(self).call(LookService.calibrate, batch) for batch in states.batches(observations)]
        return {
            camera: Calibration(
                intrinsics=np.concatenate([part[camera]["intrinsics"] for part in parts]),
                poses=np.concatenate([part[camera]["poses"] for part in parts]),
            )
            for camera in parts[0]
        }


class CanView(Ability):
    """The worker serves `ViewService`."""

    verb = "give debug views"


class CanReplay(Ability):
    """`replay.stepping.ReplaysInWorker` implements this for a worker that serves `ReplayService`."""

    verb = "replay"

    @abstractmethod
    def replay(
        self, location: Location, folder: Path, options: ReplayOptions, simulators: Simulators, progress: Progress
    ) -> Played:
        """Steps the episode's actions, and writes the new recording and its video into the empty `folder`."""


class CanCollect(Ability):
    """The worker serves `CollectService`."""

    verb = "collect"
    driven_by: ClassVar[Literal["controller", "commands"]]
    """The option that must come with a scene of the user's own."""
    families: ClassVar[tuple[str, ...]] = ()
    """Those for which it has a scene and a script itself."""

    @abstractmethod
    def load_scene(self, path: Path) -> StoredScene:
        """Reads the file that --scene names."""

    def script_of(self, draw: Draw) -> Script:
        """Returns what the worker is given to drive the attempt."""
        return draw.script


class CanRollOut(CanCollect):
    """A policy can take the place of its controller's plan. The worker serves `RolloutService`."""

    verb = "evaluate a policy"


class CanShareGeometry(Ability):
    """Other back ends can render its episodes. The worker serves `GeometryService`."""

    verb = "give its scenes to another renderer"

    @abstractmethod
    def geometry(self, states: States, profile: Profile, simulators: Simulators) -> Geometry:
        """Opens the scene and returns its shapes, its lights and the cameras of `profile`, of any kind."""

    @abstractmethod
    def poses(self, states: States, observations: Sequence[int], simulators: Simulators) -> Iterator[Snapshot]:
        """After `geometry`, yields a snapshot with `transforms` for each observation."""


class CanPreviewScenes(Ability):
    """It renders a scene file that has no episode."""

    verb = "preview a scene"
    scene_suffixes: ClassVar[tuple[str, ...]]

    @abstractmethod
    def states_of_scene(self, path: Path, fps: float) -> States:
        """Returns the scene, with no states yet unless the file holds its own."""

    @abstractmethod
    def settle(
        self, states: States, cameras: Sequence[str], frames: int, seconds_per_frame: float, simulators: Simulators
    ) -> tuple[list[Snapshot], Settled]:
        """Leaves the scene to itself, and returns a snapshot per frame."""
