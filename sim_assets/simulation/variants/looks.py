"""One draw from the ranges of `Looks`, for any scene. The worker works out the values for the scene's parts."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, get_args
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from sim_assets.common.fingerprint import digest
from sim_assets.recipes.render_options import Aspect, Looks
from sim_assets.simulation.scenes.mjcf import MjcfScene
from sim_assets.simulation.scenes.traced_stage import TracedStage
from sim_assets.simulation.variants.textures import Textures
from sim_assets.simulation.worker.messages import SKY, Document, LookRequest, Snapshot
from sim_assets.simulation.worker.words import words_of

_COLOURS = (
    "red|orange|yellow|green|blue|purple|violet|pink|magenta|cyan|teal|turquoise|brown|beige|tan|black|white|grey|gray"
    "|silver|gold|golden|wooden|striped|checkered|chequered"
)
_TOLD = re.compile(rf"\b(?:{_COLOURS})\b(?=\W+(\w+(?:\s+\w+)?))", re.IGNORECASE)


def seed_of(*parts: object) -> int:
    """48 bits, which any reader of JSON keeps exactly."""
    return int(digest(*parts)[:12], 16)


@dataclass(frozen=True)
class LookDraw:
    ranges: Looks
    seed: int
    textures: Textures
    coloured: tuple[str, ...]
    """From `told_colours`."""

    def inputs(self) -> Document:
        """All that decides the look, for a fingerprint."""
        if "materials" not in self.ranges.vary:
            return self._ranges()
        hashes = self.textures.hashes(self.seed) if self._has_textures else {}
        return self._ranges() | {"textures": hashes, "coloured": self.coloured}

    def request(self, first: Snapshot) -> LookRequest:
        return LookRequest(
            seed=self.seed,
            lights=self._range_of("lights"),
            materials=self._range_of("materials"),
            cameras=self._range_of("cameras"),
            textures=self.textures.pictures(self.seed) if self._has_textures else {},
            coloured=list(self.coloured),
            first_changes=first.get("model") or {},
        )

    @property
    def _has_textures(self) -> bool:
        return "materials" in self.ranges.vary and self.ranges.materials.textured > 0

    def _ranges(self) -> Document:
        return {"seed": self.seed} | {aspect: self._range_of(aspect) for aspect in self.ranges.vary}

    def _range_of(self, aspect: Aspect) -> Document | None:
        return getattr(self.ranges, aspect).model_dump(exclude={"textures"}) if aspect in self.ranges.vary else None


def look_warnings(
    ranges: Looks, textures: Textures, drawn: Mapping[str, Any], unmatched: Iterable[str], prefix: str
) -> list[str]:
    """Of what `ranges` asks for in vain, given the look that a worker has `drawn`. `prefix` leads to their keys."""
    warnings = [
        f"`{prefix}{aspect}` has no effect, since only these vary: {', '.join(ranges.vary)}."
        for aspect in get_args(Aspect)
        if aspect not in ranges.vary and getattr(ranges, aspect) != getattr(Looks(), aspect)
    ]
    if "materials" in drawn and drawn["materials"].keys() <= {SKY}:
        warnings.append(
            "No part of the scene counts as scenery, so no material was varied. Name some in "
            f"`{prefix}materials.recolour`."
        )
    warnings += textures.warnings()
    warnings += [
        f"`{pattern}` in `{prefix}materials` matches no geom, body or material of the scene." for pattern in unmatched
    ]
    return warnings


def told_colours(instructions: Iterable[str], scene: MjcfScene | TracedStage) -> tuple[str, ...]:
    """Words for those of the scene's fixed parts whose colour an instruction tells, as `mat` in "on the blue mat".

    What can move keeps its colour in any case, so most changes of an instruction change nothing here.
    """
    told = {word for text in instructions for following in _TOLD.findall(text) for word in words_of(following)}
    if not told:
        return ()
    if isinstance(scene, TracedStage):  # its prims' names are not known without opening it
        recorded = [*scene.own.stage.articulations, *scene.own.stage.objects]
        return tuple(sorted(told - words_of(" ".join(recorded))))
    fixed = {"sky"}
    for world in ElementTree.fromstring(scene.text).iter("worldbody"):
        fixed |= _words_of_fixed_parts(world)
    return tuple(sorted(told & fixed))


def _words_of_fixed_parts(element: Element) -> set[str]:
    if element.get("mocap") == "true" or any(child.tag in ("joint", "freejoint") for child in element):
        return set()
    words = words_of(f"{element.get('name', '')} {element.get('material', '')}")
    parts = (child for child in element if child.tag in ("body", "frame", "replicate", "geom"))
    return words.union(*map(_words_of_fixed_parts, parts))
