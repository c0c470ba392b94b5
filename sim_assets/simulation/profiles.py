"""Render profiles: what a recording's pictures are made with. Each is stored in full with what it rendered."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from sim_assets.episodes.source.manifest import STANDARD_CAMERAS, check_cameras
from sim_assets.errors import SimAssetsError
from sim_assets.sections import Section
from sim_assets.textfiles import read_yaml, validate

Side = Annotated[int, Field(ge=16, le=4096, multiple_of=2)]


class JpegEncoding(Section):
    codec: Literal["jpeg"] = "jpeg"
    quality: Annotated[int, Field(ge=1, le=100)] = 95
    subsampling: Literal["444"] = "444"
    color_order: Literal["RGB"] = "RGB"


class Profile(Section):
    name: str = "mujoco"
    renderer: Literal["mujoco"] = "mujoco"
    resolution: Annotated[list[Side], Field(min_length=2, max_length=2)] = Field(default=[640, 640])
    camera_keys: Annotated[list[str], AfterValidator(check_cameras)] = Field(default=list(STANDARD_CAMERAS))
    shadow_size: Annotated[int, Field(ge=0, le=8192)] = 2048
    """The side of the shadow map; 0 for no shadows."""
    antialiasing_samples: Literal[0, 2, 4] = 4
    rgb_encoding: JpegEncoding = JpegEncoding()

    @property
    def size(self) -> tuple[int, int]:
        return self.resolution[0], self.resolution[1]


BUILT_IN = {
    "mujoco": Profile(),
    "preview": Profile(name="preview", resolution=[256, 256], shadow_size=1024, antialiasing_samples=0),
}


def resolve_profile(selection: str, relative_to: Path = Path()) -> Profile:
    """A built-in profile's name, or a YAML file whose missing keys are those of `mujoco`."""
    if selection in BUILT_IN:
        return BUILT_IN[selection]
    choices = f"Choose {' or '.join(BUILT_IN)}, or give the path of a YAML profile."
    if selection == "high_fidelity":
        raise SimAssetsError(f"The profile `high_fidelity` needs an RTX renderer, which MuJoCo is not. {choices}")
    path = relative_to / selection
    if not path.is_file():
        raise SimAssetsError(f"There is no render profile `{selection}`, and no such file. {choices}")
    document = read_yaml(path)
    if isinstance(document, dict):
        document.setdefault("name", path.stem)
    return validate(Profile, document, path)


def recorded_profile(document: dict[str, Any] | None, where: Path) -> Profile:
    if document is None:
        raise SimAssetsError(f"{where}: records no render profile. Give one with --source-profile.")
    return validate(Profile, document, f"{where}, `source_profile`")
