"""What the settings ask of an episode: each step's options, and the fingerprint of its result.

Nothing here opens a recording or starts a simulator. Stored homes hold these fingerprints, so a change to what goes
into one has everything rendered or replayed again.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Generic, TypeVar

from sim_assets.common.errors import NoSimulator
from sim_assets.common.fingerprint import digest
from sim_assets.episodes.formats import format_named, robosuite
from sim_assets.simulation import debug_views
from sim_assets.simulation.backends.base import Ability, CanRender, CanReplay, CanShareGeometry, CanView
from sim_assets.simulation.backends.registry import able_to, backend_named, default_backend
from sim_assets.simulation.debug_views import ViewOptions
from sim_assets.simulation.draws import resolve_controller
from sim_assets.simulation.options import Collection, DebugViews, Renders, Replays, Rerender, Simulator, Stage
from sim_assets.simulation.profiles import resolve_profile
from sim_assets.simulation.recorded import NEEDS_STAGE
from sim_assets.simulation.render import RenderOptions
from sim_assets.simulation.replay import run as replay
from sim_assets.simulation.replay.options import ReplayOptions
from sim_assets.simulation.scenes.stage import OwnStage
from sim_assets.simulation.simulators import Simulators
from sim_assets.simulation.worker.messages import RGB, ControllerFile

Options = TypeVar("Options")


@dataclass(frozen=True)
class KnownEpisode:
    """What is known of an episode from its inspection."""

    path: str
    """`family/task/name`."""
    format: str
    simulator: str
    content: str
    """The digest of the recording."""
    env_config: str | None
    """The digest of its `env_cfg.json`."""
    stage: OwnStage | None

    @property
    def is_rendered_only_for_dataset(self) -> bool:
        """Whether `rerender_options` is all that can be done with it; the `plan_` functions refuse it."""
        return self.simulator == robosuite.SIMULATOR


@dataclass(frozen=True)
class Plan(Generic[Options]):
    options: Options
    fingerprint: str
    workers: int = 1
    """How many episodes like it may be worked on at once."""


def source_stage(described: Stage | None, fps: int, settings_path: Path) -> OwnStage | None:
    """Returns the stage that a source describes in the settings, for an episode recorded at `fps`."""
    if described is None:
        return None
    with_rate = described.model_copy(update={"action_hz": described.action_hz or fps})
    return OwnStage.of(with_rate, settings_path, settings_path.parent)


def plan_render(episode: KnownEpisode, settings: Renders, simulators: Simulators, root: Path) -> Plan[RenderOptions]:
    """Raises `NoSimulator` if nothing that is configured can render it. A profile's path starts at `root`."""
    backend, inputs = _choose_backend(episode, CanRender, settings.backend, simulators)
    profile = None
    if settings.profile:
        preferred = backend_named(settings.backend) if settings.backend else default_backend()
        profile = resolve_profile(settings.profile, preferred.profile, root)
    lights = [moved for moved in settings.moved_lights if fnmatchcase(episode.path, moved.episodes)]
    options = RenderOptions(
        samples=settings.samples,
        backend=backend,
        profile=profile,
        kinds=settings.kinds,
        moved_lights=lights,
        repeats=settings.repeats,
        stage=episode.stage,
    )
    moves = [[moved.light, moved.position] for moved in lights]
    fingerprint = digest(inputs, settings.samples, sorted(settings.kinds), moves, profile)
    renderer = backend_named(backend)
    if renderer.noisy_kinds and settings.repeats != Renders().repeats:
        fingerprint = digest(fingerprint, settings.repeats)
    return Plan(options, fingerprint, simulators.workers(renderer))


def rerender_options(rerender: Rerender) -> RenderOptions:
    """Returns the options that render a picture for every row of a dataset."""
    return RenderOptions(cameras=rerender.cameras, resolution=rerender.resolution, kinds=[RGB])


def rerender_workers(simulators: Simulators) -> int:
    """Returns how many episodes may be rendered with those options at once."""
    return simulators.workers(simulators.for_recorder(robosuite.SIMULATOR))


def rerender_inputs(rerender: Rerender, simulators: Simulators, stated: Mapping[str, Simulator]) -> dict[str, Any]:
    """Returns what decides those pictures besides the episode. `stated` is `simulators` as the settings have it."""
    backend = simulators.for_recorder(robosuite.SIMULATOR)
    asset_dirs = stated.get(backend.name, Simulator()).asset_dirs
    return rerender.model_dump() | {"simulator": simulators.version(backend), "assets": asset_dirs}


def replay_controller(
    family: str, settings: Replays, collections: Sequence[Collection], root: Path
) -> ControllerFile | None:
    """Returns the controller that the settings name for a family's replays, or else the one that collects it."""
    named = {collection.family: collection.controller for collection in collections} | settings.controllers
    file = named.get(family)
    return resolve_controller(file, root) if file else None


def plan_replay(
    episode: KnownEpisode, settings: Replays, controller: ControllerFile | None, simulators: Simulators
) -> Plan[ReplayOptions]:
    """Raises `NoSimulator` if nothing that is configured can replay it."""
    _, inputs = _choose_backend(episode, CanReplay, None, simulators)
    options = ReplayOptions(
        env_config=settings.env_config, tolerances=settings.tolerances, controller=controller, stage=episode.stage
    )
    controller_digest = controller["digest"] if controller else None
    choices: list[object] = [replay.VERSION, settings.env_config, settings.tolerances, controller_digest]
    if episode.stage and (gripper := episode.stage.stage.gripper):
        choices.append(sorted(gripper.unstated_commands))
    return Plan(options, digest(inputs, choices, episode.env_config))


def plan_views(episode: KnownEpisode, settings: DebugViews, simulators: Simulators) -> Plan[ViewOptions]:
    """Raises `NoSimulator` if nothing that is configured can give its debug views."""
    backend, inputs = _choose_backend(episode, CanView, settings.backend, simulators)
    options = ViewOptions(backend=backend, camera=settings.camera, stage=episode.stage)
    return Plan(options, digest(inputs, debug_views.VERSION, settings.camera))


def _choose_backend(
    episode: KnownEpisode, ability: type[Ability], preferred: str | None, simulators: Simulators
) -> tuple[str, list[Any]]:
    """Returns the back end's name, and what every fingerprint covers.

    The `preferred` one takes the episodes whose own back end can hand them over, and the demos that it stands in for.
    """
    if episode.is_rendered_only_for_dataset:
        raise NoSimulator("The graph does this for source episodes and Isaac Lab's recordings only.")
    format = format_named(episode.format)
    if not format.has_restorable_states:
        raise NoSimulator("It holds no states that a back end can restore.")
    simulator = episode.simulator
    if episode.stage is not None and format.stage_simulator:
        simulator = format.stage_simulator
    if preferred and simulator in backend_named(preferred).stands_in_for:
        own = backend_named(preferred)
    else:
        own = simulators.for_recorder(simulator)
    if episode.stage is None and simulator == format.stage_simulator:
        raise NoSimulator(NEEDS_STAGE)
    chosen = backend_named(preferred) if preferred and isinstance(own, CanShareGeometry) else own
    able_to(ability, chosen)
    stage_digest = episode.stage.whole_digest if episode.stage else None
    return chosen.name, [
        episode.content,
        [simulators.version(own), simulators.version(chosen), chosen.name, stage_digest],
    ]
