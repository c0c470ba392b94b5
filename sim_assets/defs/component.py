"""The graph as a Dagster component."""

from pathlib import Path

import dagster as dg
from pydantic import Field

from sim_assets.defs.build import build_definitions


class SimAssetsComponent(dg.Component, dg.Model, dg.Resolvable):
    """The sim_assets graph of one home: what `build_definitions` gives, from a `defs.yaml`.

    ```yaml
    type: sim_assets.definitions.SimAssetsComponent
    attributes:
      home: /srv/robots
      key_prefix: robots
    ```
    """

    home: str | None = Field(
        default=None, description="The home's folder, absolute or from this file's. Default: SIM_ASSETS_HOME."
    )
    key_prefix: str | list[str] | None = Field(
        default=None, description="Goes before each asset key and each other name. Two homes need two."
    )

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        """Called by Dagster as it loads the project."""
        home = None if self.home is None else context.path / Path(self.home).expanduser()
        return build_definitions(home, self.key_prefix)
