"""What a user attaches to a bug report about a back end: one zip file of a self-test, however that ended."""

import io
import os
import platform
import re
import traceback
import zipfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from sim_assets import __version__
from sim_assets.common.publish import write_file
from sim_assets.common.textfiles import json_bytes
from sim_assets.media.pictures import png_bytes
from sim_assets.simulation.options import Simulator
from sim_assets.simulation.rtx.cards import cards
from sim_assets.simulation.self_test import SelfTestReport

FORMAT_VERSION = 1
_SHOWN_VARIABLES = (
    *("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "NVIDIA_VISIBLE_DEVICES", "NVIDIA_DRIVER_CAPABILITIES"),
    *("VK_ICD_FILENAMES", "OMNIGIBSON_GPU_ID", "MUJOCO_GL", "MUJOCO_EGL_DEVICE_ID"),
)
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH|WEBHOOK", re.IGNORECASE)
_LOGIN = re.compile(r"(?<=://)[^/\s@]+@")
_SHORTEST_SECRET = 4
_SHORTEST_UNNAMED_SECRET = 12
_FARTHEST_M = 4


@dataclass
class BugReport:
    backend: str
    settings: Simulator
    log: list[str] = field(default_factory=list)
    """What the workers printed."""
    result: SelfTestReport | None = None
    pictures: Mapping[str, np.ndarray] = field(default_factory=dict)
    error: Exception | None = None

    def save(self, path: Path) -> None:
        described = {
            "format_version": FORMAT_VERSION,
            "code_version": __version__,
            "backend": self.backend,
            "system": platform.platform(),
            "python": platform.python_version(),
            "gpus": [asdict(card) for card in cards()],
            "variables": {name: os.environ[name] for name in _SHOWN_VARIABLES if name in os.environ},
            "settings": self.settings.model_dump(),
            "result": self.result,
        }
        texts = {"report.json": json_bytes(described, indent=2).decode(), "worker.log": "\n".join(self.log)}
        if self.error:
            texts["error.txt"] = "".join(traceback.format_exception(self.error))
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, text in texts.items():
                archive.writestr(name, _without_secrets(text).encode(errors="replace"))
            for name, picture in self.pictures.items():
                archive.writestr(f"{name}.png", png_bytes(Image.fromarray(_as_levels(picture))))
        write_file(path, packed.getvalue())


def _without_secrets(text: str) -> str:
    """Puts a variable's name for its value, which a simulator may print, and drops the logins of addresses."""
    for name, value in sorted(os.environ.items(), key=lambda variable: -len(variable[1])):
        if _may_be_secret(name, value):
            text = text.replace(value, f"${name}")
    return _LOGIN.sub("", text)


def _may_be_secret(name: str, value: str) -> bool:
    if _SECRET_NAME.search(name):
        return len(value) >= _SHORTEST_SECRET and value.lower() not in ("true", "false")
    return name not in _SHOWN_VARIABLES and len(value) >= _SHORTEST_UNNAMED_SECRET and not os.path.exists(value)


def _as_levels(picture: np.ndarray) -> np.ndarray:
    """Depth goes from black at the camera to white."""
    if picture.dtype == np.uint8:
        return picture
    return np.rint(255 * np.clip(np.nan_to_num(picture), 0, _FARTHEST_M) / _FARTHEST_M).astype(np.uint8)
