"""The interface for collecting with your own script or policy. docs/controllers.md has a whole example.

A controller runs in the simulator's worker process, so this module needs only NumPy and Python 3.10.
"""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

__all__ = ["Chunk", "Controller", "Hold"]


@dataclass(frozen=True)
class Chunk:
    """Proposed actions, a row each. All are logged; the first `steps`, by default all, are carried out."""

    actions: Any
    name: str | None = None
    steps: int | None = None


@dataclass(frozen=True)
class Hold:
    """Lets the scene settle under the last command. The rows are recorded as not issued."""

    steps: int
    name: str = "settle"


class Controller:
    """Subclass this, and write at least `plan` and `success`. Each attempt gets a new instance."""

    prompt: str = ""
    policy: str = "scripted joint trajectory"
    """Give a policy under evaluation its own name here, which keeps its episodes out of the datasets."""
    action_hz: int = 20
    max_steps: int = 4500
    action_space: str | None = None
    state_mode: str | None = None
    """What a command and `state` mean, such as `joint`. They decide the dimension names."""
    joints: Sequence[str] | None = None
    """The robot's hinge and slide joints. By default, those that an actuator drives."""
    tool_site: str | None = None
    params: Mapping[str, Any] = {}
    """Thresholds and the like, as JSON values. They go into `env_cfg.json`, which a replay lays over them."""

    # These are set before `reset`.
    model: Any
    data: Any
    family: str
    task: int
    draw: int
    seed: int
    random: np.random.Generator
    """Seeded by the four values above."""
    done: set[str]
    """The subtasks that have been true so far."""
    pictures: Mapping[str, np.ndarray]
    """Camera to the RGB picture of the present state."""

    def reset(self) -> None:
        """Sets up the scene by changing `data` and `model`."""

    def plan(self) -> Generator[Chunk | Hold, None, str | None]:
        """Yields what to do next, and is resumed once that has run. To give up, return the reason.

        A change to `data` or `model` in between takes no time, and is recorded as a boundary.
        """
        raise NotImplementedError("the controller has no `plan`")

    def transform(self, raw: np.ndarray) -> np.ndarray:
        """A proposed action as a command."""
        return raw

    def bounds(self) -> tuple[Any, Any] | None:
        """The lowest and highest command. What lies outside is clipped before it is applied."""
        return None

    def controls(self, command: np.ndarray, before: np.ndarray, share: float) -> np.ndarray:
        """`data.ctrl` for one physics step. `before` is its value at the interval's start; `share` rises to 1."""
        return command

    def state(self, positions: np.ndarray) -> np.ndarray:
        """What a policy is given as its state, from the positions of `joints`."""
        return positions

    def subtasks(self) -> Mapping[str, bool]:
        """Checked after every command."""
        return {}

    def success(self) -> bool | None:
        """Checked at the end. None means that the outcome is unknown."""
        return None

    def hazards(self) -> Mapping[str, bool | None]:
        """The safety monitor, read at every physics step. True ends the attempt; None is a failed reading."""
        return {}
