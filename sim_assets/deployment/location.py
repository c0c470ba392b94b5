"""The code location of a home that has a Dagster instance to itself."""

from typing import Any

import dagster as dg

from sim_assets.defs.build import assemble
from sim_assets.defs.naming import Naming
from sim_assets.defs.wiring import HomeResource, Wiring
from sim_assets.deployment.executor import HOME_KEY, home_executor, queue_tags
from sim_assets.deployment.recovery import end_orphans

NAMING = Naming()
WIRING = Wiring(NAMING, HOME_KEY, op_tags=queue_tags, recover=end_orphans, serves_review=True)


def standalone_definitions(home_resource: Any = None) -> dg.Definitions:
    """The reusable definitions, with our executor, the cluster's queues and recovery from crashes."""
    return assemble(WIRING, home_resource or HomeResource(), home_executor)
