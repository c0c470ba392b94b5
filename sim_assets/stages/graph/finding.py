"""Which folder a user means by DATASET: a path, or a name in the home."""

import os
from pathlib import Path

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.paths import resolve
from sim_assets.datasets.versions import FOLDER
from sim_assets.home.layout import DATASETS, Home


def find_dataset(dataset: Path | str, home: Path | str | None) -> Path | str:
    """A bare name is the home's dataset, even where a folder of recordings in the working directory shares it."""
    is_bare_name = os.sep not in os.fspath(dataset) and not os.fspath(dataset).startswith(".")
    if not is_bare_name:
        return dataset
    located = Home.locate(home)
    link = located.root / DATASETS / dataset
    if link.is_dir() and (home is not None or not (resolve(dataset) / "meta").is_dir()):
        return link
    if resolve(dataset).exists() or Path(FOLDER, dataset).is_dir():
        return dataset
    located.require()
    names = sorted(entry.name for entry in (located.root / DATASETS).glob("[!.]*"))
    raise SimAssetsError(
        f"{located.root}: has no dataset `{dataset}`. Its datasets: {', '.join(names) or 'none'}. Name one, or a path."
    )
