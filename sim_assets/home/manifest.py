"""A manifest on disk."""

import json
from dataclasses import fields
from functools import lru_cache
from pathlib import Path
from typing import Any

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.publish import write_file
from sim_assets.common.stored import require_version
from sim_assets.common.textfiles import json_bytes
from sim_assets.home.migration import implied_cause
from sim_assets.home.rows import Cause, Details, Manifest, Outcome, Row

FORMAT_VERSION = 1

_OUTCOMES = {outcome.value: outcome for outcome in Outcome}


class DamagedManifest(SimAssetsError):
    """The asset that owns the manifest writes it again. Any other has to refuse, since it lists what is wanted."""


def read_manifest(path: Path, details: type[Details]) -> Manifest[Details] | None:
    """None if there is no such file. Raises `DamagedManifest` if it cannot be parsed."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return _read(path, details, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))  # type: ignore[arg-type]


@lru_cache(maxsize=16)
def _read(path: Path, details: type[Details], state: tuple[int, ...]) -> Manifest[Details]:
    """Cached by the file's `state`, because each asset of a partition reads several manifests."""
    names = {field.name for field in fields(details)}  # type: ignore[arg-type]
    blank = details()
    try:
        document = json.loads(path.read_bytes())
        require_version(document["format_version"], FORMAT_VERSION, path)
        rows = [_parse_row(stored, names, blank) for stored in document["rows"]]
        return Manifest(rows, document.get("pending", []), document["summary"])
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise DamagedManifest(
            f"{path}: is damaged, so nothing that depends on it is changed. `sim-assets run` writes it again."
        ) from None


def _parse_row(stored: dict[str, Any], names: set[str], blank: Details) -> Row[Details]:
    extras = stored["details"]
    own = extras if names.issuperset(extras) else {name: value for name, value in extras.items() if name in names}
    return Row(
        key=stored["key"],
        name=stored["name"],
        details=type(blank)(**own) if own else blank,
        outcome=_OUTCOMES[stored["outcome"]],
        reason=stored["reason"],
        cause=Cause(extras["cause"]) if "cause" in extras else implied_cause(extras, stored["reason"]),
        fingerprint=stored["fingerprint"],
        trigger=stored["trigger"],
        retry=not stored["trigger"],
        folder=stored["folder"],
        files=stored["files"],
        checksum=stored["checksum"],
        kept=extras.get("kept", False),
        warnings=stored["warnings"],
    )


def write_manifest(path: Path, manifest: Manifest[Any]) -> None:
    """Leaves a file with the same content alone, since the sensor takes a new file for a change."""
    document = {
        "format_version": FORMAT_VERSION,
        "data_version": manifest.data_version,
        "summary": manifest.summary,
        "rows": [_stored_row(row) for row in manifest.rows],
    }
    if manifest.pending:
        document["pending"] = manifest.pending
    data = json_bytes(document)
    if not path.is_file() or path.read_bytes() != data:
        write_file(path, data)


def _stored_row(row: Row[Any]) -> dict[str, Any]:
    extras = {} if row.details == type(row.details)() else dict(vars(row.details))
    if row.cause:
        extras["cause"] = row.cause
    if row.kept:
        extras["kept"] = True
    return {
        "key": row.key,
        "name": row.name,
        "outcome": row.outcome,
        "reason": row.reason,
        "fingerprint": row.fingerprint,
        "trigger": "" if row.retry else row.trigger,
        "folder": row.folder,
        "files": row.files,
        "checksum": row.checksum,
        "warnings": row.warnings,
        "details": extras,
    }
