"""What users can set of exporting: the `export` and `screen` sections of the settings."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator

from sim_assets.common.sections import Amount, CameraNames, Count, Section, Sparse, Text
from sim_assets.media.codecs import Codec
from sim_assets.media.sizes import MAX_IMAGE_SIDE


def _even_size(size: list[int]) -> list[int]:
    if len(size) != 2 or any(side % 2 or side > MAX_IMAGE_SIDE for side in size):
        raise ValueError("should be an even height and an even width, such as 224 and 224.")
    return size


EvenSize = Annotated[list[Count], AfterValidator(_even_size)]


class Export(Section, Sparse):
    sparse = ("codec",)

    cameras: CameraNames | None = None
    state_field: Text = "policy_state"
    action_source: Text = "applied"
    resize: EvenSize | None = None
    codec: Codec | None = None


class CameraScreen(Section, Sparse):
    sparse = ("noise",)

    black: bool = True
    frozen: bool = True
    noise: bool | None = None
    """On, unless it is false."""
    black_level: Amount = 8
    frozen_level: Amount = 2
    min_motion: Amount = 0.05


class Screen(CameraScreen):
    cameras: dict[str, CameraScreen] = {}

    def of(self, camera: str) -> CameraScreen:
        """The general limits, with what is set for that camera."""
        own = self.cameras.get(camera, CameraScreen()).model_dump(exclude_unset=True)
        return CameraScreen(**self.model_dump(exclude={"cameras"}) | own)


@dataclass(frozen=True)
class ExportOptions:
    """Everything that steers the export of one episode, for the command and the asset alike."""

    export: Export
    screen: Screen | None
    """None lets black and frozen cameras through."""
    accepted: bool = True
    """Whether an acceptance rule chose the episode, as opposed to its being named by hand."""
    anew: bool = False
    """Encode even if an intact and current export is there."""
