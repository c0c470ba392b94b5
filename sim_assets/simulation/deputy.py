"""A second process of the platform, which does for a thread of a pool what would keep Python too busy.

Recording an attempt takes a third as long as simulating it, so one interpreter keeps up with only three workers.
A deputy starts its own workers. It is served like a simulator, and so ends with its parent as they do.
"""

import os
import pickle
import traceback
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

import numpy as np

from sim_assets.simulation.simulators import Simulators

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def delegate(
    function: Callable[Concatenate[Simulators, Parameters], Result],
    simulators: Simulators,
    *arguments: Parameters.args,
    **keywords: Parameters.kwargs,
) -> Result:
    """Returns `function(simulators, …)`, or raises what that raises.

    On a thread of a pool it runs in the thread's deputy, so the function, its arguments and its result must pickle.
    """
    if not simulators.is_pooled:
        return function(simulators, *arguments, **keywords)
    order = _packed((function, simulators.stated, arguments, keywords))
    result, error = pickle.loads(simulators.deputy(__name__).call(Deputy.carry_out, order).data)
    if error is not None:
        raise error
    return result


class Deputy:
    _simulators: Simulators | None = None

    def carry_out(self, order: np.ndarray) -> np.ndarray:
        function, stated, arguments, keywords = pickle.loads(order.data)
        self._simulators = self._simulators or Simulators(stated)
        try:
            return _packed((function(self._simulators, *arguments, **keywords), None))
        except Exception as error:
            error.add_note(f"In a deputy process:\n{traceback.format_exc()}")
            return _packed((None, error))

    def close(self) -> None:
        if self._simulators:
            self._simulators.close()


def start() -> Deputy:
    os.environ.pop("DAGSTER_PIPES_CONTEXT", None)  # the session is this process's, and its workers print to it
    return Deputy()


def _packed(value: object) -> np.ndarray:
    return np.frombuffer(pickle.dumps(value), np.uint8)
