"""The entry point of the Isaac Sim worker. The application must start before anything else of it is imported."""

import os
import sys

from sim_assets.common.errors import BrokenEnvironment
from sim_assets.simulation.rtx.cards import describe_card, take_card_for_kit


def start() -> object:
    del sys.argv[1:]  # Kit would take them as its own
    card = take_card_for_kit(os.environ)
    try:
        from isaacsim import SimulationApp
    except SystemExit as refusal:  # standard input is closed, so its licence prompt cannot be answered
        raise BrokenEnvironment(
            f"Isaac Sim refused to start ({refusal}). Whether to accept NVIDIA's licence is your decision."
        ) from None
    if SimulationApp is None:
        raise BrokenEnvironment("Isaac Sim is only partly installed. Install `isaacsim[all,extscache]`.")
    number = int(card.index)
    options = {
        "headless": True,
        "multi_gpu": False,
        "physics_gpu": number,
        "enable_crashreporter": False,
        "disable_viewport_updates": True,
        "extra_args": ["--/telemetry/enableAnonymousData=false"],
    }
    if "active_cuda_gpus" in SimulationApp.DEFAULT_LAUNCHER_CONFIG:  # a release without it would ignore it
        options["active_cuda_gpus"] = [number]
    else:
        options["active_gpu"] = number
    application = SimulationApp(options)
    from sim_assets.simulation.backends.isaacsim.worker.simulator import IsaacSimService

    return IsaacSimService(application, describe_card(card))
