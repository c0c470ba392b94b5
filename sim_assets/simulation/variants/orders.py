"""What is to be rendered of one episode for one recipe. It is worked out without a simulator."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sim_assets.common.errors import NoSimulator, SimAssetsError
from sim_assets.common.fingerprint import digest
from sim_assets.episodes.edits import Edit
from sim_assets.episodes.formats import format_named
from sim_assets.episodes.formats.source.manifest import is_plain_name
from sim_assets.episodes.model import Camera, Episode
from sim_assets.exports import writer
from sim_assets.exports.options import Export
from sim_assets.recipes.render_options import Render, RenderCamera
from sim_assets.recipes.shape import DoesNotFit, Shape
from sim_assets.recipes.shaping import Shaping, shape_episode
from sim_assets.simulation.backends.base import Backend, CanVary
from sim_assets.simulation.backends.registry import able_to, all_backends, backend_named, default_backend
from sim_assets.simulation.profiles import Profile, recorded_profile, resolve_profile
from sim_assets.simulation.recorded import NEEDS_STAGE, restorer_of, states_of
from sim_assets.simulation.scenes.mjcf import MjcfScene
from sim_assets.simulation.scenes.stage import OwnStage
from sim_assets.simulation.scenes.traced_stage import TracedStage
from sim_assets.simulation.simulators import Simulators
from sim_assets.simulation.states import States
from sim_assets.simulation.variants.looks import LookDraw, seed_of, told_colours
from sim_assets.simulation.variants.textures import Textures
from sim_assets.simulation.variants.views import (
    View,
    export_under,
    scene_camera,
    views_of,
    with_promised_views,
)
from sim_assets.simulation.worker.messages import NewCamera, Snapshot

# Raise when the same order gives other files.
VERSION = 3


@dataclass(frozen=True)
class RecipeRenders:
    """A recipe with what its `render` and `variants` name."""

    shape: Shape
    backend: CanVary | None
    profile: Profile | None
    """Both None where the episode decides."""
    textures: Textures

    @classmethod
    def of(cls, shape: Shape, root: Path) -> "RecipeRenders":
        """Raises `SimAssetsError` for a name or a file that is wrong. Paths start at `root`."""
        render = shape.recipe.render or Render()
        try:
            backend = backend_named(render.backend) if render.backend else None
            profile = None
            if render.profile:
                profile = resolve_profile(render.profile, (backend or default_backend()).profile, root)
                backend = backend or _renderer_for(profile)
                backend.require_profile(profile)
            renderer = able_to(CanVary, backend) if backend else None
        except SimAssetsError as error:
            raise SimAssetsError(f"{shape.setting('render')}: {error}") from None
        variants = shape.recipe.variants
        textures = Textures()
        if variants and variants.materials.textures and "materials" in variants.vary:
            folder = root / Path(variants.materials.textures).expanduser()
            textures = Textures.in_folder(folder, shape.setting("variants.materials.textures"))
        return cls(shape, renderer, profile, textures)


@dataclass(frozen=True)
class Order:
    episode: Episode
    """With the dataset's rows."""
    states: States
    """The recorder's, with one for each of those rows."""
    backend: CanVary
    profile: Profile
    views: list[View]
    new_cameras: list[NewCamera]
    look: LookDraw | None
    promised: list[Camera] | None
    """The cameras that take the place of the recorded ones. None if those stay."""
    in_scene: dict[str, str]
    """The scene's name for each of the episode's cameras."""

    def address(self, content: str, simulators: Simulators) -> str:
        """Two orders with one address give the same files. `content` is the recording's digest."""
        episode = self.episode
        if isinstance(self.states.scene, TracedStage):
            content = digest(content, self.states.scene.own.whole_digest)
        return digest(
            [VERSION, writer.VERSION, self.backend.name, simulators.version(self.backend)],
            self.profile.model_dump(exclude={"name", "resolution", "camera_keys", "rgb_encoding"}),
            [content, episode.columns["source_observation_id"].tolist(), episode.fps, episode.choices.get("mirror")],
            [view.stem for view in self.views],
            self.new_cameras,
            self.look.inputs() if self.look else None,
        )


def order_of(
    recorded: Episode,
    edit: Edit,
    renders: RecipeRenders,
    variant: int,
    export: Export,
    simulators: Simulators,
    stage: OwnStage | None = None,
) -> Order:
    """Variant 0 is the scene as it is. Raises `DoesNotFit` for an episode that the recipe cannot have rendered."""
    shape = renders.shape
    if format_named(recorded.location.format).stage_simulator:
        states = _states_in_stage(recorded, stage, renders, simulators)
    else:
        states = _restorable_states(recorded, simulators)
    assert isinstance(states.scene, MjcfScene | TracedStage)
    backend, profile = _renderer_and_profile(states, renders)
    render = shape.recipe.render or Render()
    new_cameras = [_new_camera(camera) for camera in render.cameras or () if camera.position]
    known = [*states.scene.camera_names(), *(camera["name"] for camera in new_cameras)]

    promised = None
    if shape.recipe.replaces_pictures(bool(recorded.cameras)):
        promised = _promised_cameras(recorded, renders, states, profile, known)
    shaping = shaping_with(recorded, promised, edit, shape, export)
    in_scene = {}
    for name, video in shaping.videos.items():
        found = scene_camera(video.camera.name, known)
        if found is None:
            raise DoesNotFit(
                f"Its scene has no camera `{video.camera.name}`. In {shape.setting('render.cameras')}, place a new "
                f"one or choose among: {', '.join(known) or 'none'}."
            )
        if not is_plain_name(name):
            raise DoesNotFit(f"`{name}` cannot name a video. Give it another name in {shape.setting('cameras')}.")
        in_scene[video.camera.name] = found
    if not in_scene:
        raise DoesNotFit(
            f"The recipe takes no camera of it, so there is nothing to render. Name or place one in "
            f"{shape.setting('render.cameras')}."
        )

    look = None
    if variant:
        variants = shape.recipe.variants
        assert variants is not None
        instructions = [recorded.instruction, *recorded.row_instructions, edit.instruction or "", *edit.paraphrases]
        seed = seed_of(variants.seed, recorded.episode_id, variant)
        look = LookDraw(variants, seed, renders.textures, told_colours(set(instructions), states.scene))
    return Order(
        episode=shaping.episode,
        states=_of_rows(states, shaping.episode),
        backend=backend,
        profile=profile,
        views=sorted(set(views_of(shaping, in_scene).values()), key=lambda view: view.stem),
        new_cameras=[camera for camera in new_cameras if camera["name"] in in_scene.values()],
        look=look,
        promised=promised,
        in_scene=in_scene,
    )


def shaping_with(
    recorded: Episode, promised: Sequence[Camera] | None, edit: Edit, shape: Shape, export: Export
) -> Shaping:
    """The same for an episode and all its variants, which is why they have the same rows."""
    if promised is None:
        return shape_episode(recorded, edit, shape, export)
    export = export_under(shape.recipe.render or Render(), export)
    return shape_episode(with_promised_views(recorded, promised), edit, shape, export)


def _states_in_stage(
    recorded: Episode, stage: OwnStage | None, renders: RecipeRenders, simulators: Simulators
) -> States:
    """Of an Isaac Lab or RoboLab demo. Another renderer than its own draws it only if the recipe names that."""
    backend = renders.backend
    if stage is None:
        raise DoesNotFit(NEEDS_STAGE)
    if backend is None or format_named(recorded.location.format).stage_simulator not in backend.stands_in_for:
        raise DoesNotFit(f"To have its stage path traced, set {renders.shape.setting('render.backend')} to `mitsuba`.")
    states = states_of(recorded.location, simulators, stage, backend.name)
    return states.for_backend(backend, backend.profile(), simulators)


def _restorable_states(recorded: Episode, simulators: Simulators) -> States:
    if why := recorded.provenance.get("unrenderable"):
        raise DoesNotFit(why)
    try:
        restorer = restorer_of(recorded.location, simulators)
        states = restorer.states_of(recorded.location, None) if isinstance(restorer, CanVary) else None
    except NoSimulator as error:
        recorder = format_named(recorded.location.format).restoring_simulator(recorded.location)
        if any(recorder in backend.recorders for backend in all_backends() if isinstance(backend, CanVary)):
            raise SimAssetsError(str(error)) from None  # a back end that is not installed must withdraw nothing
        states = None
    if states is None:
        raise DoesNotFit("It holds no MuJoCo scene with its states, which `render` and `variants` need.")
    return states


def _renderer_and_profile(states: States, renders: RecipeRenders) -> tuple[CanVary, Profile]:
    """What the recipe leaves open is as recorded, as far as that suits the back end that it names."""
    backend = renders.backend
    if backend and renders.profile:
        return backend, renders.profile
    recorded = recorded_profile(states.profile, states.backend.profile, states.where) if states.profile else None
    if backend is None:
        backend = able_to(CanVary, _renderer_for(recorded) if recorded else states.backend)
    return backend, recorded if isinstance(recorded, backend.profile) else backend.profile()


def _renderer_for(profile: Profile) -> Backend:
    return next(backend for backend in all_backends() if isinstance(profile, backend.profile))


def _promised_cameras(
    recorded: Episode, renders: RecipeRenders, states: States, profile: Profile, known: Sequence[str]
) -> list[Camera]:
    recipe = renders.shape.recipe
    render = recipe.render or Render()
    if render.cameras:
        names = [camera.name for camera in render.cameras]
    else:
        asked = [*(recipe.cameras or ()), *(renders.shape.like.cameras if renders.shape.like else ())]
        names = [camera.name for camera in recorded.cameras]
        names += [name for name in asked if scene_camera(name, known)]
        usual = states.cameras or (states.profile or {}).get("camera_keys", ())
        names = names or [name for name in usual if name in known] or list(known[:1])

    recorded_sizes = {camera.name: (camera.height, camera.width) for camera in recorded.cameras}
    sizes = {scene_camera(name, known) or name: size for name, size in recorded_sizes.items()}
    stated = render.resolution or (renders.profile.size if renders.profile else None)
    models = renders.shape.like.cameras.values() if renders.shape.like else ()
    otherwise = next(iter(sizes.values()), recipe.resize or next((model.size for model in models), profile.size))
    return [
        Camera(name, *(stated or sizes.get(scene_camera(name, known) or name, otherwise)))
        for name in dict.fromkeys(names)
    ]


def _new_camera(camera: RenderCamera) -> NewCamera:
    assert camera.position and camera.look_at
    return NewCamera(
        name=camera.name,
        body=camera.body,
        position=camera.position,
        look_at=camera.look_at,
        up=camera.up,
        fovy=camera.fovy,
    )


def _of_rows(states: States, episode: Episode) -> States:
    """State j is the one in which row j's action was chosen. That is its boundary's, if a script changed the scene."""
    observations = episode.columns["source_observation_id"].tolist()
    boundaries = episode.columns["source_boundary_id"].tolist()
    if missing := set(observations) - set(states.ids):
        raise DoesNotFit(
            f"It has no snapshot of observation {min(missing)}, nor of {len(missing) - 1:,} others that have a row. "
            "Record one with every observation."
        )

    def snapshots(rows: Sequence[int]) -> Iterator[Snapshot]:
        plain = states.snapshots([observations[row] for row in rows])
        changed = states.boundaries([boundaries[row] for row in rows if boundaries[row] >= 0])
        for row, snapshot in zip(rows, plain, strict=True):
            yield snapshot if boundaries[row] < 0 else next(changed)

    return replace(states, ids=list(range(episode.length)), snapshots=snapshots)
