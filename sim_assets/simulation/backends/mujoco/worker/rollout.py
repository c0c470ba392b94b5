"""An attempt whose commands come from outside, a chunk at a time, in place of the controller's plan."""

import math
from collections.abc import Generator

import numpy as np

from sim_assets.controller import Chunk, Controller
from sim_assets.simulation.backends.mujoco.worker.attempt import Attempt
from sim_assets.simulation.backends.mujoco.worker.driver import Driver
from sim_assets.simulation.backends.mujoco.worker.lenses import Lenses
from sim_assets.simulation.backends.mujoco.worker.pick_and_place import PickAndPlace
from sim_assets.simulation.backends.mujoco.worker.world import Diverged, World
from sim_assets.simulation.worker.messages import AttemptItem, AttemptResult, Observed, RolloutRules

_BUILT_IN_STEPS = 300
"""About three times what the script takes."""


class Rollout(Attempt):
    def __init__(self, driver: Driver, cameras: Lenses, rules: RolloutRules, shown: World | None) -> None:
        """`shown` has a look or new cameras, and `cameras` are of it. The controller and the physics never meet it."""
        self._shown = shown
        controller = driver.controller
        factor = rules["rate_factor"]
        with driver.blame:
            if type(controller).success is Controller.success:
                raise NotImplementedError("the controller has no `success`, so no rollout could succeed")
            own_limit = _BUILT_IN_STEPS if isinstance(controller, PickAndPlace) else controller.max_steps
            controller.max_steps = rules["max_steps"] or math.ceil(own_limit / factor)
            controller.policy = rules["policy"]
            if factor > 1:
                rate = controller.action_hz / factor
                controller.action_hz = int(rate) if rate.is_integer() else rate  # type: ignore[assignment]
        self._transforms = rules["transforms"] and type(controller).transform is not Controller.transform
        if not self._transforms:
            controller.transform = lambda raw: raw  # type: ignore[method-assign]
        super().__init__(driver, cameras)

    def action_width(self) -> int | None:
        """None where the controller's own code takes the rows, and may take any."""
        if self._transforms:
            return None
        if self._has_direct_controls:
            return len(self._world.data.ctrl)
        with self._blame:
            bounds = self._controller.bounds()
            width = max(map(np.size, bounds)) if bounds else 1
        return width if width > 1 else None  # one limit may stand for all values

    def first_observation(self) -> Observed:
        return self._observe()

    def advance(self, actions: np.ndarray) -> Generator[AttemptItem, None, AttemptResult | None]:
        """Returns the result at a success, a hazard or the step limit, and None if it needs further actions."""
        if self._driver.unsafe:
            return self._result(None)
        try:
            for item in self._carry_out(Chunk(actions)):
                yield item
                if item["type"] == "observation" and self._has_ended():
                    return self._result("timeout")
        except Diverged as error:
            return AttemptResult(status="failed", error=str(error), termination_reason="diverged")
        return self._result("timeout") if self._steps >= self._controller.max_steps else None

    def _observe(self, is_boundary: bool = False) -> Observed:
        if self._shown:
            self._shown.restore(self._snapshot(is_boundary=True))
        return super()._observe(is_boundary)

    def _has_ended(self) -> bool:
        with self._blame:
            return bool(self._driver.unsafe or self._controller.success())
