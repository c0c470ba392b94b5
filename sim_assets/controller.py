"""The interface for collecting with your own script or policy. docs/reference/controllers.md has a whole example.

A controller runs in the simulator's worker process, so this module needs only NumPy and Python 3.10.
"""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

__all__ = ["Chunk", "Controller", "Hold"]


@dataclass(frozen=True)
class Chunk:
    """Proposed actions, which `Controller.plan` yields to act.

    Attributes:
        actions: An array or nested list with a row per action. All rows are logged.
        name: What this part of the plan is called in the episode's events.
        steps: How many of the first rows are carried out. By default, all.
    """

    actions: Any
    name: str | None = None
    steps: int | None = None


@dataclass(frozen=True)
class Hold:
    """Lets the scene settle under the last command. The rows are recorded as not issued.

    Attributes:
        steps: For how many command intervals.
        name: What this part of the plan is called in the episode's events.
    """

    steps: int
    name: str = "settle"


class Controller:
    """Drives the robot through an attempt. Subclass it, and write at least `plan` and `success`.

    Each attempt gets a new instance, made with no arguments. `reset` is called first. Then each row that `plan` yields
    goes through `transform`, is clipped to `bounds`, and is applied by `controls` for one command interval.

    Attributes to set in the subclass:
        prompt: The instruction that is recorded with each episode.
        policy: Give a policy under evaluation its own name here, which keeps its episodes out of the datasets.
        action_hz: Commands per second.
        max_steps: The most commands that an attempt may have.
        action_space: What a command means, such as `joint`. It decides the dimension names.
        state_mode: The same for `state`.
        joints: The robot's hinge and slide joints. By default, those that an actuator drives.
        tool_site: The site whose pose is recorded as the end effector's.
        params: Thresholds and the like, as JSON values. They go into `env_cfg.json`, which a replay lays over them.

    Attributes that are set before `reset`:
        model: The scene's `mujoco.MjModel`.
        data: Its `mujoco.MjData`.
        family: The collection's family.
        task: The task's number.
        draw: The attempt's number within the task.
        seed: The collection's seed.
        random: A generator seeded by those four values. Draw from it alone, so that an attempt can be repeated.
        done: The subtasks that have been true so far.
        pictures: Each camera's RGB picture of the present state.
    """

    prompt: str = ""
    policy: str = "scripted joint trajectory"
    action_hz: int = 20
    max_steps: int = 4500
    action_space: str | None = None
    state_mode: str | None = None
    joints: Sequence[str] | None = None
    tool_site: str | None = None
    params: Mapping[str, Any] = {}

    model: Any
    data: Any
    family: str
    task: int
    draw: int
    seed: int
    random: np.random.Generator
    done: set[str]
    pictures: Mapping[str, np.ndarray]

    def reset(self) -> None:
        """Sets up the scene by changing `data` and `model`."""

    def plan(self) -> Generator[Chunk | Hold, None, str | None]:
        """Says what to do next, and is resumed once that has run.

        A change to `data` or `model` in between takes no time, and is recorded as a boundary.

        Yields:
            A `Chunk` to act, or a `Hold` to wait.

        Returns:
            None when the plan is done; to give up, the reason.

        Raises:
            NotImplementedError: The subclass has not written it.
        """
        raise NotImplementedError("the controller has no `plan`")

    def transform(self, raw: np.ndarray) -> np.ndarray:
        """Turns a proposed action into a command.

        Args:
            raw: One row of a `Chunk`.

        Returns:
            The command. By default, `raw` itself.
        """
        return raw

    def bounds(self) -> tuple[Any, Any] | None:
        """Limits the commands. What lies outside is clipped before it is applied.

        Returns:
            The lowest and the highest command, or None for no limits.
        """
        return None

    def controls(self, command: np.ndarray, before: np.ndarray, share: float) -> np.ndarray:
        """Applies a command. It is called at every physics step of the command's interval.

        Args:
            command: The command, after clipping.
            before: `data.ctrl` at the start of the interval.
            share: How much of the interval has passed after this step. It rises to 1.

        Returns:
            `data.ctrl` for this step. By default, `command` itself.
        """
        return command

    def state(self, positions: np.ndarray) -> np.ndarray:
        """Makes the state that a policy is given.

        Args:
            positions: The positions of `joints`.

        Returns:
            The vector to record as `policy_state`. By default, `positions` itself.
        """
        return positions

    def subtasks(self) -> Mapping[str, bool]:
        """Is asked after every command.

        Returns:
            Whether each subtask holds now, by name.
        """
        return {}

    def success(self) -> bool | None:
        """Is asked at the end of the attempt.

        Returns:
            Whether the task was done, or None if that is unknown.
        """
        return None

    def hazards(self) -> Mapping[str, bool | None]:
        """The safety monitor, which is read at every physics step.

        Returns:
            A reading for each hazard, by name. True ends the attempt, and None is a failed reading.
        """
        return {}
