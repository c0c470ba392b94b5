"""What Isaac Sim 5 and 6 do by different calls. Each has a module, which follows the examples of its own release."""

from importlib import import_module
from typing import Any, Protocol


class Release(Protocol):
    RENDER_SETTINGS: dict[str, Any]
    """Its real-time renderer, and the settings that only that one reads."""

    def add_label(self, prim: Any, label: str) -> None:
        """Gives the prim that `class`."""

    def set_up_physics(self, step_s: float) -> None:
        """Puts physics on the CPU, with that step. It may be called again once physics has started."""

    def start_physics(self) -> None: ...

    def step_physics(self, steps: int) -> None: ...

    def stop_physics(self) -> None: ...


def release_of(version: str) -> Release:
    module: Any = import_module(f"{__package__}.{'release_5' if version.startswith('5.') else 'release_6'}")
    return module
