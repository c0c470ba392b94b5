"""Choosing what Mitsuba runs on: CUDA if there is a card, else the CPU."""

import platform

from sim_assets.common.errors import BrokenEnvironment
from sim_assets.simulation.backends.mujoco.worker.opengl import install_command
from sim_assets.simulation.rtx.cards import card_in_use
from sim_assets.simulation.worker.messages import Renderer


def choose_device() -> Renderer:
    import drjit as dr
    import mitsuba as mi

    try:
        mi.set_variant("cuda_ad_rgb", "llvm_ad_rgb")
    except ImportError:
        raise BrokenEnvironment(
            "The path tracer found neither an NVIDIA card nor LLVM, which it needs on a CPU. "
            f"Name `libLLVM.so` in DRJIT_LIBLLVM_PATH, or install Mesa, which brings it:\n  {install_command()}"
        ) from None
    if mi.variant() == "cuda_ad_rgb":
        renderer = card_in_use()
        renderer["platform"] = "cuda"
        return renderer
    version = ".".join(map(str, dr.detail.llvm_version()))
    return Renderer(
        platform="llvm", kind="cpu", gpu=None, device=f"CPU ({platform.machine()})", driver=f"LLVM {version}"
    )
