"""What all stored formats share."""

from pathlib import Path
from typing import Any

from sim_assets.common.errors import SimAssetsError

MARKER = "sim_assets_home.json"
"""The file that makes a folder a home."""
SETTINGS = "sim_assets.yaml"
REPEATS = ".repeats"
"""The folder in which a golden or a noisy render keeps its repeats, as `1`, `2` and so on."""


def require_version(found: Any, supported: int, path: Path) -> None:
    """Every stored format carries a version, and one from a later release is never guessed at."""
    if found == str(supported):
        raise SimAssetsError(f"{path}: has its format version as text. Write {supported} without quotes.")
    if found != supported:
        raise SimAssetsError(
            f"{path}: has format version {found}, but this sim-assets reads version {supported}. "
            "Upgrade sim-assets to open it."
        )
