"""A self-test that proves one back end on this machine."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np

from sim_assets.common.errors import SimAssetsError
from sim_assets.episodes.discovery import find_episodes
from sim_assets.episodes.formats.source.manifest import STANDARD_CAMERAS
from sim_assets.episodes.model import Location
from sim_assets.simulation.backends.base import Backend
from sim_assets.simulation.backends.registry import backend_named, default_backend
from sim_assets.simulation.profiles import Profile
from sim_assets.simulation.scenes.mjcf import MjcfScene
from sim_assets.simulation.simulators import Simulators
from sim_assets.simulation.states import States
from sim_assets.simulation.worker.messages import DEPTH, RGB, Runtime
from sim_assets.simulation.worker.protocol import RenderService

# Every camera is 2 m above the floor and looks down with a 90° lens. The top of the box is 1.25 m from it, and
# the top of the lid, which would fall if physics ran, 1 m.
_SCENE = f"""<mujoco><statistic extent="2"/><worldbody><light pos="0 0 3" directional="true"/>
{"".join(f'<camera name="{name}" pos="0 0 2" fovy="90"/>' for name in STANDARD_CAMERAS)}
<geom name="floor" type="plane" size="3 3 3" rgba=".7 .7 .7 1"/>
<body name="box" pos="0 0 .5"><joint type="slide" axis="1 0 0"/>
<geom type="box" size=".25 .25 .25" rgba="1 0 0 1"/></body>
<body name="lid" pos="-.6 .6 .9"><joint type="slide" axis="0 0 1"/>
<geom type="box" size=".1 .1 .1" rgba="0 0 1 1"/></body>
</worldbody></mujoco>"""
SHIFTS_M = (0, 0.625, 0.625)
LEAST_DEVIATION = 5
"""Of the levels of a picture that is not blank."""


class Finding(NamedTuple):
    passed: bool | None
    """None where there was nothing to check it with."""
    measured: str


_NOT_CHECKED = Finding(None, "the back end gives nothing to measure it by")


@dataclass(frozen=True)
class Findings:
    runtime: Runtime
    not_blank: Finding = _NOT_CHECKED
    depth: Finding = _NOT_CHECKED
    moves: Finding = _NOT_CHECKED
    frozen: Finding = _NOT_CHECKED
    pictures: dict[str, np.ndarray] = field(default_factory=dict)
    """What it was judged by, for a bug report: RGB, or metres."""

    def joined(self, other: "Findings", word: str) -> "Findings":
        """Returns these with those of a second scene, which `word` tells apart. A check must pass in both."""

        def both(first: Finding, second: Finding) -> Finding:
            return Finding(first.passed and second.passed, f"{first.measured}; with {word}, {second.measured}")

        return Findings(
            runtime=self.runtime,
            not_blank=both(self.not_blank, other.not_blank),
            depth=both(self.depth, other.depth),
            moves=both(self.moves, other.moves),
            frozen=both(self.frozen, other.frozen),
            pictures=self.pictures | {f"{word}_{name}": picture for name, picture in other.pictures.items()},
        )


class Check(TypedDict):
    check: str
    passed: bool | None
    measured: str


class SelfTestReport(TypedDict):
    backend: str
    passed: bool
    runtime: Runtime
    checks: list[Check]


def run_self_test(name: str, episode: Path | None, simulators: Simulators) -> Findings:
    """Starts the back end and measures what it gives. Refuses one that is not ready."""
    backend = backend_named(name)
    simulators.require_ready(backend)
    return backend.self_test(simulators, episode)


def judge(name: str, found: Findings) -> SelfTestReport:
    findings = {
        "the frame is not blank": found.not_blank,
        "depth matches known geometry": found.depth,
        "a moved body moves": found.moves,
        "physics time stands still": found.frozen,
    }
    checks = [Check(check=title, passed=passed, measured=measured) for title, (passed, measured) in findings.items()]
    has_failed = any(check["passed"] is False for check in checks)
    return SelfTestReport(backend=name, passed=not has_failed, runtime=found.runtime, checks=checks)


def known_states() -> States:
    """Returns three states of a known scene: a box at the centre, and then twice to the right of it."""
    snapshots = [{"state": {"qpos": np.array([shift, 0.0])}} for shift in SHIFTS_M]
    return States(
        where="The self-test",
        backend=default_backend(),
        scene=MjcfScene(_SCENE, "The self-test"),
        ids=list(range(len(snapshots))),
        snapshots=lambda ids: (snapshots[at] for at in ids),
        fps=30,
    )


def on_known_geometry(
    backend: Backend, simulators: Simulators, profile: Profile, states: States | None = None
) -> Findings:
    """For a back end whose worker renders colour and depth of `known_states`, or of `states` that look the same."""
    camera = STANDARD_CAMERAS[0]
    states = (states or known_states()).for_backend(backend, profile, simulators)
    worker, opened = states.open(simulators, profile)
    with worker.stream(RenderService.render, list(states.snapshots(states.ids)), [RGB, DEPTH]) as stream:
        frames = list(stream)
        physics_steps = stream.result()["physics_steps"]
    colour = frames[0][RGB][camera]
    depths = [frame[DEPTH][camera] for frame in frames]
    red, green, _ = _at(colour, 0, 0).tolist()
    is_red = bool(colour.std() > LEAST_DEVIATION and red > green + 30)
    lid = _near([_at(depth, -0.6, 0.6) for depth in depths], [1, 1, 1])
    is_frozen = bool(lid.passed) and physics_steps == 0
    return Findings(
        runtime=opened["runtime"],
        not_blank=Finding(is_red, f"the red box is {red} red and {green} green"),
        depth=_near([_at(depths[0], 0, 0), _at(depths[0], 0.7, -0.7)], [1.25, 2]),
        moves=_near([_at(depths[1], 0.5, 0), _at(depths[1], -0.1, 0)], [1.25, 2]),
        frozen=Finding(is_frozen, f"{physics_steps} steps; the lid is at {lid.measured}"),
        pictures={f"{kind}_{at}": frame[kind][camera] for at, frame in enumerate(frames) for kind in (RGB, DEPTH)},
    )


def own_recording(backend: Backend, episode: Path | None) -> Location:
    """Returns the first episode at that path, for a back end that opens nothing else. Refuses if none is named."""
    if episode is None:
        raise SimAssetsError(f"The back end `{backend.name}` opens only its own recordings. Name one with --episode.")
    return find_episodes(episode)[0]


def moved_by(change: float, least: float) -> Finding:
    return Finding(change > least, f"the largest change is {change:.3g}")


def _at(picture: np.ndarray, x: float, y: float) -> np.ndarray:
    """`x` and `y` run from -1 to 1, to the right and up."""
    return picture[round((1 - y) / 2 * len(picture)), round((1 + x) / 2 * len(picture))]


def _near(measured_m: list[np.ndarray], known_m: list[float]) -> Finding:
    measured = ", ".join(f"{float(depth):.3f}" for depth in measured_m)
    known = ", ".join(map(str, known_m))
    return Finding(bool(np.allclose(measured_m, known_m, atol=0.01)), f"{measured} m, for {known}")
