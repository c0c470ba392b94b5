"""The Dagster instance inside a home."""

from importlib.resources import files

import dagster as dg

from sim_assets.store.home import Home
from sim_assets.store.publish import write_file


def open_instance(home: Home) -> dg.DagsterInstance:
    """Creates it if need be. Its `dagster.yaml` is the user's from then on."""
    with home.lock("instance"):  # two processes must not both create its tables
        settings = home.dagster / "dagster.yaml"
        if not settings.exists():
            write_file(settings, files(__package__).joinpath("dagster.yaml").read_bytes())
        return dg.DagsterInstance.from_config(str(home.dagster))
