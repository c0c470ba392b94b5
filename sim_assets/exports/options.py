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
    """The cameras to export, in this order, for every source. By default, all that are read."""
    state_field: Text = "policy_state"
    """The array that is the state: one of a source episode's `robot` group, or of a demo."""
    action_source: Text = "applied"
    """For a source episode, `applied`, `raw` or `transformed`. For a demo, one of its arrays."""
    resize: EvenSize | None = None
    """An even `[height, width]`. The aspect ratio is not kept."""
    codec: Codec | None = None
    """`h264`, `hevc` or `av1`, for all videos. By default a LeRobot source keeps its own, and the rest get `h264`."""


class CameraScreen(Section, Sparse):
    sparse = ("noise",)

    black: bool = True
    """Hold out an episode that has a black camera."""
    frozen: bool = True
    """Hold out an episode that has a frozen camera."""
    noise: bool | None = None
    """Warn of a camera that shows only noise. On, unless it is `false`."""
    black_level: Amount = 8
    """The brightness, of 255, up to which a picture counts as black."""
    frozen_level: Amount = 2
    """The change in brightness, of 255, up to which a picture counts as frozen."""
    min_motion: Amount = 0.05
    """How far a state value must move for a still picture to count as frozen."""


class Screen(CameraScreen):
    cameras: dict[str, CameraScreen] = {}
    """A mapping from a camera's name to any of the keys above, for that camera alone."""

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
