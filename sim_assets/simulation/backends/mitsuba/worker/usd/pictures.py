"""The picture files of a stage, also those inside a .usdz."""

from typing import Any

import mitsuba as mi
import numpy as np
from pxr import Ar

from sim_assets.simulation.backends.mitsuba.worker.usd.reading import Omissions, shown
from sim_assets.simulation.worker.description import GAMMA, Texture

_LONGEST_SIDE = 2048
_LFS_POINTER = b"version https://git-lfs"


def read_picture(asset: Any, is_raw: bool, omissions: Omissions) -> np.ndarray | None:
    """Linear RGBA, or None for a file that cannot be read, which is then named. `is_raw` says that it is not sRGB."""
    opened = Ar.GetResolver().OpenAsset(Ar.ResolvedPath(asset.resolvedPath)) if asset.resolvedPath else None
    if "<UDIM>" in asset.path:
        omissions.add("textures in UDIM tiles", asset.path)
        return None
    if not opened:
        omissions.add(
            "remote textures, which are never fetched" if "://" in asset.path else "missing textures", asset.path
        )
        return None
    content = bytes(opened.Read(opened.GetSize(), 0)) if opened.GetSize() else b""
    if content.startswith(_LFS_POINTER):
        omissions.add("textures that are Git LFS pointers, until `git lfs pull`", asset.path)
        return None
    stream = mi.MemoryStream()
    stream.write(content)
    stream.seek(0)
    try:
        stored = np.atleast_3d(np.array(mi.Bitmap(stream)))
    except RuntimeError:
        omissions.add("textures that are damaged, or no PNG, JPEG, EXR, HDR, TGA or BMP", asset.path)
        return None

    values = np.nan_to_num(_small_enough(stored), posinf=0)
    channels = values.shape[2]
    rgba = np.ones((*values.shape[:2], 4), np.float32)
    is_whole = stored.dtype.kind == "u"
    if is_whole:
        values /= np.iinfo(stored.dtype).max
    rgba[..., :3] = values[..., :3] if channels > 2 else values[..., :1]
    if channels in (2, 4):
        rgba[..., 3] = values[..., -1]
    if is_whole and not is_raw:
        rgba[..., :3] **= GAMMA
    return rgba


def _small_enough(picture: np.ndarray) -> np.ndarray:
    """As floats, with blocks of texels averaged."""
    down, across = (-(-side // _LONGEST_SIDE) for side in picture.shape[:2])
    height = picture.shape[0] // down
    width = picture.shape[1] // across
    blocks = picture[: height * down, : width * across].reshape(height, down, width, across, -1)
    return blocks.mean(axis=(1, 3), dtype=np.float32)


def texture_of(faces: np.ndarray) -> Texture:
    """From linear RGB."""
    return Texture(np.rint(255 * shown(np.minimum(faces, 1))).astype(np.uint8))
