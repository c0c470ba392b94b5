"""The simulators of a command that runs outside the graph. Internal."""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from sim_assets.home.layout import Home
from sim_assets.home.settings import load_settings
from sim_assets.simulation.simulators import Simulators


def open_simulators(
    options: Mapping[str, Any] | None = None, backend: str | None = None, home: Path | None = None
) -> closing[Simulators]:
    """Returns the home's `simulators`, if there is a home, with `options` in effect for `backend` or else for all."""
    located = Home.locate(home)
    stated = Simulators(load_settings(located.settings_path).simulators, located.root)
    return closing(stated.overridden(options or {}, backend))
