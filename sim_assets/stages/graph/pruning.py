"""`prune`: deleting old versions of datasets, and the shaped exports of recipes that are gone."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from filelock import BaseFileLock, Timeout

from sim_assets.common.disk import freed_by_deleting
from sim_assets.common.publish import withdraw
from sim_assets.common.versions import Reprieve, unless_in_use
from sim_assets.datasets import lineage
from sim_assets.datasets.split import SUFFIX
from sim_assets.datasets.versions import Versions
from sim_assets.home.evaluated import evaluated_versions
from sim_assets.home.layout import DATASETS, SHAPED, Home
from sim_assets.home.partition import Partition
from sim_assets.home.settings import Settings, load_settings
from sim_assets.publishing.outgoing import validation_of
from sim_assets.stages import lerobot_datasets, published_datasets
from sim_assets.stages.lerobot_datasets.records import Summary
from sim_assets.stages.lerobot_datasets.shaped_exports import ShapedExports


@dataclass(frozen=True)
class Retention:
    keep: int | None
    """Versions of each dataset. By default, its `keep_versions`, else one."""
    age: timedelta
    dry_run: bool


@dataclass(frozen=True)
class Deleted:
    kind: str
    """As `status --disk` names it."""
    path: Path
    bytes: int


@dataclass(frozen=True)
class Kept:
    path: Path
    reason: Reprieve


@dataclass
class Pruning:
    deleted: list[Deleted] = field(default_factory=list)
    kept: list[Kept] = field(default_factory=list)
    """All that stays, except for the current versions."""


def prune_datasets(home: Home, retention: Retention) -> Pruning:
    """A dataset that is being built or published is passed over. All the others wait until this is done."""
    settings = load_settings(home.settings_path)
    stores = Versions.all_in(home.root / DATASETS)
    names = {store.name.removesuffix(SUFFIX) for store in stores}
    names |= {folder.name for folder in (home.root / SHAPED).glob("[!.]*/")}
    pruning = Pruning()
    unwanted: dict[Path, str] = {}
    with ExitStack() as locks:
        idle = []
        for name in sorted(names):
            training = Versions(home.root / DATASETS / name)
            is_idle = _take_locks(locks, home, training)
            if is_idle:
                idle.append(training)
            for path, kind, reprieve in _judge(home, settings, training, retention):
                if reprieve is None and is_idle:
                    unwanted[path] = kind
                elif reprieve != Reprieve.CURRENT:
                    pruning.kept.append(Kept(path, reprieve or Reprieve.IN_USE))
        sizes = freed_by_deleting(unwanted)
        with _keeping_trust(idle if unwanted and not retention.dry_run else []):
            for (path, kind), size in zip(unwanted.items(), sizes, strict=True):
                if retention.dry_run or _delete(home, path):
                    pruning.deleted.append(Deleted(kind, path, size))
                else:
                    pruning.kept.append(Kept(path, Reprieve.IN_USE))
    return pruning


def _take_locks(locks: ExitStack, home: Home, training: Versions) -> bool:
    """False if someone holds one of them."""
    wanted: list[BaseFileLock] = [
        home.lock(stage.name, training.name) for stage in (lerobot_datasets.STAGE, published_datasets.STAGE)
    ]
    wanted += [store.lock() for store in (training, training.validation) if store.folder.is_dir()]
    try:
        for lock in wanted:
            locks.enter_context(lock.acquire(timeout=0))
    except Timeout:
        return False
    return True


def _judge(
    home: Home, settings: Settings, training: Versions, retention: Retention
) -> Iterator[tuple[Path, str, Reprieve | None]]:
    """Each folder of one dataset that might go, with its kind and any reason why it stays."""
    recipe = settings.recipes.get(training.name)
    keep = retention.keep or (recipe.datasets(settings.datasets) if recipe else settings.datasets).keep_versions or 1
    evaluated = evaluated_versions(home)
    of_training = training.reprieves(keep, evaluated, retention.age)
    of_validation = training.validation.reprieves(keep, evaluated, retention.age)
    reprieves = of_training | of_validation

    # After a kill, the manifest may be a version behind. The status and the next publish go by it.
    for dataset in Summary.of(lerobot_datasets.STAGE.salvaged(home, Partition(training.name))).datasets:
        if (path := home.root / dataset.path) in reprieves:
            reprieves[path] = Reprieve.CURRENT
    for version in of_training if of_validation else ():
        if reprieves[version] and (partner := validation_of(version)):
            partner = training.validation.folder / partner.name
            reprieves[partner] = reprieves[partner] or Reprieve.PAIRED
    for version, reprieve in reprieves.items():
        yield version, "old_versions", reprieve

    shaped = home.root / SHAPED / training.name
    if recipe is None and shaped.is_dir():
        yield shaped, "shaped_exports", None


def _delete(home: Home, path: Path) -> bool:
    """False if someone has just begun to use it."""
    with unless_in_use(path) as is_free:
        if is_free:
            if path.parent == home.root / SHAPED:
                home.manifest_path(ShapedExports.name, Partition(path.name)).unlink(missing_ok=True)
            withdraw(path)
    return is_free


@contextmanager
def _keeping_trust(datasets: list[Versions]) -> Iterator[None]:
    """Deleting a link moves its file's change time, for which the next run would hash every video that stays."""
    noted = []
    for training in datasets:
        sound = training.sound_files()
        paths = []
        for current in filter(None, (training.current(), training.validation.current())):
            with suppress(lineage.NoLineage):
                files = lineage.read_files(current)
                sound.knows(current, files)
                paths += [f"{current}/{name}" for name in files]
        noted.append((training.ledger, sound, paths))
    yield
    for ledger, sound, paths in noted:
        sound.unlinked(paths)
        sound.save(ledger, complete=False)
