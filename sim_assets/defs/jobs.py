"""The jobs."""

from typing import Any

import dagster as dg

from sim_assets.defs.standing import standing_checks
from sim_assets.defs.wiring import Wiring
from sim_assets.home.liveness import alive
from sim_assets.stages.base.jobs import Job
from sim_assets.stages.graph.assets import JOBS

OWN_RUN_TAG = "sim_assets/graph"
"""Marks the runs of our jobs among those of others in the same instance."""
VERIFY_OUTPUTS = "verify_outputs"
_SHOWN_PATHS = 5


def _tags(wiring: Wiring) -> dict[str, str]:
    return {"dagster/max_runtime": str(24 * 3600), OWN_RUN_TAG: wiring.naming.name("sim_assets")}


def build_asset_jobs(wiring: Wiring) -> dict[Job, Any]:
    naming = wiring.naming
    return {
        job: dg.define_asset_job(
            naming.name(job.name),
            dg.AssetSelection.assets(*map(naming.asset_key, members)) - standing_checks(wiring, members),
            description=job.description,
            tags=_tags(wiring),
        )
        for job, members in JOBS.items()
    }


def build_verifying_job(wiring: Wiring) -> dg.JobDefinition:
    @dg.op(
        name=wiring.naming.name("read_back"),
        tags=wiring.op_tags(False),
        required_resource_keys={wiring.home_key},
        out=dg.Out(dg.Nothing, io_manager_key=wiring.io_manager_key),
    )
    def read_back(context: dg.OpExecutionContext) -> None:
        from sim_assets.stages.graph.verifying import verify_outputs

        opened = wiring.open_home(context.resources)
        if not opened.home.exists():
            return
        with alive(opened.home, context.run.run_id, "read_back"):
            found = verify_outputs(opened)
        for damage in found:
            context.log.warning(f"{damage.path} is damaged{', and will be rebuilt' if damage.rebuilt else ''}.")
        lost = [str(damage.path) for damage in found if not damage.rebuilt]
        if lost:
            shown = ", ".join(lost[:_SHOWN_PATHS])
            raise dg.Failure(f"Damaged, and not to be made again: {shown}. Restore these from a backup.")

    @dg.job(
        name=wiring.naming.name(VERIFY_OUTPUTS),
        description="Checks every stored output against its hash. The sensor then rebuilds what is damaged.",
        tags=_tags(wiring),
    )
    def verify() -> None:
        read_back()

    return verify
