"""`golden_sets`: the current version of each set that has been promoted. The graph never promotes one."""

from dataclasses import replace
from functools import partial

from sim_assets.common.fingerprint import digest, stamp
from sim_assets.home.goldens import RECORD, Golden, Goldens
from sim_assets.home.manifest import Manifest, Partition, Row
from sim_assets.stages.context import Context
from sim_assets.stages.stage import EpisodeStage, Work

ASSET = "golden_sets"


def golden_fingerprint(context: Context, name: str) -> str | None:
    """Versions are immutable, so the name of the current one says all."""
    path = Goldens(context.home).current_version(name)
    return digest(name, path.name) if path else None


def _plan(context: Context, partition: Partition, earlier: Manifest) -> list[Work]:
    goldens, plan = Goldens(context.home), []
    for name in goldens.names():
        path, fingerprint = goldens.current_version(name), str(golden_fingerprint(context, name))
        row = Row(
            name, name, "", fingerprint=fingerprint, trigger=digest(fingerprint, stamp([path / RECORD] if path else []))
        )
        plan.append(Work(row, partial(_describe, context, goldens)))
    return plan


def _describe(context: Context, goldens: Goldens, row: Row) -> Row:
    golden = goldens.current(row.name)
    assert isinstance(golden, Golden)
    golden.require_intact()
    details = {key: golden.record[key] for key in ("version", "origin", "frames", "gpu")}
    sizes = {name: size for name, (size, _) in golden.record["files"].items()}
    details["renderer"] = {"device": golden.record["renderer"]}
    return replace(row, outcome="current", folder=context.home.stored(golden.path), files=sizes, details=details)


STAGE = EpisodeStage(ASSET, "Checking golden sets", _plan, owns_outputs=False, retried=("invalid",))
