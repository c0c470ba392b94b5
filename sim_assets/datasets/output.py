"""The folder of a version while it is being filled."""

import os
from pathlib import Path

from sim_assets.common.errors import SourceUnavailable
from sim_assets.common.fingerprint import FileRecord
from sim_assets.common.publish import link_or_copy
from sim_assets.common.sound_files import SoundFiles


class Output:
    """Files are named relative to `root`."""

    def __init__(self, root: Path, sound: SoundFiles) -> None:
        self.root = root
        self.sound = sound
        self.files: dict[str, FileRecord] = {}
        self._folders: set[str] = set()

    def path(self, name: str) -> Path:
        """Where to write a file. Call `note` afterwards."""
        self._make_folder_of(name)
        return self.root / name

    def note(self, name: str) -> None:
        self.files[name] = self.sound.read(f"{self.root}/{name}")

    def link(self, source: str, name: str, record: FileRecord) -> None:
        """`source` has been found to hold `record`."""
        self._make_folder_of(name)
        destination = f"{self.root}/{name}"
        link_or_copy(source, destination)
        if not self.sound.placed(destination, record):
            raise SourceUnavailable(f"{source}: changed while the dataset was being built. Run again.")
        self.files[name] = record

    def _make_folder_of(self, name: str) -> None:
        folder = name.rpartition("/")[0]
        if folder not in self._folders:
            os.makedirs(self.root / folder, exist_ok=True)
            self._folders.add(folder)
