"""The task in `push.xml`: how it starts, when it is done, and a script that does it.

sim-assets collect collection --scene examples/push.xml --controller examples/push.py --resolution 48
"""

import numpy as np

from sim_assets.controller import Chunk, Controller

STEPS = 24
_PADDLE_TO_BOX_M = 0.04
_LONGEST_STEP_M = 0.03
_TOLERANCE_M = 0.02
_AT_REST_M_PER_S = 0.02


class Push(Controller):
    prompt = "Push the box onto the green line."
    action_hz = 10
    max_steps = 40

    def reset(self):
        self.data.joint("line").qpos = self.random.uniform(0.12, 0.38)

    def plan(self):
        for _ in range(STEPS):
            yield Chunk([scripted_action(self.data)])

    def success(self):
        return is_on_the_line(self.data)


def scripted_action(data):
    """Where the paddle should go next. The script reads the line's place; a policy has to see it."""
    paddle = data.joint("slide").qpos
    remaining = data.joint("line").qpos - _PADDLE_TO_BOX_M - paddle
    return paddle + np.minimum(remaining / 2, _LONGEST_STEP_M)


def is_on_the_line(data):
    """The box must have stopped, so that pushing it across the line does not count."""
    distance = abs(data.body("box").xpos[0] - data.body("line").xpos[0])
    return bool(distance < _TOLERANCE_M and abs(data.joint("box").qvel[0]) < _AT_REST_M_PER_S)
