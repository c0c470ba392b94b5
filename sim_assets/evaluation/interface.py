"""What a policy is given of an observation, and how its actions become a controller's."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from sim_assets.simulation.worker.messages import NewCamera, Observed


@dataclass(frozen=True)
class View:
    name: str
    """As the policy knows it."""
    feature: str
    """Its key in the dataset."""
    camera: str
    """The scene's."""
    size: tuple[int, int]


@dataclass(frozen=True)
class Interface:
    """The defaults give everything as it is recorded."""

    views: tuple[View, ...]
    new_cameras: tuple[NewCamera, ...] = ()
    """Those that the dataset's recipe placed in the scene."""
    state_fields: tuple[str, ...] = ("policy_state",)
    state_order: tuple[int, ...] | None = None
    action_order: tuple[int, ...] | None = None
    """For each of the policy's dimensions, its position as recorded."""
    transforms: bool = True
    """Whether the actions still have to go through the controller's `transform`."""
    rate_factor: int = 1
    robot_type: str | None = None

    @classmethod
    def as_recorded(cls, cameras: Sequence[str], size: tuple[int, int]) -> "Interface":
        return cls(tuple(View(camera, camera, camera, size) for camera in cameras))

    def state(self, observed: Observed) -> np.ndarray:
        values = np.concatenate([observed["robot"][field].ravel() for field in self.state_fields])
        return values if self.state_order is None else values[list(self.state_order)]

    def images(self, observed: Observed) -> dict[str, np.ndarray]:
        """Resized as the exports' encoder does."""
        return {
            view.name: cv2.resize(observed["images"][view.camera], view.size[::-1], interpolation=cv2.INTER_AREA)
            for view in self.views
        }

    def commands(self, actions: np.ndarray) -> np.ndarray:
        return actions if self.action_order is None else actions[:, np.argsort(self.action_order)]
