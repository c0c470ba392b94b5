"""The self-test's scene as a stage with physics, since a recording reaches Isaac Sim's renderer through PhysX."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from sim_assets.episodes.formats.source.manifest import STANDARD_CAMERAS
from sim_assets.simulation.backends.base import Backend
from sim_assets.simulation.options import Stage
from sim_assets.simulation.scenes.stage import OwnStage
from sim_assets.simulation.self_test import SHIFTS_M
from sim_assets.simulation.states import States
from sim_assets.simulation.worker.messages import Snapshot

_DESCRIPTION = Stage(
    usd="self_test.usda",
    cameras={STANDARD_CAMERAS[0]: "/World/Camera"},
    articulations={"slider": "/World/Slider"},
    objects={"lid": "/World/Lid", "floor": "/World/Floor"},
)


def states_with_physics(backend: Backend) -> States:
    """The stage has the lid and the floor elsewhere, so each is in its place only if it was restored."""

    def snapshots(ids: Sequence[int]) -> Iterator[Snapshot]:
        for at in ids:
            fields = {
                "articulation/slider/joint_position": [SHIFTS_M[at]],
                "rigid_object/lid/root_pose": [-0.6, 0.6, 1, 1, 0, 0, 0],
                "rigid_object/floor/root_pose": [0, 0, 0, 1, 0, 0, 0],
            }
            yield {"fields": {name: np.array(values, np.float32) for name, values in fields.items()}}

    return States(
        where="The self-test",
        backend=backend,
        scene=OwnStage.of(_DESCRIPTION, "The self-test", Path(__file__).parent),
        ids=list(range(len(SHIFTS_M))),
        snapshots=snapshots,
        fps=30,
    )
