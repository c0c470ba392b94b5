"""The families under which a home already has its recordings."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import stamp
from sim_assets.episodes.formats import read_episode
from sim_assets.episodes.model import Location, ReadOptions
from sim_assets.home.layout import EXPORTS, Home
from sim_assets.home.manifest import DamagedManifest, read_manifest

_ASSET = "source_episodes"


@dataclass
class _Recorded:
    path: str = ""
    episode_id: str | None = None


class NamesInHome:
    """The `NamesInUse` of a home: those of its manifests or, where one is lost, of the exports."""

    def __init__(self, home: Home, unavailable: Sequence[Path]) -> None:
        self._home = home
        self._unavailable = unavailable
        self._ids: dict[Path, frozenset[str | None]] = {}

    @cached_property
    def _families(self) -> set[str]:
        folders = (self._home.root / "manifests" / _ASSET, self._home.root / EXPORTS)
        return {family.name for folder in folders for family in folder.glob("*/")}

    def families(self) -> Set[str]:
        return self._families

    def recordings(self, family: str) -> list[Path]:
        paths = set()
        for task in self._home.stored_tasks(family):
            manifest = self._home.manifest_path(_ASSET, task)
            stored = _ids_by_path(manifest, stamp([manifest]))
            if stored is None:
                paths |= _origins_of_exports(self._home.root.joinpath(EXPORTS, *task))
                continue
            ids = {self._home.root / path: ids for path, ids in stored.items()}
            self._ids |= ids
            paths |= ids.keys()
        return sorted(paths)

    def may_lie_elsewhere(self) -> bool:
        return bool(self._unavailable)

    def may_be_moved(self, recording: Path, arrival: Location) -> bool:
        """One that is only out of reach keeps its name from any other recording."""
        if not any(map(recording.is_relative_to, self._unavailable)):
            return True
        try:
            episode_id = read_episode(arrival, ReadOptions(fps=1, cameras=[])).episode_id
        except SimAssetsError:
            return True
        return episode_id in self._ids.get(recording, ())


@lru_cache(maxsize=4096)
def _ids_by_path(manifest_path: Path, state: str) -> dict[str, frozenset[str | None]] | None:
    """None if the manifest is lost. Cached by the file's `state`, because the sensor asks at every tick."""
    try:
        manifest = read_manifest(manifest_path, _Recorded)
    except DamagedManifest:
        return None
    if manifest is None:
        return None
    ids: dict[str, set[str | None]] = {}
    for row in manifest.rows:
        ids.setdefault(row.details.path, set()).add(row.details.episode_id)
    return {path: frozenset(found) for path, found in ids.items()}


def _origins_of_exports(task: Path) -> set[Path]:
    from sim_assets.exports.destinations import origins_in

    return {Path(origin.path) for _, origin in origins_in(task)}
