"""The entry point of the Isaac Sim worker. The application must start before anything else of it is imported."""

import sys

from sim_assets.common.errors import BrokenEnvironment

_ARGUMENTS = (
    # What counting the renderer's deliveries needs. Setting it later is too late.
    "--/app/updateOrder/checkForHydraRenderComplete=1000",
    "--/app/renderer/waitIdle=true",
    "--/app/hydraEngine/waitIdle=true",
    "--/persistent/rtx/modes/rt/enabled=true",
    "--/telemetry/enableAnonymousData=false",
)


def start() -> object:
    del sys.argv[1:]  # Kit would take them as its own
    try:
        from isaacsim import SimulationApp
    except SystemExit as refusal:  # standard input is closed, so its licence prompt cannot be answered
        raise BrokenEnvironment(
            f"Isaac Sim refused to start ({refusal}). Whether to accept NVIDIA's licence is your decision."
        ) from None
    application = SimulationApp(
        {
            "headless": True,
            "renderer": "RaytracedLighting",
            "anti_aliasing": 4,
            "multi_gpu": False,
            "active_cuda_gpus": [0],  # of those in CUDA_VISIBLE_DEVICES
            "enable_crashreporter": False,
            "disable_viewport_updates": True,
            "extra_args": list(_ARGUMENTS),
        }
    )
    from sim_assets.simulation.backends.isaacsim.worker.simulator import IsaacSimService

    return IsaacSimService(application)
