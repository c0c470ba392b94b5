from itertools import count

import pytest

from sim_assets.api import export, to_lerobot
from sim_assets.datasets.candidates import Candidate, Offer
from sim_assets.exports.reader import open_trajectory
from sim_assets_tests.factories import record_attempt


class Workshop:
    """A collection, its export and the datasets made from it."""

    def __init__(self, root):
        self.root, self.exports, self.link = root, root / "exports", root / "datasets/jars"
        self._numbers = count(1)

    def add(self, draw, manifest=None, **options):
        """The ids are `id1`, `id2` and so on: a random one would fall on a random side of a validation split."""
        manifest = {"episode_id": f"id{next(self._numbers)}"} | (manifest or {})
        source = record_attempt(self.root / "in", draw, manifest=manifest, **options)
        folder = self.exports / source.parent.relative_to(self.root / "in") / source.name.replace("attempt", "traj")
        export(source, folder)
        return folder

    def convert(self, family="jars", **options):
        return to_lerobot(self.exports, family, self.link.parent, **options)

    def build(self, **options):
        return self.convert(**options).datasets[0].path

    def offer(self):
        """All the exports, for what only `build_datasets` can be asked for."""
        candidates = []
        for folder in sorted(self.exports.glob("*/*/traj_*")):
            trajectory = open_trajectory(folder)
            made = trajectory.provenance
            candidates.append(
                Candidate(folder.name, trajectory, "jars", folder.parent.name, made.name, made.source, str(folder))
            )
        return Offer(candidates)

    def command(self, *more):
        return ["to-lerobot", "--dataset", self.exports, "--family", "jars", "--out-root", self.link.parent, *more]


@pytest.fixture
def shop(tmp_path):
    return Workshop(tmp_path)
