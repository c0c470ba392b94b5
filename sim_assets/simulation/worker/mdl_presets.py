"""MDL files that only give another material its values, as `export material Oak(*) = OmniPBR(...)` does.

Most of NVIDIA's material library, and of RoboLab's assets, is made of these.
"""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_PRESET = re.compile(
    r"export\s+material\s+(\w+)\s*\(\s*\*\s*\)\s*(?:\[\[.*?\]\])?\s*=\s*(?:[\w.]*::)*(\w+)\s*\((.*?)\)\s*;", re.DOTALL
)
_ARGUMENT = re.compile(r'(\w+)\s*:(?!:)\s*((?:[^,()]|\((?:"[^"]*"|[^()"])*\))*)')
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_SIZES = {"color": 3, "float2": 2, "float": 1, "": 1}
COMPUTED = object()
"""Stands for a value that is not written out."""


class TextureFile(NamedTuple):
    path: str
    is_raw: bool


class Preset(NamedTuple):
    base: str
    values: dict[str, Any]


def presets_in(path: str) -> dict[str, Preset]:
    """By their names. A file that is not there has none."""
    if not os.path.isfile(path):
        return {}
    text = _COMMENT.sub(lambda found: found[1] or "", Path(path).read_text("utf-8", errors="replace"))
    presets = {}
    for name, base, arguments in _PRESET.findall(text):
        values = {key: _value(value.strip(), os.path.dirname(path)) for key, value in _ARGUMENT.findall(arguments)}
        presets[name] = Preset(base, {key: value for key, value in values.items() if value is not None})
    return presets


def textures_in(path: str) -> set[str]:
    values = (value for preset in presets_in(path).values() for value in preset.values.values())
    return {value.path for value in values if isinstance(value, TextureFile)}


def _value(text: str, folder: str) -> Any:
    if text in ("true", "false"):
        return text == "true"
    kind, _, inside = text.removesuffix(")").rpartition("(")
    if text.startswith("texture_2d("):
        named = re.search('"([^"]+)"', text)
        return named and TextureFile(os.path.normpath(os.path.join(folder, named[1])), "gamma_linear" in text)
    numbers = [part.strip().rstrip("fF") or "0" for part in inside.split(",")]
    if kind not in _SIZES or not all(map(_NUMBER.fullmatch, numbers)):
        return COMPUTED
    values = [float(number) for number in numbers]
    if _SIZES[kind] == 1:
        return values[0]
    return values * _SIZES[kind] if len(values) == 1 else values
