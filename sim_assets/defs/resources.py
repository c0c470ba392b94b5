"""The one resource: the home, opened with its settings as they are when the run starts."""

from typing import TYPE_CHECKING

import dagster as dg

from sim_assets.home.layout import Home

if TYPE_CHECKING:
    from sim_assets.stages.context import Context


class HomeResource(dg.ConfigurableResource):
    path: str | None = None
    """By default `SIM_ASSETS_HOME`, else `./sim-assets-home`."""

    def create_resource(self, context: dg.InitResourceContext) -> "Context":
        from sim_assets.stages.context import Context

        return Context(Home.locate(self.path))
