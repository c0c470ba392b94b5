"""`golden_sets`: the current version of each set that has been promoted. The graph never promotes one."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import digest, stamp
from sim_assets.home.layout import Home
from sim_assets.home.manifest import WHOLE, Manifest, Partition, Row
from sim_assets.qa.goldens import RECORD, Golden, Goldens, Promotion, default_name
from sim_assets.stages.context import Context
from sim_assets.stages.stage import EpisodeStage, Work

ASSET = "golden_sets"


def goldens_of(home: Home) -> Goldens:
    return Goldens(home.outputs(ASSET), partial(home.lock, "goldens"))


def promote_in(home: Home, promotion: Promotion, name: str | None) -> Golden:
    """Promotes into an existing home. One of its own renders is named after its place there."""
    goldens = goldens_of(home)
    root = promotion.capture.root
    renders = home.outputs("state_renders")
    if not name:
        name = root.relative_to(renders).as_posix() if renders in root.parents else default_name(root)
    # Where a version was deleted before its number had been noted, the graph may still know of it.
    row = home.manifest(ASSET, WHOLE).by_key().get(name)
    if row is not None and "version" in row.details:
        goldens.reserve(name, row.details["version"])
    return goldens.promote(promotion, name)


def golden_fingerprint(context: Context, name: str) -> str | None:
    """Of the current version's number and content. None if there is no such set."""
    return _digest_of(context, name, lambda golden: golden.fingerprint)


def _digest_of(context: Context, name: str, mark: Callable[[Golden], str]) -> str | None:
    path = goldens_of(context.home).current_version(name)
    if path is None:
        return None
    try:
        return digest(name, path.name, mark(Golden.at(path)))
    except SimAssetsError:
        return digest(name, path.name, stamp([path / RECORD]))


def _plan(context: Context, partition: Partition, earlier: Manifest) -> list[Work]:
    goldens = goldens_of(context.home)
    plan = []
    for name in goldens.names():
        fingerprint = str(golden_fingerprint(context, name))
        row = Row(name, name, "", fingerprint=fingerprint, trigger=str(_digest_of(context, name, Golden.stamp)))
        plan.append(Work(row, partial(_describe, context, goldens)))
    return plan


def _describe(context: Context, goldens: Goldens, row: Row) -> Row:
    goldens.reserve(row.name)
    golden = goldens.current(row.name)
    assert isinstance(golden, Golden)
    golden.require_intact()
    record = golden.record
    details = record.model_dump(include={"version", "origin", "frames", "gpu"})
    details["renderer"] = {"device": record.renderer}
    sizes = {name: file.size for name, file in record.files.items()}
    return replace(row, outcome="current", folder=context.home.stored(golden.path), files=sizes, details=details)


STAGE = EpisodeStage(ASSET, "Checking golden sets", _plan, owns_outputs=False, retried=("invalid",))
