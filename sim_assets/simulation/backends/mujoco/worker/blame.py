"""Telling the user's errors, in a controller or in what it returns, from our own."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType

from sim_assets.common.errors import SimAssetsError, SimulationFailed
from sim_assets.simulation.worker.messages import Script


class ControllerFailed(SimulationFailed):
    """The user's controller is at fault. It costs one attempt, which is tried again."""


class Blame:
    """A `with` block around a call of the controller and the checks of its result, and around nothing else.

    It does nothing where the controller is our own.
    """

    def __init__(self, script: Script) -> None:
        controller = script["controller"]
        self._file = controller["file"] if controller else None

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if self._file is None or not isinstance(error, Exception | SystemExit) or isinstance(error, SimAssetsError):
            return
        lines = [frame.lineno for frame in traceback.extract_tb(trace) if frame.filename == self._file]
        where = f"{self._file}, line {lines[-1]}" if lines else self._file
        remedy = "Correct the controller."
        if isinstance(error, ModuleNotFoundError):
            remedy = (
                f"Install it for {sys.executable}, or name an interpreter that has it with --python (`python` under "
                "`simulators`). A module of your own belongs beside the controller."
            )
        raise ControllerFailed(f"{where}: {type(error).__name__}: {error}. {remedy}") from None


@contextmanager
def setting_up() -> Iterator[None]:
    """A controller that fails before its first step would fail every attempt, so the whole request is refused."""
    try:
        yield
    except ControllerFailed as error:
        raise SimAssetsError(str(error)) from None
