"""The partitions that the UI counts as failed although their run succeeded."""

from typing import Any

import dagster as dg

from sim_assets.defs.metadata import FAILED_CHECKS
from sim_assets.deployment import dagster_internals


class FailingPartitions:
    """Those whose latest materialization failed a check that is more than a warning. Each event is loaded once."""

    def __init__(self) -> None:
        self._by_asset: dict[dg.AssetKey, dict[int, bool]] = {}

    def __call__(self, instance: dg.DagsterInstance, asset: dg.AssetKey) -> list[str]:
        latest = dagster_internals.latest_materialization_ids(instance, asset)
        before = self._by_asset.get(asset, {})
        is_failing = {event: before[event] for event in latest.values() if event in before}
        new = [event for event in latest.values() if event not in before]
        for record in dagster_internals.materializations(instance, asset, new):
            is_failing[record.storage_id] = _has_error(record.asset_materialization)
        self._by_asset[asset] = is_failing
        return [key for key, event in latest.items() if is_failing.get(event)]


def _has_error(materialization: Any) -> bool:
    failed = materialization.metadata.get(FAILED_CHECKS)
    return bool(failed) and any(check["severity"] == dg.AssetCheckSeverity.ERROR.value for check in failed.value)
