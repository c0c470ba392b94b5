"""`collected_episodes`: the attempts that the settings ask for."""

from functools import partial

from sim_assets.common.errors import SimulationFailed
from sim_assets.common.fingerprint import digest
from sim_assets.home.manifest import Manifest, Partition, Row
from sim_assets.simulation.collect import collect_attempt
from sim_assets.simulation.draws import Draw
from sim_assets.stages.context import Context
from sim_assets.stages.stage import EpisodeStage, Work, with_outputs

ASSET = "collected_episodes"


def _plan(context: Context, partition: Partition, earlier: Manifest) -> list[Work]:
    plan = []
    for name, draw in context.draws.get(partition, {}).items():
        fingerprint = draw.fingerprint
        row = Row(name, name, "", fingerprint=fingerprint, trigger=digest(fingerprint, draw.collection.max_bytes))
        plan.append(Work(row, partial(_collect, context, partition, draw)))
    return plan


def _collect(context: Context, partition: Partition, draw: Draw, row: Row) -> Row:
    collected = collect_attempt(draw, context.home.outputs(ASSET, partition), context.simulators)
    if collected.retried:
        raise SimulationFailed(collected.reason)
    outcome = "failed" if collected.status != "complete" else "successful" if collected.success else "unsuccessful"
    details = {"steps": collected.steps, "renderer": collected.renderer}
    reason = None if outcome == "successful" else collected.reason
    return with_outputs(row, context, collected.path, outcome, reason=reason, details=details)


# Recordings are sources from the moment they exist, so this stage never deletes one.
STAGE = EpisodeStage(ASSET, "Collecting", _plan, parallel=False, owns_outputs=False)
