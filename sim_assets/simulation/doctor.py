"""Which back ends work on this machine, and a self-test that proves one on its card."""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from sim_assets.common.errors import SimAssetsError
from sim_assets.episodes.formats.source.manifest import STANDARD_CAMERAS
from sim_assets.home.layout import Home
from sim_assets.qa.loading import load_picture
from sim_assets.simulation.backends import BACKENDS, BUILT_IN, REPLAY, Backend, NoSimulator, Simulators, backend_named
from sim_assets.simulation.channel import Message
from sim_assets.simulation.motion import read_motion
from sim_assets.simulation.profiles import BUILT_IN as PROFILES
from sim_assets.simulation.protocol import DEPTH, RGB
from sim_assets.simulation.recorded import States, one_episode, states_of
from sim_assets.simulation.rendering import render_states
from sim_assets.simulation.replay_report import Choices
from sim_assets.simulation.rtx.cards import cards
from sim_assets.simulation.scenes import Scene
from sim_assets.simulation.upstream_tools import robolab_replay
from sim_assets.simulation.usd.converting import rendered_by

UNVERIFIED = "not yet run on RTX hardware"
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
_SHIFTS_M = (0, 0.625, 0.625)


def _known_states() -> States:
    snapshots = [{"state": {"qpos": np.array([shift, 0.0])}} for shift in _SHIFTS_M]
    return States(
        "The self-test",
        BUILT_IN,
        Scene(_SCENE, "The self-test"),
        [0, 1, 2],
        lambda ids: (snapshots[at] for at in ids),
        30,
    )


def doctor(home: Path | str | None = None) -> dict[str, Any]:
    """Starts only the built-in simulator. Of the others it looks at the interpreter, licence and card."""
    rows, renderer = [], None
    with closing(Simulators.standalone(None, home=Home.locate(home))) as simulators:
        for backend in BACKENDS.values():
            row: Message = {
                "name": backend.name,
                "status": "ready",
                "version": None,
                "remedy": None,
                "can": backend.can,
            }
            try:
                row["version"] = simulators.version(backend).rpartition("+")[0]
                simulators.require_ready(backend)
                if backend == BUILT_IN:
                    renderer = _known_states().open(simulators, PROFILES["preview"])[1]["runtime"]["renderer"]
            except SimAssetsError as error:
                row |= {
                    "status": "not configured" if isinstance(error, NoSimulator) else "broken",
                    "remedy": str(error),
                }
            rows.append(row | {"note": None if backend == BUILT_IN else UNVERIFIED})
    gpus = [vars(card) | {"ray_reconstruction": card.is_rtx} for card in cards()]
    return {
        "passed": all(row["status"] != "broken" for row in rows),
        "opengl": renderer,
        "gpus": gpus,
        "backends": rows,
    }


def self_test(
    name: str,
    episode: Path | str | None = None,
    home: Path | str | None = None,
    simulator: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """A check's `passed` is None where the back end gives nothing to check it with."""
    backend = backend_named(name)
    with closing(Simulators.standalone(simulator, name, Home.locate(home))) as simulators:
        simulators.require_ready(backend)
        if backend == BUILT_IN or backend.opens_usd:
            runtime, checks = _on_known_geometry(backend, simulators)
        elif episode is None:
            raise SimAssetsError(f"The back end `{name}` opens only its own recordings. Name one with --episode.")
        else:
            runtime, checks = _on_episode(backend, simulators, Path(episode))
    rows = [
        {"check": check, "passed": passed if passed is None else bool(passed), "measured": measured}
        for check, passed, measured in checks
    ]
    return {
        "backend": name,
        "passed": all(row["passed"] is not False for row in rows),
        "runtime": runtime,
        "checks": rows,
    }


def _on_known_geometry(backend: Backend, simulators: Simulators) -> tuple[Message, list[tuple[str, Any, str]]]:
    profile, camera = backend.profile(), STANDARD_CAMERAS[0]
    states = rendered_by(backend, _known_states(), simulators, profile)
    worker, opened = states.open(simulators, profile)
    with worker.stream("render", snapshots=list(states.snapshots(states.ids)), kinds=[RGB, DEPTH]) as items:
        *frames, end = items
    first, moved, again = (frame[DEPTH][camera] for frame in frames)

    def at(picture: np.ndarray, x: float, y: float) -> Any:
        """`x` and `y` run from -1 to 1, to the right and up."""
        return picture[round((1 - y) / 2 * len(picture)), round((1 + x) / 2 * len(picture))]

    def near(measured: list[Any], known: list[float]) -> tuple[bool, str]:
        return np.allclose(
            measured, known, atol=0.01
        ), f"{', '.join(f'{each:.3f}' for each in measured)} m, for {', '.join(map(str, known))}"

    red, green, _ = at(frames[0][RGB][camera], 0, 0).tolist()
    still, heights = near([at(each, -0.6, 0.6) for each in (first, moved, again)], [1, 1, 1])
    return opened["runtime"], [
        (
            "the frame is not blank",
            frames[0][RGB][camera].std() > 5 and red > green + 30,
            f"the red box is {red} red and {green} green",
        ),
        ("depth matches known geometry", *near([at(first, 0, 0), at(first, 0.7, -0.7)], [1.25, 2])),
        ("a moved body moves", *near([at(moved, 0.5, 0), at(moved, -0.1, 0)], [1.25, 2])),
        (
            "physics time stands still",
            still and end["physics_steps"] == 0,
            f"{end['physics_steps']} steps; the lid is at {heights}",
        ),
    ]


def _on_episode(backend: Backend, simulators: Simulators, episode: Path) -> tuple[Message, list[tuple[str, Any, str]]]:
    location, unknown = one_episode(episode, first=True), "the back end gives nothing to measure it by"
    with TemporaryDirectory() as scratch:
        output = Path(scratch, "output")
        blank: tuple[Any, str] = (None, unknown)
        if REPLAY in backend.can:
            report = robolab_replay(location, output, Choices(), simulators)
            fields = read_motion(output / report["recording"], 0).fields
            change, least = (
                max(float(np.ptp(rows, axis=0).max()) for name, rows in fields.items() if "velocity" not in name),
                0.01,
            )
        else:
            states = states_of(location, simulators)
            ids = [states.ids[0], states.ids[len(states.ids) // 2]]
            report = render_states(states, output, ids, states.choose_profile(None), [RGB], simulators)
            first, later = (
                load_picture(path).astype(int) for path in sorted(output.glob(f"{report['cameras'][0]}/rgb/*.png"))
            )
            blank, change, least = (
                (first.std() > 5, f"its deviation is {first.std():.0f} levels"),
                np.abs(first - later).max(),
                40,
            )
    return report["runtime"], [
        ("the frame is not blank", *blank),
        ("depth matches known geometry", None, unknown),
        ("a moved body moves", change > least, f"the largest change is {change:.3g}"),
        ("physics time stands still", None, unknown),
    ]
