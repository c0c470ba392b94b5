"""What a back end that needs NVIDIA's software and an RTX card checks before it starts."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from sim_assets.common.errors import BrokenEnvironment
from sim_assets.simulation.backends.base import Backend
from sim_assets.simulation.interpreters import installed
from sim_assets.simulation.options import Simulator
from sim_assets.simulation.rtx.cards import given_card
from sim_assets.simulation.worker.messages import KINDS

_LICENCE_VARIABLE = "OMNI_KIT_ACCEPT_EULA"
_YES = ("y", "yes", "1")
_OLDEST_DRIVER = (550, 90, 7)


class RtxBackend(Backend):
    noisy_kinds = KINDS
    timeout_s = 1800  # the first start compiles its shaders
    note = "not yet run on RTX hardware"
    revision = 2

    def unpackaged_version(self, folders: Sequence[str]) -> str | None:
        root = _archive_root(folders)
        return None if root is None else _first_line(root / "VERSION").partition("+")[0] or None

    def require_consent(self, settings: Simulator, why: str) -> None:
        """For software that takes NVIDIA's licence as accepted without asking, as `why` says."""
        if not settings.accept_nvidia_licence:
            raise BrokenEnvironment(
                f"{why}, so the back end `{self.name}` needs your consent. If you agree to that licence, set "
                f"`simulators.{self.name}.accept_nvidia_licence: true`."
            )

    def require_answered_licence(self, python: str, settings: Simulator) -> None:
        """For Isaac Sim. This only reads the places in which the user's own answer is kept."""
        folders = installed(self, python, ("isaacsim",)).folders
        if os.environ.get(_LICENCE_VARIABLE, "").lower() in _YES:
            return
        if _archive_root(folders):
            self.require_consent(settings, "Isaac Sim's python.sh starts without asking about NVIDIA's licence")
            return
        kits = [kit for folder in folders for kit in (Path(folder, "kit"), Path(folder).with_name("omni"))]
        if not any(_first_line(kit / "EULA_ACCEPTED").lower() in _YES for kit in kits):
            raise BrokenEnvironment(
                f"NVIDIA's Omniverse licence has not been accepted for {python}, and that decision is yours. "
                f"To read it and answer, run: {python} -c 'import isaacsim'"
            )

    def require_card(self, environment: Mapping[str, str]) -> None:
        card = given_card(environment.get("CUDA_VISIBLE_DEVICES"))
        if card is None:
            raise BrokenEnvironment(
                f"The back end `{self.name}` needs an NVIDIA RTX card, and nvidia-smi shows none for it. "
                "Use `mujoco` here."
            )
        if not card.is_rtx:
            raise BrokenEnvironment(
                f"{card.name} has no ray reconstruction, so it cannot render `high_fidelity` or run the back end "
                f"`{self.name}`. Choose an RTX card with `simulators.{self.name}.gpu`, or use `mujoco`."
            )
        if tuple(int(part) for part in card.driver.split(".") if part.isdigit()) < _OLDEST_DRIVER:
            raise BrokenEnvironment(
                f"The NVIDIA driver {card.driver} is too old for RTX rendering. Install 580.95.05 or later."
            )


def _archive_root(folders: Sequence[str]) -> Path | None:
    """Returns the folder with python.sh, if the package is that of Isaac Sim's zip or container."""
    return next((Path(folder).parents[1] for folder in folders if folder.endswith("/python_packages/isaacsim")), None)


def _first_line(path: Path) -> str:
    """Returns "" for a file that cannot be read."""
    try:
        return path.read_text(errors="replace").partition("\n")[0].strip()
    except OSError:
        return ""
