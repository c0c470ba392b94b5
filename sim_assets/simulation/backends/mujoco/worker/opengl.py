"""Getting an OpenGL context without a display: EGL on the GPU if there is one, else on Mesa's software renderer."""

import os
import platform
import sys
from typing import Any

from sim_assets.common.errors import BrokenEnvironment
from sim_assets.simulation.worker.messages import Renderer

_DEBIAN = "apt-get update && apt-get install -y libegl1 libgl1 libopengl0 libegl-mesa0 libgl1-mesa-dri"
_FEDORA = "dnf install -y mesa-libEGL mesa-libGL mesa-dri-drivers libglvnd-opengl"
_INSTALL = {
    "debian": _DEBIAN,
    "ubuntu": _DEBIAN,
    "fedora": _FEDORA,
    "rhel": _FEDORA,
    "arch": "pacman -S --needed mesa libglvnd",
    "suse": "zypper install -y Mesa-libEGL1 Mesa-libGL1 Mesa-dri",
}
_SOFTWARE = ("llvmpipe", "softpipe", "swrast")


def install_command() -> str:
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        release = {}
    kinds = [release.get("ID", ""), *release.get("ID_LIKE", "").split()]
    command = next((_INSTALL[kind] for kind in kinds if kind in _INSTALL), _DEBIAN)
    return " && ".join(step if os.geteuid() == 0 else f"sudo {step}" for step in command.split(" && "))


def _missing(error: Exception) -> BrokenEnvironment:
    cause = " ".join(str(error).split())[:160]
    return BrokenEnvironment(
        f"OpenGL is not available, so MuJoCo cannot render (MUJOCO_GL={os.environ.get('MUJOCO_GL')}: {cause}). "
        f"Install it with:\n  {install_command()}"
    )


def load_mujoco() -> None:
    """Imports MuJoCo, which picks its OpenGL platform at that moment and fails there without the libraries."""
    if sys.platform == "linux":
        os.environ.setdefault("MUJOCO_GL", "egl")
    try:
        import mujoco  # noqa: F401
    except Exception as error:  # PyOpenGL reports a missing library as almost any kind of error
        raise _missing(error) from None


def open_context() -> Any:
    """A new context, current on this thread."""
    load_mujoco()
    import mujoco

    try:
        context = mujoco.GLContext(16, 16)  # pictures go to buffers of their own
        context.make_current()
    except Exception as error:
        raise _missing(error) from None
    return context


def describe_context() -> Renderer:
    """What the current context really renders on."""
    from OpenGL import GL

    vendor, device, driver = (GL.glGetString(name).decode() for name in (GL.GL_VENDOR, GL.GL_RENDERER, GL.GL_VERSION))
    software = any(name in device.lower() for name in _SOFTWARE)
    return {
        "platform": os.environ.get("MUJOCO_GL", "default"),
        "kind": "mesa" if software else "gpu",
        "gpu": None if software else device.partition("/")[0],
        "vendor": vendor,
        "device": device,
        "driver": driver,
    }
