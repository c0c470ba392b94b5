"""The Dagster code location. It loads with no home, and without the codecs or the simulator."""

from sim_assets.defs.build import build_definitions

defs = build_definitions()
