"""A model's textures, height fields and meshes, as a script changes them. A renderer keeps copies of these."""

from collections.abc import Mapping

import mujoco
import numpy as np

Arrays = Mapping[str, np.ndarray]


def _arrays(model: mujoco.MjModel) -> dict[str, np.ndarray]:
    """The model's own memory, under names such as `tex_data/2`."""
    texels = model.tex_width.astype(np.int64) * model.tex_height * model.tex_nchannel
    spans = {
        "tex_data": (model.tex_adr, texels),
        "hfield_data": (model.hfield_adr, model.hfield_nrow * model.hfield_ncol),
        "mesh_vert": (model.mesh_vertadr, model.mesh_vertnum),
        "mesh_normal": (model.mesh_normaladr, model.mesh_normalnum),
        "mesh_texcoord": (model.mesh_texcoordadr, model.mesh_texcoordnum),
    }
    return {
        f"{field}/{index}": getattr(model, field)[start : start + count]
        for field, (starts, counts) in spans.items()
        for index, (start, count) in enumerate(zip(starts, counts, strict=True))
        if count
    }


class Assets:
    """They can be very large, so they are copied only where a script may change them, or a recording has."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self._live = _arrays(model)
        self._seen: dict[str, bytearray] = {}
        """As bytes, which compare many times faster."""
        self._pristine: dict[str, np.ndarray] = {}
        self.revision = 0
        """Rises whenever any of them changes."""

    def ever_changed(self) -> list[tuple[str, int]]:
        """The model's field and the index, of each that a renderer may have to read again."""
        return [(field, int(index)) for field, _, index in (name.partition("/") for name in self._pristine)]

    def watch(self) -> None:
        self._seen = {name: bytearray(array.data) for name, array in self._live.items()}

    def notice(self) -> bool:
        """Whether a script has changed any since the last look. `watch` comes first."""
        changed = [name for name, seen in self._seen.items() if seen != self._live[name].data]
        for name in changed:
            self._pristine.setdefault(name, self._as_seen(name))
            self._seen[name] = bytearray(self._live[name].data)
        self.revision += bool(changed)
        return bool(changed)

    def changes(self) -> dict[str, np.ndarray]:
        """All that have been noticed, as they were then."""
        return {name: self._as_seen(name) for name in self._pristine}

    def fits(self, changes: object) -> bool:
        return isinstance(changes, dict) and all(
            name in self._live and isinstance(array, np.ndarray) and array.shape == self._live[name].shape
            for name, array in changes.items()
        )

    def restore(self, changes: Arrays) -> None:
        """Takes what `changes` gave. All others are put back as the scene has them."""
        for name, wanted in {**self._pristine, **changes}.items():
            live = self._live[name]
            if not np.array_equal(live, wanted):
                self._pristine.setdefault(name, live.copy())
                live[...] = wanted
                self.revision += 1

    def _as_seen(self, name: str) -> np.ndarray:
        return np.frombuffer(self._seen[name], self._live[name].dtype).reshape(self._live[name].shape)
