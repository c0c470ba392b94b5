"""A home with recipes of one built-in attempt, and a policy that shows what it is given."""

import pickle
from pathlib import Path

import numpy as np

from sim_assets.api import collect, evaluate
from sim_assets_tests.simulation.conftest import TINY
from sim_assets_tests.stages.conftest import Platform
from sim_assets_tests.stages.test_recipes import ASSETS

JOINTS = [*(f"joint{number}" for number in range(1, 8)), "gripper"]
SHUFFLED = JOINTS[3:] + JOINTS[:3]
SMALL = {
    "families": ["cube_transport"],
    "cameras": {"wrist_image": "image_left", "image_left": "top"},
    "resize": [32, 48],
    "fps": 10,
    "state": {"names": SHUFFLED},
    "action": {"names": SHUFFLED},
}
PLAYBACK = """
import pickle, pathlib
import numpy as np

class Playback:
    def __init__(self):
        self.folder = pathlib.Path(__file__).parent
        self.actions = np.load(self.folder / "actions.npy")
        self.seen = []

    def act(self, observation):
        self.seen.append(observation)
        (self.folder / "seen.pickle").write_bytes(pickle.dumps(self.seen))
        return self.actions[len(self.seen) - 1]
"""


def build_home(root, **recipes):
    platform = Platform(root)
    (root / "tiny.yaml").write_text(TINY)
    collect(platform.source, attempts=1, profile=root / "tiny.yaml", cameras=["image_left", "wrist_image"])
    platform.configure(recipes=recipes)
    platform.update(ASSETS)
    return platform


def play_back(actions, dataset, **options):
    """Returns the result, and each observation that the policy was given in the last rollout."""
    np.save("actions.npy", actions)
    Path("playback.py").write_text(PLAYBACK)
    options = {"episodes": 1, "max_steps": len(actions), "simulator": {"workers": 1}} | options
    result = evaluate("played", policy="playback.py", dataset=dataset, **options)
    return result, pickle.loads(Path("seen.pickle").read_bytes())
