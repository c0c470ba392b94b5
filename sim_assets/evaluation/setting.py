"""The scene, the renderer and the looks that an evaluation's options and a policy's dataset come to."""

from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.textfiles import validate
from sim_assets.episodes.formats.source.manifest import STANDARD_CAMERAS
from sim_assets.evaluation.interface import Interface
from sim_assets.evaluation.options import EvaluationOptions
from sim_assets.evaluation.training import BY_HAND, Training
from sim_assets.simulation.backends.base import Backend, CanRollOut
from sim_assets.simulation.backends.registry import able_to, all_backends, backend_named, default_backend
from sim_assets.simulation.draws import Draw, draws
from sim_assets.simulation.options import Collection
from sim_assets.simulation.profiles import Profile, overrides, resolve_profile
from sim_assets.simulation.scenes.mjcf import MjcfScene
from sim_assets.simulation.simulators import Simulators
from sim_assets.simulation.variants.looks import LookDraw, look_warnings, seed_of, told_colours
from sim_assets.simulation.variants.textures import Textures
from sim_assets.simulation.variants.views import scene_camera
from sim_assets.simulation.worker.messages import LookRequest, RolloutRules, RolloutStart
from sim_assets.simulation.worker.protocol import LookService, RolloutService


@dataclass(frozen=True)
class Setting:
    options: EvaluationOptions
    first: Draw
    interface: Interface
    workcell: str | None
    """The built-in scene as the dataset's recordings have it."""
    textures: Textures

    @classmethod
    def of(cls, options: EvaluationOptions, training: Training | None, root: Path) -> "Setting":
        """Refuses options that conflict, and files that cannot be read. Paths start at `root`."""
        if training:
            _require_no_pictures_chosen(options, training)
        backend = choose_backend(options, training, root)
        stated = options.model_dump(include={"scene", "controller", "seed", "profile", "cameras", "resolution"})
        family = training.family if training else family_named_by(options)
        first = next(
            draws(validate(Collection, stated | {"family": family, "backend": backend.name}, "evaluate"), root)
        )
        textures = Textures()
        if options.looks and options.looks.materials.textures:
            folder = root / Path(options.looks.materials.textures).expanduser()
            textures = Textures.in_folder(folder, "`materials.textures`")
        if training is None:
            interface = Interface.as_recorded(first.profile.camera_keys, first.profile.size)
            return cls(options, first, interface, None, textures)
        if training.recording is None:
            training = _in_scene(training, first)
        _require_placeable(options, training, first)
        if training.recording:
            _require_cameras(training, first)
        profile = _profile_like(training, first.profile, is_stated=options.profile is not None)
        first = replace(first, profile=profile, overrides=overrides(first.profile.model_dump(), profile))
        workcell = training.recording.workcell() if training.recording and not options.scene else None
        return cls(options, first, training.interface, workcell, textures)

    def draw(self, number: int) -> Draw:
        """The tasks take turns, so that a longer evaluation begins with a shorter one's scenes."""
        index, task = divmod(number, self.options.tasks)
        return replace(self.first, task=task, index=index)

    def begin(self, draw: Draw, policy_name: str, simulators: Simulators) -> RolloutStart:
        """Sets up the rollout in this thread's worker."""
        script = draw.script
        if self.workcell:
            script["workcell"] = self.workcell
        scene = draw.scene.located() if draw.scene else None

        def begin_with(look: LookRequest | None) -> RolloutStart:
            rules = RolloutRules(
                policy=policy_name,
                rate_factor=self.interface.rate_factor,
                max_steps=self.options.max_steps,
                transforms=self.interface.transforms,
                new_cameras=list(self.interface.new_cameras),
                look=look,
            )
            worker = simulators.worker(draw.backend)
            return worker.call(RolloutService.begin_rollout, scene, draw.profile.model_dump(), script, rules)

        plain = begin_with(None)
        if self.options.looks is None:
            return plain
        # As a variant's, the look goes by the instruction and by what `reset` has changed.
        coloured = told_colours([plain["manifest"]["scene"]["prompt"]], MjcfScene(str(plain["scene"]), draw.name))
        look = LookDraw(self.options.looks, seed_for(draw, "look"), self.textures, coloured)
        return begin_with(look.request(plain["observed"]["snapshot"]))

    def look_warnings(self, simulators: Simulators) -> list[str]:
        """Of the rollout that this thread has begun."""
        if self.options.looks is None:
            return []
        drawn = simulators.worker(self.first.backend).call(LookService.look)
        return look_warnings(self.options.looks, self.textures, drawn, drawn.get("unmatched", []), prefix="")


def seed_for(draw: Draw, purpose: str) -> int:
    return seed_of(purpose, draw.collection.seed, draw.collection.family, draw.task, draw.index)


def family_named_by(options: EvaluationOptions) -> str | None:
    return options.family or (Path(options.scene).stem if options.scene else None)


def choose_backend(options: EvaluationOptions, training: Training | None, root: Path) -> CanRollOut:
    """The one that is named, or else the one for the profile that is named, or else the dataset's."""
    backend: Backend = default_backend()
    if training and training.profile:
        backend = _renderer_for(training.profile)
    if options.backend:
        backend = backend_named(options.backend)
    elif options.profile:
        backend = _renderer_for(resolve_profile(options.profile, backend.profile, root))
    return able_to(CanRollOut, backend)  # type: ignore[type-abstract]


def _renderer_for(profile: Profile) -> Backend:
    return next(backend for backend in all_backends() if isinstance(profile, backend.profile))


def _in_scene(training: Training, draw: Draw) -> Training:
    """For a dataset that was recorded elsewhere: finds its cameras in the scene, and the size to render them at."""
    known = _camera_names(training, draw)
    views = []
    for view in training.interface.views:
        camera = scene_camera(view.camera, known) or scene_camera(view.name, known)
        if camera is None:
            raise _lacking(training, view.camera, known, "Give the scene's camera that name.")
        views.append(replace(view, camera=camera))
    if len({Fraction(*view.size) for view in views}) > 1:
        raise SimAssetsError(
            f"{training.root}: its cameras differ in shape, and a rollout renders all at one size. {BY_HAND}"
        )
    profile = training.profile
    if profile is None:
        largest = max((view.size for view in views), default=None)
        profile = draw.profile.with_resolution(draw.collection.resolution or largest)
    return replace(training, profile=profile, interface=replace(training.interface, views=tuple(views)))


def _profile_like(training: Training, chosen: Profile, *, is_stated: bool) -> Profile:
    """Any profile takes the dataset's cameras and the size they were rendered at, which decides the field of view."""
    trained = training.profile or chosen
    profile = trained if not is_stated and type(trained) is type(chosen) else chosen
    cameras = list(dict.fromkeys(view.camera for view in training.interface.views))
    return profile.with_resolution(trained.resolution).with_cameras(cameras or trained.camera_keys[:1])


def _require_no_pictures_chosen(options: EvaluationOptions, training: Training) -> None:
    """A dataset whose pictures were made elsewhere does not say how large they were before a `resize`."""
    if options.cameras or (options.resolution and training.profile):
        raise SimAssetsError(
            "The policy's dataset decides the cameras and sizes. Leave out --cameras and --resolution."
        )


def _require_placeable(options: EvaluationOptions, training: Training, draw: Draw) -> None:
    for camera in training.interface.new_cameras:
        placed = f"{training.root}: its recipe placed the camera `{camera['name']}`"
        if options.keep_episodes:
            raise SimAssetsError(f"{placed}, which a source episode's scene would lack. Leave out --keep-episodes.")
        if draw.scene and camera["name"] in draw.scene.camera_names():
            raise SimAssetsError(f"{placed}, and the scene has another of that name. Rename the scene's.")


def _require_cameras(training: Training, draw: Draw) -> None:
    known = _camera_names(training, draw)
    for view in training.interface.views:
        if view.camera not in known:
            remedy = "With --scene, give the one that it was recorded in, or name the right --dataset."
            raise _lacking(training, view.camera, known, remedy)


def _lacking(training: Training, camera: str, known: list[str], remedy: str) -> SimAssetsError:
    return SimAssetsError(
        f"{training.root}: has the camera `{camera}`, but the scene has only: {', '.join(known)}. {remedy}"
    )


def _camera_names(training: Training, draw: Draw) -> list[str]:
    own = draw.scene.camera_names() if draw.scene else STANDARD_CAMERAS
    return [*own, *(camera["name"] for camera in training.interface.new_cameras)]


def require_compatible(options: EvaluationOptions) -> None:
    if options.keep_episodes and options.looks:
        raise SimAssetsError(
            "A source episode cannot hold a varied look, so a render of it would differ. "
            "Leave out --vary or --keep-episodes."
        )
