"""A Dagster data platform for robot-simulation data. The supported Python interface is `sim_assets.api`."""

__version__ = "0.1.0"
