"""What a prim belongs to, for masks and looks."""

from functools import cache
from typing import Any

from pxr import Sdf, UsdGeom

from sim_assets.simulation.worker.messages import UNLABELLED, StageMessage

_LABELS = "semantics:labels:class"


class Names:
    def __init__(self, scene: StageMessage, stage: Any) -> None:
        self._stage = stage
        self._described = {Sdf.Path(path): label for path, label in scene["labels"].items()}
        self.thing = cache(self._thing)
        self._groups = {above for path in self._described for above in path.GetParentPath().GetAncestorsRange()}

    def _thing(self, prim: Any) -> str:
        """Its name in the description; or else its semantic class; or else the name of its outermost prim."""
        above = list(prim.GetPath().GetAncestorsRange())
        for path in above:
            if path in self._described:
                return self._described[path]
        for path in above:
            if label := _class_of(self._stage.GetPrimAtPath(path)):
                return label
        return next(iter(self.own(prim)), UNLABELLED)

    def own(self, prim: Any) -> list[str]:
        """The names from its outermost prim down to its own, without those that merely group things."""
        paths = prim.GetPath().GetPrefixes()
        while len(paths) > 1 and self._is_group(paths[0]):
            del paths[0]
        return [path.name for path in paths]

    def _is_group(self, path: Any) -> bool:
        prim = self._stage.GetPrimAtPath(path)
        is_world = prim == self._stage.GetDefaultPrim() or path.name.lower() == "world"
        return is_world or path in self._groups or prim.IsA(UsdGeom.Scope)


def _class_of(prim: Any) -> str | None:
    """As UsdSemantics has it, or Isaac Sim before version 5."""
    if prim.HasAttribute(_LABELS):
        return next(iter(prim.GetAttribute(_LABELS).Get() or ()), None)
    for attribute in prim.GetAuthoredPropertiesInNamespace("semantic"):
        name = attribute.GetName()
        if name.endswith(":semanticType") and attribute.Get() == "class" and prim.HasAttribute(f"{name[:-4]}Data"):
            return prim.GetAttribute(f"{name[:-4]}Data").Get()
    return None
