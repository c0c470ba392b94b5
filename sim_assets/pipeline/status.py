"""What a home holds, read from its manifests alone."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from sim_assets.pipeline.checks import CHECKS
from sim_assets.pipeline.idle_settings import idle_settings
from sim_assets.settings import load_settings
from sim_assets.store.home import Home
from sim_assets.store.manifest import Manifest, Partition, Row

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


@dataclass(frozen=True)
class Fault:
    asset: str
    check: str
    partition: Partition
    subject: str
    reason: str
    warning: bool


class Status:
    def __init__(self, home: Home, families: set[str] | None = None, captures: bool = True) -> None:
        """Covers those families, by default all, and the combined datasets that they are part of."""
        self.home = home
        if families is None:
            families = {each.family for asset in _EPISODE_ASSETS[:2] for each in home.partitions(asset)}
        self._settings = load_settings(home.settings_path)
        combined = self._settings.datasets.combined
        names = families | {name for name, members in combined.items() if families.intersection(members)}
        self.manifests: dict[str, dict[Partition, Manifest]] = {
            asset: {each: home.manifest(asset, each) for each in home.partitions(asset) if each.family in names}
            for asset in (*_EPISODE_ASSETS, "lerobot_datasets")
        } | {
            asset: {each: home.manifest(asset, each) for each in home.partitions(asset) if captures}
            for asset in _CAPTURE_ASSETS
        }

    def captures(self) -> list[dict[str, Any]]:
        return [
            {"name": row.name, "path": str(self.home.root / row.details["path"])}
            | {"qa": self._brief(self._rows("capture_qa_reports", run).get(row.key))}
            for run, manifest in self.manifests["captures"].items()
            for row in manifest.rows
        ]

    def episodes(self) -> list[dict[str, Any]]:
        """The export and the dataset can each still find a fault in an episode that was accepted."""
        episodes = []
        in_datasets = {each.family: built.by_key() for each, built in self.manifests["lerobot_datasets"].items()}
        for partition, manifest in self.manifests["source_episodes"].items():
            exports, renders, reports, replays = (self._rows(asset, partition) for asset in _EPISODE_ASSETS[2:6])
            for source in manifest.rows:
                state, reason = source.outcome, source.reason
                export, member = (
                    exports.get(source.key),
                    in_datasets.get(partition.family, {}).get(f"{partition}/{source.key}"),
                )
                if state == "accepted" and export and export.outcome not in ("exported", "skipped"):
                    state, reason = export.outcome, export.reason
                elif state == "accepted" and member and member.reason:
                    state, reason = "invalid" if member.outcome == "invalid" else state, member.reason
                episodes.append(
                    {
                        "family": partition.family,
                        "task": partition.task,
                        "name": source.name,
                        "state": state,
                        "reason": reason,
                        "source": str(self.home.root / source.details["path"]),
                        "warnings": source.warnings + (export.warnings if export else []),
                        "dataset": member.details["dataset"] if member and not member.reason else None,
                        "episode_index": member.details.get("episode_index") if member else None,
                        "render": self._brief(renders.get(source.key)),
                        "replay": self._brief(replays.get(source.key)),
                        "qa": self._brief(reports.get(source.key)),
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
            for manifest in self.manifests["lerobot_datasets"].values()
            for dataset in manifest.summary.get("datasets", [])
        ]

    def faults(self) -> list[Fault]:
        return [
            Fault(check.asset, check.name, partition, subject, reason, check.warning)
            for check in CHECKS
            for partition, manifest in self.manifests[check.asset].items()
            for subject, reason in check.faults(manifest)
        ]

    def warnings(self) -> list[str]:
        return idle_settings(self.home, self._settings)

    def outcomes(self, asset: str) -> Counter[str]:
        return Counter(row.outcome for manifest in self.manifests[asset].values() for row in manifest.rows)

    def gif_folders(self, asset: str) -> dict[str, list[str]]:
        """The GIFs of each episode that has some, by the episode's folder."""
        folders = defaultdict(list)
        for manifest in self.manifests[asset].values():
            for row in manifest.rows:
                for name in row.details.get("gifs", {}):
                    folders[str(self.home.root / str(row.folder))].append(name)
        return folders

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
        return self.manifests[asset].get(partition, Manifest()).by_key()

    def _brief(self, row: Row | None) -> dict[str, Any] | None:
        if row is None:
            return None
        return {"outcome": row.outcome, "reason": row.reason, "path": row.folder and str(self.home.root / row.folder)}
