"""Publishing to a folder or a bucket.

    TARGET/NAME/sim_assets.json             written first: the folder is ours
    TARGET/NAME/LABEL/                      a version
    TARGET/NAME/manifests/LABEL.json        its files, as they were stored
    TARGET/NAME/current.json                written last

A label follows from the version's bytes, so publishers that write to one key write the same thing.
"""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import FileRecord
from sim_assets.common.names import counted
from sim_assets.common.parallel import ordered_map
from sim_assets.common.progress import Progress
from sim_assets.common.textfiles import json_bytes
from sim_assets.publishing.outgoing import INFO, Outgoing
from sim_assets.publishing.results import Arrival
from sim_assets.publishing.store import Store, Stored

FORMAT_VERSION = 1
MARKER = "sim_assets.json"
POINTER = "current.json"
_MANIFESTS = "manifests"
_THREADS = 16
_EARLIER_VERSIONS = 3
"""How many of the latest published versions are searched for unchanged files."""


class _Noted(NamedTuple):
    """A file in a manifest."""

    record: FileRecord
    mark: str


def mirror(store: Store, versions: list[Outgoing], progress: Progress) -> list[Arrival]:
    """Publishes a dataset's version, and after it in `versions` any of its validation dataset, as one."""
    unclaimed = [version.record.name for version in versions if not _is_claimed(store, version.record.name)]
    for name in unclaimed:
        store.write(f"{name}/{MARKER}", _document())
    arrivals = [_Mirror(store, version, progress).run() for version in versions]
    _point_at(store, *versions)
    return arrivals


def _is_claimed(store: Store, name: str) -> bool:
    """Refuses a folder that is someone else's. It looks before it reads, since another publisher may be claiming it."""
    if not store.has_any(name):
        return False
    marker = _read_json(store, f"{name}/{MARKER}")
    if "format_version" not in marker:
        raise SimAssetsError(
            f"{store.address(name)}: is there already, and sim-assets did not publish it, so it is left alone. "
            "Choose another target."
        )
    if marker["format_version"] != FORMAT_VERSION:
        raise SimAssetsError(f"{store.address(name)}: was published by a later sim-assets. Upgrade sim-assets.")
    return True


def _point_at(store: Store, training: Outgoing, validation: Outgoing | None = None) -> None:
    """One file names both, so that no reader pairs a version with the validation dataset of another."""
    key = f"{training.record.name}/{POINTER}"
    data = _document(**_described(training), validation=_described(validation) if validation else None)
    if store.read(key) != data:
        store.write(key, data)


def _described(version: Outgoing) -> dict[str, Any]:
    record = version.record
    facts = {name: getattr(record, name) for name in ("name", "version", "created", "format", "episodes", "frames")}
    return {"path": f"{record.name}/{version.label}", **facts}


def _document(**keys: Any) -> bytes:
    return json_bytes({"format_version": FORMAT_VERSION, **keys}, indent=2)


def _read_json(store: Store, key: str) -> dict[str, Any]:
    """Empty if it is missing or damaged."""
    try:
        document = json.loads(store.read(key) or b"{}")
    except ValueError:
        return {}
    return document if isinstance(document, dict) else {}


class _Mirror:
    """Brings one version's files to the target."""

    def __init__(self, store: Store, version: Outgoing, progress: Progress) -> None:
        self._store = store
        self._version = version
        self._progress = progress
        self._name = version.record.name
        self._files = version.files

    def run(self) -> Arrival:
        final = f"{self._name}/{self._version.label}"
        noted = self._manifest(self._version.label)
        with self._store.filling(final) as folder:
            stored = self._store.listing(folder)
            missing = self._missing(folder, stored, noted)
            spares = self._spares({self._files[name] for name in missing})
            if missing:
                self._send(folder, missing, spares)
                stored = self._store.listing(folder)
            self._require_whole(folder, stored)
        self._note(stored, noted)
        uploaded = [self._files[name].size for name in missing if self._files[name] not in spares]
        return Arrival(
            path=self._store.address(final),
            uploaded=len(uploaded),
            uploaded_bytes=sum(uploaded),
            reused=len(missing) - len(uploaded),
            warnings=self._strays(final, stored),
        )

    def _missing(self, folder: str, stored: dict[str, Stored], noted: dict[str, _Noted]) -> list[str]:
        """The files that are absent or wrong. Only those that no manifest vouches for are looked into."""

        def is_there(name: str) -> bool:
            record = self._files[name]
            if name not in stored or stored[name].size != record.size:
                return False
            return noted.get(name) == (record, stored[name].mark) or self._store.holds(f"{folder}/{name}", record)

        missing = []
        answers = ordered_map(is_there, self._files, _THREADS)
        for done, (name, answer) in enumerate(zip(self._files, answers, strict=True)):
            self._progress(f"Comparing {self._name} with the target", done, len(self._files))
            if not answer:
                missing.append(name)
        return missing

    def _spares(self, wanted: set[FileRecord]) -> dict[FileRecord, str]:
        """The keys of those that earlier versions have under any name, untouched since they were published."""
        spares: dict[FileRecord, str] = {}
        for label in self._earlier_labels() if wanted else ():
            candidates = {name: file for name, file in self._manifest(label).items() if file.record in wanted}
            stored = self._store.listing(f"{self._name}/{label}") if candidates else {}
            for name, (record, mark) in candidates.items():
                if name in stored and (stored[name].size, stored[name].mark) == (record.size, mark):
                    spares[record] = f"{self._name}/{label}/{name}"
            wanted = wanted - spares.keys()
        return spares

    def _earlier_labels(self) -> list[str]:
        manifests = self._store.listing(f"{self._name}/{_MANIFESTS}")
        newest_first = sorted(manifests, key=lambda name: (manifests[name].written, name), reverse=True)
        labels = [name.removesuffix(".json") for name in newest_first if name.endswith(".json")]
        return [label for label in labels if label != self._version.label][:_EARLIER_VERSIONS]

    def _send(self, folder: str, names: list[str], spares: dict[FileRecord, str]) -> None:
        def send(name: str) -> None:
            record = self._files[name]
            if record in spares:
                self._store.duplicate(spares[record], f"{folder}/{name}")
            else:
                self._store.upload(self._version.root / name, f"{folder}/{name}", record)

        def sending() -> Iterator[None]:
            yield from ordered_map(send, [name for name in names if name != INFO], _THREADS)
            if INFO in names:  # S3 has no rename, so this file is what makes the folder a dataset
                send(INFO)
                yield

        label = f"Publishing {self._name}"
        self._progress(label, 0, len(names))
        for done, _ in enumerate(sending(), 1):
            self._progress(label, done, len(names))

    def _require_whole(self, folder: str, stored: dict[str, Stored]) -> None:
        for name, record in self._files.items():
            if name not in stored or stored[name].size != record.size:
                raise SimAssetsError(
                    f"{self._store.address(f'{folder}/{name}')}: went missing or changed while it was being "
                    "published, so the version is not made current. Publish again."
                )

    def _strays(self, folder: str, stored: dict[str, Stored]) -> list[str]:
        strays = sorted(stored.keys() - self._files.keys())
        if not strays:
            return []
        return [
            f"{self._store.address(folder)}: has {counted(len(strays), 'file')} that sim-assets did not publish, "
            f"such as {strays[0]}. LeRobot loads whatever is under data/."
        ]

    def _manifest_key(self, label: str) -> str:
        return f"{self._name}/{_MANIFESTS}/{label}.json"

    def _manifest(self, label: str) -> dict[str, _Noted]:
        """A missing or damaged one vouches for no file, which only costs time."""
        try:
            files = _read_json(self._store, self._manifest_key(label))["files"]
            return {name: _Noted(FileRecord(size, sha256), mark) for name, (size, sha256, mark) in files.items()}
        except (KeyError, ValueError, TypeError, AttributeError):
            return {}

    def _note(self, stored: dict[str, Stored], before: dict[str, _Noted]) -> None:
        noted = {name: _Noted(record, stored[name].mark) for name, record in self._files.items()}
        if noted != before:
            files = {name: [*record, mark] for name, (record, mark) in noted.items()}
            document = {"format_version": FORMAT_VERSION, "files": files}
            self._store.write(self._manifest_key(self._version.label), json_bytes(document))
