"""A dataset's immutable versions. `<root>/<name>` is a link to the current one, in `<root>/.versions/<name>/`.

Beside the versions lies what the builds keep for themselves. This module stays light.
"""

from pathlib import Path

from filelock import BaseFileLock, FileLock

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.paths import local_path, resolve
from sim_assets.common.publish import remove_if_empty, staged_file
from sim_assets.common.sound_files import SoundFiles
from sim_assets.common.versions import VersionStore
from sim_assets.datasets.split import SUFFIX

FOLDER = ".versions"
_LEDGER = "sound_files.bin"


class Versions(VersionStore):
    def __init__(self, link: Path) -> None:
        super().__init__(link.parent / FOLDER / link.name)
        self.link = link

    @classmethod
    def holding(cls, path: Path | str) -> "Versions":
        """The versions of the dataset at `path`, which is its link or any one version."""
        path = local_path(path).absolute()
        real = resolve(path)
        if real.parent.parent.name == FOLDER:
            return cls(real.parents[2] / real.parent.name)
        versions = cls(path.parent.resolve() / path.name)
        if not versions.folder.is_dir():
            raise SimAssetsError(
                f"{path}: has no versions. Name a dataset where sim-assets built it, such as HOME/datasets/FAMILY."
            )
        return versions

    @classmethod
    def all_in(cls, root: Path) -> list["Versions"]:
        """Those of every dataset in the folder `root`, with or without a current version."""
        return [cls(root / folder.name) for folder in sorted((root / FOLDER).glob("[!.]*/"))]

    @property
    def name(self) -> str:
        return self.link.name

    @property
    def validation(self) -> "Versions":
        """Those of the validation dataset that goes with this one."""
        return Versions(self.link.with_name(self.name + SUFFIX))

    @property
    def ledger(self) -> Path:
        """Where a build notes the files of this dataset, its validation dataset and their exports that were sound."""
        return self.folder / _LEDGER

    def sound_files(self) -> SoundFiles:
        """What the builds of all the datasets beside this one have noted, since they may link the same videos."""
        others = (path for path in self.folder.parent.glob(f"*/{_LEDGER}") if path != self.ledger)
        return SoundFiles(self.ledger, others)

    def lock(self) -> BaseFileLock:
        self.folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / "lock")

    def named(self, name: str) -> Path:
        """The version called `v0002`, `v2` or `2`. Refuses a name that none has."""
        version = self.find(name)
        if version is None:
            known = ", ".join(path.name for path in self.all()) or "none"
            raise SimAssetsError(f"{self.link}: has no version {name}. Its versions: {known}.")
        return version

    def require_ours(self) -> None:
        """Refuses anything else in the link's place, which is the user's."""
        if self.link.is_symlink():
            is_ours = self.link.readlink().parent == Path(FOLDER, self.name)
        else:
            remove_if_empty(self.link)
            is_ours = not self.link.exists()
        if not is_ours:
            raise SimAssetsError(
                f"{self.link}: already exists and is not a link that sim-assets made, so it is left alone. "
                "Move it away, or choose another output folder."
            )

    def remove_link(self) -> None:
        """For a dataset with no episodes left. Its versions stay."""
        if self.pointed_at():
            self._retire_current()
            self.link.unlink()

    def pointed_at(self) -> Path | None:
        return self.folder / self.link.readlink().name if self.link.is_symlink() else None

    def make_current(self, version: Path) -> None:
        """Replaces the link in one step."""
        if self.pointed_at() != version:
            self._retire_current()
            with staged_file(self.link) as staging:
                staging.symlink_to(version.relative_to(self.link.parent))
