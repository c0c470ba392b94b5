"""What the parts of the stand-in share."""

import os
from pathlib import Path
from types import SimpleNamespace

FAULT = os.environ.get("FAULT")
VERSION = Path(os.environ["ISAAC_PATH"], "VERSION").read_text().partition("-")[0]
IS_6 = VERSION.startswith("6.")

kit = SimpleNamespace(
    stage=None,
    updates_until_loaded=0,
    settings={},
    arguments=[],
    is_playing=False,
    frames=0,
)
