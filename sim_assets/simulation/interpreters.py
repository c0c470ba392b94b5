"""What a back end's interpreter has installed. Nothing of a vendor's is imported, so no licence prompt can appear."""

import importlib.util
import json
import subprocess
import sys
import time
from functools import lru_cache
from importlib import metadata
from typing import NamedTuple

from sim_assets.common.errors import BrokenEnvironment
from sim_assets.simulation.backends.base import Backend

_ASK = """import importlib.metadata, importlib.util, json, sys
versions = [found.version for name in sys.argv[1:] for found in importlib.metadata.distributions(name=name)]
spec = importlib.util.find_spec(sys.argv[1])
print(json.dumps([versions[0] if versions else None, list(getattr(spec, "submodule_search_locations", None) or ())]))"""
_REMEMBERED_S = 120


class Installed(NamedTuple):
    version: str
    folders: list[str]
    """Those of the package that is named like the first distribution."""


def simulator_version(backend: Backend, python: str) -> str:
    """Raises `BrokenEnvironment` if `python` cannot be run, or lacks the simulator in a version that fits."""
    version = installed(backend, python, backend.distributions).version
    if not version.startswith(backend.version_prefix):
        prefixes = [backend.version_prefix] if isinstance(backend.version_prefix, str) else backend.version_prefix
        fitting = " or ".join(f"{prefix}x" for prefix in prefixes)
        raise BrokenEnvironment(
            f"{python}: has {backend.name} {version}, but the back end is for {fitting}. Install that."
        )
    return version


def is_installed_here(backend: Backend) -> bool:
    return importlib.util.find_spec(backend.distributions[0]) is not None


def installed(backend: Backend, python: str, distributions: tuple[str, ...]) -> Installed:
    """Returns the first of `distributions` that `python` has. The sensor lives long, so it asks anew now and then."""
    return _installed(backend, python, distributions, int(time.monotonic() // _REMEMBERED_S))


@lru_cache(maxsize=32)
def _installed(backend: Backend, python: str, distributions: tuple[str, ...], period: int) -> Installed:
    if python == sys.executable and not backend.needs_own_python:
        for name in distributions:
            for distribution in metadata.distributions(name=name):
                return Installed(distribution.version, [])
    remedy = f"Correct `simulators.{backend.name}.python` (--python)."
    try:
        asked = subprocess.run(
            [python, "-c", _ASK, *distributions], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60
        )
        version, folders = json.loads(asked.stdout.splitlines()[-1])
    except (OSError, subprocess.TimeoutExpired, ValueError, IndexError) as error:
        raise BrokenEnvironment(f"{python}: cannot be run as Python ({error}). {remedy}") from None
    version = version or backend.unpackaged_version(folders)
    if version is None:
        raise BrokenEnvironment(
            f"{python}: lacks `{distributions[0]}`. Install it there, with dagster-pipes. Or: {remedy}"
        )
    return Installed(version, folders)
