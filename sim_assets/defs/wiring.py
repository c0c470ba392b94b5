"""How one home's definitions are attached to the Dagster deployment around them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import dagster as dg

from sim_assets.defs.naming import Naming
from sim_assets.home.layout import Home

if TYPE_CHECKING:
    from sim_assets.home.context import Context


class HomeResource(dg.ConfigurableResource):
    """The home, opened with its settings as they are when the run starts."""

    path: str | None = None
    """By default `SIM_ASSETS_HOME`, else `./sim-assets-home`."""

    def create_resource(self, context: dg.InitResourceContext) -> Any:
        from sim_assets.home.context import Context

        return Context(Home.locate(self.path))


@dataclass(frozen=True)
class Wiring:
    naming: Naming
    home_key: str
    """The resource key of the home."""
    op_tags: Callable[[bool], Mapping[str, str]] = lambda gpu: {}
    """The tags of an op that needs a GPU, or of one that does not."""
    recover: Callable[[dg.DagsterInstance, Home], None] | None = None
    """Ends dead runs before each tick. A team's own deployment looks after its runs itself."""
    serves_review: bool = False
    """Whether the review pages are on the port of Dagster's UI."""

    @property
    def io_manager_key(self) -> str:
        return self.naming.name("sim_assets_io")

    def open_home(self, resources: Any) -> Context:
        return getattr(resources, self.home_key)
