"""What a back end that needs NVIDIA's software and an RTX card checks before it starts."""

import os
from collections.abc import Mapping
from pathlib import Path

from sim_assets.common.errors import BrokenEnvironment
from sim_assets.simulation.backends.base import Backend
from sim_assets.simulation.interpreters import installed
from sim_assets.simulation.options import Simulator
from sim_assets.simulation.rtx.cards import given_card
from sim_assets.simulation.worker.messages import KINDS

_LICENCE_VARIABLE = "OMNI_KIT_ACCEPT_EULA"
_OLDEST_DRIVER = (550, 90, 7)


class RtxBackend(Backend):
    noisy_kinds = KINDS
    timeout_s = 1800  # the first start compiles its shaders
    note = "not yet run on RTX hardware"

    def require_consent(self, settings: Simulator, why: str) -> None:
        """For software that takes NVIDIA's licence as accepted without asking, as `why` says."""
        if not settings.accept_nvidia_licence:
            raise BrokenEnvironment(
                f"{why}, so the back end `{self.name}` needs your consent. If you agree to that licence, set "
                f"`simulators.{self.name}.accept_nvidia_licence: true`."
            )

    def require_answered_licence(self, python: str) -> None:
        """For Isaac Sim, which asks. This only reads the two places in which the user's own answer is kept."""
        folders = installed(self, python, ("isaacsim",)).folders
        if any(Path(folder, "kit/EULA_ACCEPTED").is_file() for folder in folders):
            return
        if os.environ.get(_LICENCE_VARIABLE, "").lower() not in ("y", "yes", "1"):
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
