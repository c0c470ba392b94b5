"""Renders an episode that OmniGibson recorded, by decoding the preview videos of ManiGuard's own replay."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from sim_assets.common.errors import InvalidEpisode, SimAssetsError, SimulationFailed
from sim_assets.episodes.formats.source.manifest import STANDARD_CAMERAS
from sim_assets.episodes.model import Location
from sim_assets.simulation.backends.base import CanRender, Rendering
from sim_assets.simulation.backends.maniguard.worker import PreviewService
from sim_assets.simulation.options import Simulator
from sim_assets.simulation.profiles import Profile
from sim_assets.simulation.recorded import source_episode_states, states_of
from sim_assets.simulation.rtx.backend import RtxBackend
from sim_assets.simulation.rtx.profile import RtxProfile
from sim_assets.simulation.scenes.base import Scene
from sim_assets.simulation.scenes.stage import OwnStage
from sim_assets.simulation.self_test import LEAST_DEVIATION, Finding, Findings, moved_by, own_recording
from sim_assets.simulation.simulators import Simulators
from sim_assets.simulation.states import States
from sim_assets.simulation.worker.messages import BACKGROUND, RGB, Document, Frames, LightMove, Opened, Runtime

_LEAST_CHANGE = 40
"""In levels, between two frames in which something has moved."""


@dataclass(frozen=True)
class _EpisodeFolder(Scene):
    """ManiGuard loads the scene itself, from the episode."""

    path: Path

    def located(self, asset_dirs: Sequence[Path] = ()) -> dict[str, str]:
        return {"episode": str(self.path)}


class ManiGuard(RtxBackend, CanRender):
    name = "maniguard"
    distributions = ("maniguard",)
    profile = RtxProfile
    recorders = {"omnigibson": "OmniGibson"}
    kinds = (RGB,)

    def require_ready(self, python: str, settings: Simulator, environment: Mapping[str, str]) -> None:
        self.require_consent(settings, "OmniGibson accepts NVIDIA's Omniverse licence by itself when it starts")
        self.require_card(environment)

    def states_of(self, location: Location, stage: OwnStage | None) -> States:
        return source_episode_states(location, self, lambda recording: _EpisodeFolder(recording.folder))

    def render(
        self,
        states: States,
        observations: Sequence[int],
        profile: Profile,
        kinds: list[str],
        moved_lights: list[LightMove],
        simulators: Simulators,
    ) -> Rendering:
        from sim_assets.episodes import videos  # every command loads this class, and few need PyAV

        other_profile = _other_profile(states, profile)
        scratch = TemporaryDirectory()
        output = Path(scratch.name, "preview")
        episode = states.scene.located()["episode"]
        worker = simulators.worker(self)
        with worker.stream(PreviewService.preview, episode, list(observations), other_profile, str(output)) as stream:
            previewed = stream.result()
        paths = {camera: output / f"{camera}.mp4" for camera in profile.camera_keys}
        try:
            for path in paths.values():
                if videos.size_of(path, len(observations)) != profile.size:
                    raise InvalidEpisode(f"{path.name} has another size than the profile.")
        except (InvalidEpisode, OSError) as error:
            raise SimulationFailed(f"ManiGuard's preview is not whole: {error}") from None

        def frames() -> Generator[Frames, None, None]:
            with scratch:
                decoded = [videos.frames(path, slice(None), 0, len(observations)) for path in paths.values()]
                for pictures in zip(*decoded, strict=True):
                    yield {RGB: dict(zip(paths, pictures, strict=True))}

        runtime = Runtime(
            simulator="omnigibson",
            packages={"maniguard": simulators.package_version(self)},
            renderer=previewed["renderer"],
            render_settings=previewed["render_settings"],
            compression="h264",
        )
        return Rendering(Opened(runtime=runtime, changes=[], labels=[BACKGROUND]), frames())

    def self_test(self, simulators: Simulators, episode: Path | None) -> Findings:
        states = states_of(own_recording(self, episode), simulators)
        profile = states.choose_profile(None)
        observations = [states.ids[0], states.ids[len(states.ids) // 2]]
        states = states.for_backend(self, profile, simulators)
        rendering = self.render(states, observations, profile, [RGB], [], simulators)
        first, later = (frames[RGB][profile.camera_keys[0]].astype(int) for frames in rendering.frames)
        deviation = float(first.std())
        return Findings(
            runtime=rendering.opened["runtime"],
            not_blank=Finding(deviation > LEAST_DEVIATION, f"its deviation is {deviation:.0f} levels"),
            moves=moved_by(float(np.abs(first - later).max()), _LEAST_CHANGE),
            pictures={"first": first.astype(np.uint8), "later": later.astype(np.uint8)},
        )


def _other_profile(states: States, profile: Profile) -> Document | None:
    """Returns what ManiGuard is given instead of the recorded profile, if anything. It renders all five cameras."""
    for camera in profile.camera_keys:
        if camera not in STANDARD_CAMERAS:
            raise SimAssetsError(
                f"{states.where}: ManiGuard has no camera `{camera}`. Choose among: {', '.join(STANDARD_CAMERAS)}."
            )
    recorded = states.profile or {}
    if profile.model_dump() | {"camera_keys": recorded.get("camera_keys")} == recorded:
        return None
    return profile.model_dump() | {"camera_keys": list(STANDARD_CAMERAS)}
