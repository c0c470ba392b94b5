"""Which versions of a dataset are damaged, and which of them a new build will mend."""

from pathlib import Path

from sim_assets.datasets.mending import mend_versions
from sim_assets.datasets.versions import FOLDER, Versions
from sim_assets.stages.base.step import Damage


def damage_by_version(versions: Versions) -> dict[Path, Damage]:
    """The worst damage of each. What the current one shares with an older one is mended when it is built again."""
    with versions.lock():
        damaged = mend_versions(versions)
        current = versions.current()
    remade = {file.record for file in damaged if file.version == current and file.record}
    found: dict[Path, Damage] = {}
    for file in damaged:
        rebuilt = file.mended or file.version == current or file.record in remade
        if file.version not in found or (found[file.version].rebuilt and not rebuilt):
            found[file.version] = Damage(file.version / file.name, rebuilt)
    return found


def reassessed(datasets: Path, found: list[Damage]) -> list[Damage]:
    """A version is whole again only where its successor came out the same, so those are read once more."""
    store = datasets / FOLDER
    versions = {
        damage: store.joinpath(*damage.path.relative_to(store).parts[:2])
        for damage in found
        if damage.path.is_relative_to(store)
    }
    remaining: dict[Path | None, Damage] = {}
    for name in {version.parent.name for version in versions.values()}:
        remaining.update(damage_by_version(Versions(datasets / name)).items())
    return [remaining.get(versions.get(damage), damage) for damage in found]
