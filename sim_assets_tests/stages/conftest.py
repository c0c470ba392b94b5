import json
from collections import Counter

import pytest

from sim_assets.api import SimAssetsError
from sim_assets.exports import videos
from sim_assets.home.context import Context
from sim_assets.home.layout import Home
from sim_assets.stages.base.step import OwnError, Step
from sim_assets.stages.graph.assets import STAGES, create_home
from sim_assets.stages.graph.status import Status
from sim_assets.stages.graph.status_document import status_document
from sim_assets_tests import readback
from sim_assets_tests.stages.balls import collect_balls


class Platform:
    """A home that is kept current by calling the stages directly, as the assets do."""

    def __init__(self, root):
        self.source = root / "in"
        self.home = Home(root / "home")
        create_home(self.home)
        self.configure()

    def configure(self, **settings):
        self.home.settings_path.write_text(json.dumps({"sources": [{"path": str(self.source)}]} | settings))

    def update(self, assets=STAGES):
        """Returns how many episodes each asset worked on. Like `run`, it goes on after a refusal."""
        context = Context(self.home)
        redone = Counter()
        errors = []
        self.postponed = []
        for asset in assets:
            for partition in STAGES[asset].partitions(context):
                step = Step(context, partition)
                try:
                    if not STAGES[asset].is_current(step):
                        update = STAGES[asset].update(step)
                        redone[asset] += update.redone
                        self.postponed += update.postponed
                except (SimAssetsError, OwnError) as error:
                    errors.append(error)
        if errors:
            raise errors[0]
        return dict(+redone)

    def status(self):
        return status_document(Status(self.home))

    def states(self):
        return [episode["state"] for episode in self.status()["episodes"]]

    def reasons(self):
        return [episode["reason"] for episode in self.status()["episodes"]]

    def failed_checks(self):
        return {failed["check"] for failed in self.status()["failed_checks"]}

    def dataset(self, name="jars"):
        return (self.home.root / "datasets" / name).resolve()

    def marks(self, name="jars"):
        return readback.marks(self.dataset(name))

    def videos(self):
        """Every exported video with its inode, to show that none went or was encoded again."""
        return {path: path.stat().st_ino for path in self.home.root.glob("exports/*/*/*/*.mp4")}


@pytest.fixture
def platform(tmp_path):
    return Platform(tmp_path)


@pytest.fixture
def encoded(monkeypatch):
    """Grows by the name of each video that is encoded."""
    names = []
    encode = videos.encode_video
    monkeypatch.setattr(videos, "encode_video", lambda *given: names.append(given[5].stem) or encode(*given))
    return names


@pytest.fixture(scope="session")
def ball_recordings(tmp_path_factory):
    return collect_balls(tmp_path_factory.mktemp("balls"))
