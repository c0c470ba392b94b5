"""What a home holds, read from its manifests alone."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

from sim_assets.home.layout import Home
from sim_assets.home.manifest import Manifest, Partition, Row
from sim_assets.home.settings import load_settings
from sim_assets.stages.checks import CHECKS
from sim_assets.stages.idle_settings import idle_settings

_EPISODE_ASSETS = (
    "collected_episodes",
    "source_episodes",
    "accepted_exports",
    "state_renders",
    "qa_reports",
    "action_replays",
    "debug_views",
    "diff_gifs",
)
_CAPTURE_ASSETS = ("golden_sets", "captures", "capture_qa_reports", "capture_diff_gifs")
_BRIEFS = {"render": "state_renders", "replay": "action_replays", "qa": "qa_reports"}


def renderer_of(row: Row) -> str | None:
    return (row.details.get("renderer") or {}).get("device")


class Standing(NamedTuple):
    """How far an episode got."""

    partition: Partition
    source: Row
    member: Row | None
    """Its row in its family's dataset."""
    state: str
    reason: str | None
    warnings: list[str]


@dataclass(frozen=True)
class Fault:
    asset: str
    check: str
    partition: Partition
    subject: str
    reason: str
    warning: bool


@dataclass
class Tally:
    """What is reported of one asset, over all its partitions."""

    outcomes: Counter[str] = field(default_factory=Counter)
    faults: list[Fault] = field(default_factory=list)
    renderers: set[str] = field(default_factory=set)
    own_reasons: Counter[str | None] = field(default_factory=Counter)
    """Why episodes were skipped here, and not further upstream."""
    evidence: list[Row] = field(default_factory=list)
    """The rows with a failed report, or with GIFs."""


class Status:
    """Manifests are read one at a time and not kept, so that a large home takes no more memory than a small one."""

    def __init__(self, home: Home, families: set[str] | None = None, captures: bool = True) -> None:
        """Covers those families, by default all, and the combined datasets that they are part of."""
        self.home = home
        if families is None:
            families = {each.family for asset in _EPISODE_ASSETS[:2] for each in home.partitions(asset)}
        self._settings = load_settings(home.settings_path)
        combined = self._settings.datasets.combined
        names = families | {name for name, members in combined.items() if families.intersection(members)}
        self._partitions = {
            asset: [each for each in home.partitions(asset) if each.family in names]
            for asset in (*_EPISODE_ASSETS, "lerobot_datasets")
        } | {asset: home.partitions(asset) if captures else [] for asset in _CAPTURE_ASSETS}
        self._tallies: dict[str, Tally] = {}

    def manifests(self, asset: str) -> Iterator[tuple[Partition, Manifest]]:
        return ((each, self.home.manifest(asset, each)) for each in self._partitions[asset])

    def tally(self, asset: str) -> Tally:
        if asset not in self._tallies:
            tally = self._tallies[asset] = Tally()
            for partition, manifest in self.manifests(asset):
                tally.outcomes.update(manifest.counts())
                tally.faults += [
                    Fault(asset, check.name, partition, subject, reason, check.warning)
                    for check in CHECKS
                    if check.asset == asset
                    for subject, reason in check.faults(manifest)
                ]
                rows = manifest.rows
                tally.renderers |= set(filter(None, map(renderer_of, rows)))
                tally.own_reasons.update(row.reason for row in rows if row.details.get("own_reason"))
                tally.evidence += [
                    row for row in rows if row.outcome in ("failed", "flagged") or row.details.get("gifs")
                ]
        return self._tallies[asset]

    def captures(self) -> list[dict[str, Any]]:
        return [
            {"name": row.name, "path": str(self.home.root / row.details["path"])}
            | {"qa": self._brief(self._rows("capture_qa_reports", run).get(row.key))}
            for run, manifest in self.manifests("captures")
            for row in manifest.rows
        ]

    def standings(self) -> Iterator[Standing]:
        """The export and the dataset can each still find a fault in an episode that was accepted."""
        for family, own in groupby(self.manifests("source_episodes"), lambda item: item[0].family):
            members = self._rows("lerobot_datasets", Partition(family))
            for partition, manifest in own:
                exports = self._rows("accepted_exports", partition)
                for source in manifest.rows:
                    state, reason = source.outcome, source.reason
                    export, member = exports.get(source.key), members.get(f"{partition}/{source.key}")
                    if state == "accepted" and export and export.outcome not in ("exported", "skipped"):
                        state, reason = export.outcome, export.reason
                    elif state == "accepted" and member and member.reason:
                        state, reason = "invalid" if member.outcome == "invalid" else state, member.reason
                    warnings = source.warnings + (export.warnings if export else [])
                    yield Standing(partition, source, member, state, reason, warnings)

    def episodes(self) -> list[dict[str, Any]]:
        episodes = []
        for partition, standings in groupby(self.standings(), lambda each: each.partition):
            later = {key: self._rows(asset, partition) for key, asset in _BRIEFS.items()}
            for _, source, member, state, reason, warnings in standings:
                episodes.append(
                    {
                        "family": partition.family,
                        "task": partition.task,
                        "name": source.name,
                        "state": state,
                        "reason": reason,
                        "source": str(self.home.root / source.details["path"]),
                        "warnings": warnings,
                        "dataset": member.details["dataset"] if member and not member.reason else None,
                        "episode_index": member.details.get("episode_index") if member else None,
                        **{key: self._brief(rows.get(source.key)) for key, rows in later.items()},
                    }
                )
        return episodes

    def datasets(self) -> list[dict[str, Any]]:
        return [
            {
                "family": dataset["name"],
                "path": str(self.home.root / dataset["path"]),
                **{key: dataset[key] for key in ("format", "episodes", "frames", "warnings")},
            }
            for _, manifest in self.manifests("lerobot_datasets")
            for dataset in manifest.summary.get("datasets", [])
        ]

    def faults(self) -> list[Fault]:
        return [fault for check in CHECKS for fault in self.tally(check.asset).faults if fault.check == check.name]

    def warnings(self) -> list[str]:
        return idle_settings(self.home, self._settings)

    def document(self) -> dict[str, Any]:
        """The output of `status --json`."""
        checks = [
            {
                "asset": fault.asset,
                "check": fault.check,
                "partition": str(fault.partition),
                "subject": fault.subject,
                "reason": fault.reason,
                "severity": "warning" if fault.warning else "error",
            }
            for fault in self.faults()
        ]
        return {
            "home": str(self.home.root),
            "episodes": self.episodes(),
            "datasets": self.datasets(),
            "captures": self.captures(),
            "failed_checks": checks,
            "warnings": self.warnings(),
        }

    def _rows(self, asset: str, partition: Partition) -> dict[str, Row]:
        return self.home.manifest(asset, partition).by_key()

    def _brief(self, row: Row | None) -> dict[str, Any] | None:
        if row is None:
            return None
        return {"outcome": row.outcome, "reason": row.reason, "path": row.folder and str(self.home.root / row.folder)}
