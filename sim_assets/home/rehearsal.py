"""A stand-in for a home, on which a run can be tried out."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sim_assets.home.layout import Home


@contextmanager
def rehearsing(home: Home) -> Iterator[Home]:
    """The same home with its records in a temporary folder. It need not exist.

    The records start as symbolic links to the real ones. They are only ever replaced by a rename, which leaves those.
    """
    with TemporaryDirectory(prefix="sim-assets-") as folder:
        scratch = Path(folder)
        for record in (*home.root.glob("*.json"), *home.root.glob("manifests/**/*.json")):
            link = scratch / record.relative_to(home.root)
            link.parent.mkdir(parents=True, exist_ok=True)
            os.symlink(record, link)
        yield Home(home.root, scratch)
