"""Publishing a version with its validation dataset. The command and the asset come here."""

import os
from contextlib import ExitStack
from dataclasses import asdict, replace
from importlib.util import find_spec
from pathlib import Path

from sim_assets.common.errors import BrokenEnvironment, SimAssetsError
from sim_assets.common.extras import install_command
from sim_assets.common.progress import Progress, silent
from sim_assets.common.versions import using
from sim_assets.publishing.folder import FolderStore
from sim_assets.publishing.mirroring import mirror
from sim_assets.publishing.outgoing import INFO, Outgoing, open_version
from sim_assets.publishing.results import Arrival, Copy, Publication
from sim_assets.publishing.targets import Bucket, Folder, Target


def publish_version(
    training: Path, validation: Path | None, target: Target, progress: Progress = silent
) -> Publication:
    """Copies those versions to `target`, and makes them current there. A folder's path has to be resolved already.

    Raises:
        DamagedVersion, NoLineage: A version is not what was built.
        SimAssetsError, OSError: The target is refused or fails. What was current there stays so.
    """
    progress("Checking the dataset's files", 0, 1)
    roots = [root for root in (training, validation) if root is not None]
    with ExitStack() as held:
        for root in filter(Path.is_dir, roots):  # `open_version` explains one that is missing
            held.enter_context(using(root))
        versions = [open_version(root) for root in roots]
        arrivals = _send(versions, target, progress)
    first, *others = map(_copy, versions, arrivals)
    return Publication(**asdict(first), target=str(target), validation=others[0] if others else None)


def _send(versions: list[Outgoing], target: Target, progress: Progress) -> list[Arrival]:
    if isinstance(target, Folder):
        _require_free(target.path)
        return mirror(FolderStore(target.path), versions, progress)
    if isinstance(target, Bucket):
        _require_extra(target, "botocore", "s3")
        from sim_assets.publishing.s3 import S3Store

        return mirror(S3Store(target), versions, progress)
    _require_extra(target, "huggingface_hub", "hub")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # it is read on import, by hf_xet too
    from sim_assets.publishing.hub import push

    return push(target, versions, progress)


def _require_free(folder: Path) -> None:
    for place in (folder, *folder.parents):
        if place.is_file():
            raise SimAssetsError(f"{place}: is a file. Name a folder to publish to.")
        if (place / INFO).is_file():
            raise SimAssetsError(f"{folder}: would add files to the dataset {place}. Choose a folder outside it.")


def _require_extra(target: Target, module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise BrokenEnvironment(
            f"{target}: publishing there needs the `{extra}` extra. Install it: {install_command(extra)}"
        )


def _copy(version: Outgoing, arrival: Arrival) -> Copy:
    record = version.record
    return Copy(
        **asdict(replace(arrival, warnings=version.warnings + arrival.warnings)),
        name=record.name,
        version=record.version,
        episodes=record.episodes,
        frames=record.frames,
        files=len(version.files),
    )
