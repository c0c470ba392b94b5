"""Serves one policy, and tells its errors from our own."""

import importlib.util
import random
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from sim_assets.common.errors import SimAssetsError, SimulationFailed

_CHECKPOINT_REMEDY = (
    "If it is still being saved or copied, wait. Otherwise restore it, or name the interpreter that trained it with "
    "--policy-python."
)


class Loaded(TypedDict):
    files: list[str]
    """Those that a class says it depends on."""
    trained_on: str | None
    """The dataset that a class names."""
    means: dict[str, np.ndarray]
    """By feature, of the dataset that a checkpoint normalises by."""


class PolicyService:
    _path: str
    _make: Callable[[], Any]
    _policy: Any

    def load_class(self, path: str, name: str | None) -> Loaded:
        self._path = path
        with self._blaming_policy(SimAssetsError):
            self._make = _class_in(Path(path), name)
            self._policy = self._make()
            files = getattr(self._policy, "files", ())
            named = [files] if isinstance(files, str | Path) else files
            dataset = getattr(self._policy, "trained_on", None)
            folder = Path(path).parent
            return Loaded(
                files=[str(folder / file) for file in named],
                trained_on=str(folder / Path(dataset).expanduser()) if dataset else None,
                means={},
            )

    def load_checkpoint(self, path: str) -> Loaded:
        self._path = path
        with self._blaming_policy(SimAssetsError, _CHECKPOINT_REMEDY):
            from sim_assets.evaluation.worker.checkpoint import CheckpointPolicy

            self._policy = CheckpointPolicy(path)
        return Loaded(files=[], trained_on=None, means=self._policy.means())

    def begin(self, seed: int) -> None:
        """Leaves nothing of the rollouts before, so that it does not matter which process ran those."""
        with self._blaming_policy(SimulationFailed):
            random.seed(seed)
            np.random.seed(seed % 2**32)
            if "torch" in sys.modules:
                sys.modules["torch"].manual_seed(seed)
            if hasattr(self._policy, "reset"):
                self._policy.reset()
            else:
                self._policy = None  # two may not fit the card
                self._policy = self._make()

    def act(self, observation: dict[str, Any]) -> np.ndarray:
        with self._blaming_policy(SimulationFailed):
            given = self._policy.act(observation)
            if given is None or isinstance(given, Mapping):
                raise TypeError(f"`act` must return an array of actions, not {type(given).__name__}")
            actions = np.atleast_2d(np.array(given, np.float32))
            if actions.ndim != 2 or not actions.size:
                raise ValueError(f"`act` must return a row or several, but their shape is {actions.shape}")
            if not np.isfinite(actions).all():
                raise ValueError("its actions hold NaN or infinity")
        return actions

    @contextmanager
    def _blaming_policy(self, kind: type[SimAssetsError], remedy: str = "Correct the policy.") -> Iterator[None]:
        try:
            yield
        except SimAssetsError:
            raise
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == self._path]
            where = f"{self._path}, line {lines[-1]}" if lines else self._path
            if isinstance(error, ModuleNotFoundError):
                remedy = f"Install it for {sys.executable}, or name an interpreter that has it with --policy-python."
            raise kind(f"{where}: {type(error).__name__}: {error}. {remedy}") from None


def _class_in(path: Path, name: str | None) -> type:
    spec = importlib.util.spec_from_file_location("evaluated_policy", path)
    assert spec and spec.loader
    sys.path.insert(0, str(path.parent))
    sys.dont_write_bytecode = True
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    found = {key: value for key, value in vars(module).items() if isinstance(value, type) and hasattr(value, "act")}
    own = [key for key, value in found.items() if value.__module__ == spec.name]
    chosen = name or (own[0] if len(own) == 1 else "")
    if chosen not in found:
        raise SimAssetsError(
            f"{path}: its classes with a method `act` are: {', '.join(own) or 'none'}. Name one, as FILE.py:CLASS."
        )
    return found[chosen]
