"""How Kit, which Isaac Sim, OmniGibson and Isaac Lab all start, finds its cards."""

import os
import sys

CARD_COUNT = 3


def visible_cards():
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    return list(range(CARD_COUNT)) if listed is None else [int(card[-1]) for card in listed.split(",")]


def start_kit(active_gpu, physics_gpu):
    """simulation_app.py passes the first as /renderer/activeGpu and the second as /physics/cudaDevice.

    Only CUDA's numbers follow CUDA_VISIBLE_DEVICES, which is why the 6.1 wheel's copy adds `active_cuda_gpus`.
    That wheel's docs/Overview.md for it says that the renderer's numbers are nvidia-smi's.
    Assumed: it takes the first card by default, and a bad number is fatal.
    """
    if physics_gpu >= len(visible_cards()):
        sys.exit("CUDA error: invalid device ordinal")
    print(f"Stand-in started, rendering on card {active_gpu or 0}, with physics on {visible_cards()[physics_gpu]}")
