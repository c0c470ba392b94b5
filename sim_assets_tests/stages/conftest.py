import json
from collections import Counter

import pytest

from sim_assets.home.layout import Home
from sim_assets.stages.context import Context
from sim_assets.stages.stages import STAGES
from sim_assets.stages.status import Status
from sim_assets_tests import readback


class Platform:
    """A home that is kept current by calling the stages directly, as the assets do."""

    def __init__(self, root):
        self.source, self.home = root / "in", Home(root / "home")
        self.home.create()
        self.configure()

    def configure(self, **settings):
        self.home.settings_path.write_text(json.dumps({"sources": [{"path": str(self.source)}]} | settings))

    def update(self, assets=STAGES):
        """Returns how many episodes each asset worked on."""
        context, redone, self.postponed = Context(self.home), Counter(), []
        for asset in assets:
            for partition in context.partitions_of(asset):
                if not STAGES[asset].is_current(context, partition):
                    update = STAGES[asset].update(context, partition)
                    redone[asset] += update.redone
                    self.postponed += update.postponed
        return dict(+redone)

    def states(self):
        return [episode["state"] for episode in Status(self.home).episodes()]

    def reasons(self):
        return [episode["reason"] for episode in Status(self.home).episodes()]

    def failed_checks(self):
        return {fault.check for fault in Status(self.home).faults()}

    def dataset(self, name="jars"):
        return (self.home.root / "datasets" / name).resolve()

    def marks(self, name="jars"):
        return readback.marks(self.dataset(name))


@pytest.fixture
def platform(tmp_path):
    return Platform(tmp_path)
