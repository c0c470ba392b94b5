"""The files that a stage is made of: its layers, with every variant's, and their textures."""

import importlib.util
import os
from functools import lru_cache
from pathlib import Path

from sim_assets.common.fingerprint import file_sha256, stamp
from sim_assets.simulation.worker.mdl_presets import textures_in

_listed: dict[str, tuple[list[str], str | None]] = {}
"""By a root file: its files, and their stamp when they were listed."""


def files_of(usd: str) -> list[str]:
    """The root first. Those that are missing are listed where they would be found, so that their arrival shows."""
    files, stamped = _listed.get(usd, ([], None))
    if stamped != stamp(files):
        found = _dependencies(usd)
        files = [usd, *sorted(found - {usd, os.path.normpath(usd)})]
        _listed[usd] = files, stamp(files) if found else None
    return files


def dependency_hashes(usd: str) -> dict[str, str]:
    """Of those that are there, besides the root, by their paths from it."""
    hashes = {os.path.relpath(path, os.path.dirname(usd)): present_sha256(path) for path in files_of(usd)[1:]}
    return {name: sha256 for name, sha256 in hashes.items() if sha256}


def present_sha256(path: str) -> str | None:
    return _sha256(path, stamp([path]))


@lru_cache(maxsize=65536)
def _sha256(path: str, version: str) -> str | None:
    """A stage can be gigabytes, and every episode's fingerprint covers it."""
    return file_sha256(Path(path)) if Path(path).is_file() else None


def _dependencies(usd: str) -> set[str]:
    """With the root. It is empty if they cannot be listed just now."""
    if importlib.util.find_spec("pxr") is None:
        return set()
    from pxr import Ar, Tf, UsdUtils

    from sim_assets.simulation.worker.usd_warnings import without_warnings

    try:
        with without_warnings():
            layers, assets, missing = UsdUtils.ComputeAllDependencies(usd)
    except Tf.ErrorException:  # a damaged layer, which rendering names
        return set()
    found = {Ar.SplitPackageRelativePathOuter(path)[0] for path in (*(layer.realPath for layer in layers), *assets)}
    found |= {texture for path in found if path.endswith(".mdl") for texture in textures_in(path)}
    folders = {os.path.dirname(layer.realPath) for layer in layers}
    return found | {os.path.join(folder, path) for path in missing for folder in folders}
