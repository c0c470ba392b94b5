"""The pictures that a look can lay on scenery: from a user's folder, or else patterns made from its seed."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import digest, file_sha256
from sim_assets.common.lfs import pointer_message
from sim_assets.common.names import counted
from sim_assets.media.sizes import TooLarge, require_size

_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff")
_UNREAD_SUFFIXES = (".heic", ".heif", ".avif", ".jxl", ".gif", ".dng", ".exr", ".hdr", ".tga", ".dds", ".psd", ".svg")
_HIDDEN = (".", "__MACOSX", "@eaDir")  # the last holds a Synology drive's thumbnails
_PER_LOOK = 4
_SIDE = 512
_PATTERN_SIDE = 256
_PATTERNS = ("checks", "stripes", "clouds", "grain")


@dataclass(frozen=True)
class Textures:
    """With no `folder`, the patterns."""

    folder: Path | None = None
    names: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()
    """The pictures there that are of another format."""

    @classmethod
    def in_folder(cls, folder: Path, setting: str) -> "Textures":
        """Every picture below it, but for hidden ones. Refuses a folder that has none."""
        found = sorted(path.relative_to(folder).as_posix() for path in picture_files(folder))
        names = tuple(name for name in found if name.lower().endswith(_SUFFIXES))
        if not names:
            fault = f"holds no picture ({', '.join(_SUFFIXES)})" if folder.is_dir() else "is no folder"
            raise SimAssetsError(f"{folder}: {fault}. Name a folder of pictures in {setting}.")
        return cls(folder, names, tuple(name for name in found if name.lower().endswith(_UNREAD_SUFFIXES)))

    def warnings(self) -> list[str]:
        if not self.unread:
            return []
        return [
            f"{self.folder}: has {counted(len(self.unread), 'picture')} in a format that is not read, such as "
            f"{self.unread[0]}. Convert to JPEG or PNG what the variants should use."
        ]

    def chosen(self, seed: int) -> list[str]:
        """The few that a look chooses among. A picture that is added to the folder changes few looks' choice."""
        if self.folder is None:
            return list(_PATTERNS)
        return sorted(self.names, key=lambda name: digest(seed, name))[:_PER_LOOK]

    def hashes(self, seed: int) -> dict[str, str]:
        """Of the chosen files."""
        if self.folder is None:
            return {}
        try:
            return {name: file_sha256(self.folder / name) for name in self.chosen(seed)}
        except OSError as error:
            raise SimAssetsError(
                f"{error.filename}: cannot be read ({error.strerror}). Restore or remove it."
            ) from None

    def pictures(self, seed: int) -> dict[str, np.ndarray]:
        """The chosen ones, square and in RGB."""
        if self.folder is None:
            return {name: _pattern(name, seed) for name in _PATTERNS}
        return {name: _load(self.folder / name) for name in self.chosen(seed)}


def picture_files(folder: Path) -> list[Path]:
    """Also those that are not read. Links to folders are followed, each folder once."""
    found = []
    visited = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(_HIDDEN))
        pictures = (name for name in files if name.lower().endswith(_SUFFIXES + _UNREAD_SUFFIXES))
        found += [Path(parent, name) for name in sorted(pictures) if not name.startswith(".")]
    return found


def _load(path: Path) -> np.ndarray:
    """Its middle, turned as a viewer shows it, and on white where it is transparent."""
    try:
        with Image.open(path) as stored:
            stored.draft(None, (2 * _SIDE, 2 * _SIDE))  # a phone's JPEG is over the limit, but can be decoded smaller
            require_size(*stored.size)
            picture = ImageOps.exif_transpose(stored)
    except TooLarge as fault:
        raise SimAssetsError(f"{path}: {fault}. Scale it down, or remove it.") from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        fault_text = f"{path}: is not a picture that can be read ({error}). Replace or remove it."
        raise SimAssetsError(pointer_message(path) or fault_text) from None
    if picture.mode.startswith("I"):  # Pillow would clip 16 bits at 255
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    picture = ImageOps.fit(picture.convert("RGBA"), (_SIDE, _SIDE), Image.Resampling.LANCZOS)
    return np.asarray(Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB"))


def _pattern(name: str, seed: int) -> np.ndarray:
    """Of two muted colours. It repeats without a seam."""
    random = np.random.RandomState([seed % 2**32, seed >> 32, _PATTERNS.index(name)])  # NumPy keeps this stream fixed
    first = random.uniform(0.35, 0.8) + random.uniform(-0.18, 0.18, 3)
    second = first * random.uniform(0.5, 0.85) + random.uniform(-0.08, 0.08, 3)
    cells = 2 * random.randint(2, 9)
    rows, columns = np.indices((_PATTERN_SIDE, _PATTERN_SIDE)) * cells // _PATTERN_SIDE
    if name == "checks":
        share = (rows + columns) % 2
    elif name == "stripes":
        share = rows % 2 if random.rand() < 0.5 else columns % 2
    else:
        share = _noise(random, stretch=12 if name == "grain" else 1)
    return np.rint(255 * np.clip(first + share[..., None] * (second - first), 0, 1)).astype(np.uint8)


def _noise(random: np.random.RandomState, stretch: float) -> np.ndarray:
    """From 0 to 1, with features of all sizes."""
    frequencies = np.fft.fftfreq(_PATTERN_SIDE, 1 / _PATTERN_SIDE)
    weights = 1 / (2 + np.hypot(stretch * frequencies[:, None], frequencies)) ** 1.3
    noise = np.fft.ifft2(np.fft.fft2(random.standard_normal(weights.shape)) * weights).real
    return np.clip(0.5 + (noise - noise.mean()) / (4 * noise.std()), 0, 1)
