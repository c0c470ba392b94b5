"""Render profiles: what a recording's pictures are made with. Each is stored in full with what it rendered."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.sections import Count, Section, Whole
from sim_assets.common.textfiles import UnreadableText, read_yaml, validate
from sim_assets.episodes.formats.source.manifest import STANDARD_CAMERAS, check_cameras

Side = Annotated[int, Field(ge=16, le=4096, multiple_of=2)]
_RENDERER_HZ = 60


def _square(sides: list[int]) -> list[int]:
    if len(sides) != 2 or sides[0] != sides[1] or sides[0] < 640:
        raise ValueError("should be two equal numbers of at least 640.")
    return sides


def _all_five(names: list[str]) -> list[str]:
    if sorted(names) != sorted(STANDARD_CAMERAS):
        raise ValueError(f"should be these five, in any order: {', '.join(STANDARD_CAMERAS)}.")
    return names


_AnySize = Annotated[list[Side], Field(min_length=2, max_length=2)]
_AnyCameras = Annotated[list[str], AfterValidator(check_cameras)]


class JpegEncoding(Section):
    codec: Literal["jpeg"] = "jpeg"
    quality: Annotated[Count, Field(le=100)] = 95
    subsampling: Annotated[Literal["444"], BeforeValidator(str)] = "444"
    color_order: Literal["RGB"] = "RGB"


class Profile(Section):
    needs: ClassVar[str]

    name: Annotated[str, BeforeValidator(str)] = ""
    resolution: list[int] = [640, 640]
    camera_keys: list[str] = list(STANDARD_CAMERAS)
    rgb_encoding: JpegEncoding = JpegEncoding()

    @property
    def size(self) -> tuple[int, int]:
        return self.resolution[0], self.resolution[1]

    def require_rates(self, physics_hz: float, action_hz: float) -> None:
        """Refuses rates at which the renderer cannot deliver a frame per command."""

    def require_resolution(self, resolution: list[int] | None) -> None:
        if resolution not in (None, self.resolution):
            raise SimAssetsError(
                f"The resolution {resolution} conflicts with {self.resolution} of the profile `{self.name}`. "
                "Leave it out, or put it in a profile of your own."
            )

    def with_cameras(self, cameras: list[str] | None) -> "Profile":
        """A profile's own limits on its cameras are for what it records, not for what is asked of one render."""
        if not cameras:
            return self
        return self.model_copy(
            update={"camera_keys": validate(MujocoProfile, {"camera_keys": cameras}, "--cameras").camera_keys}
        )


class MujocoProfile(Profile):
    needs = "MuJoCo's renderer"

    name: Annotated[str, BeforeValidator(str)] = "mujoco"
    renderer: Literal["mujoco"] = "mujoco"
    resolution: _AnySize = [640, 640]
    camera_keys: _AnyCameras = list(STANDARD_CAMERAS)
    shadow_size: Annotated[Whole, Field(le=8192)] = 2048
    """The side of the shadow map; 0 for no shadows."""
    antialiasing_samples: Literal[0, 2, 4] = 4


class RtxProfile(Profile):
    """ManiGuard's profile. Most keys allow one value, and are there so that a recording states them."""

    needs = "an RTX renderer"

    name: Annotated[str, BeforeValidator(str)] = "high_fidelity"
    resolution: Annotated[list[Count], AfterValidator(_square)] = [640, 640]
    camera_keys: Annotated[list[str], AfterValidator(_all_five)] = list(STANDARD_CAMERAS)
    renderer: Literal["RaytracedLighting"] = "RaytracedLighting"
    denoiser: Literal["ray_reconstruction"] = "ray_reconstruction"
    tonemap: Literal["aces"] = "aces"
    render_deliveries: Count = 4
    glass_shadows: Literal["exclude_omniglass", "native"] = "exclude_omniglass"
    motion_blur: Literal[False] = False
    depth_of_field: Literal[False] = False
    frame_generation: Literal[False] = False

    def require_rates(self, physics_hz: float, action_hz: float) -> None:
        if physics_hz % _RENDERER_HZ or _RENDERER_HZ % action_hz:
            raise SimAssetsError(
                f"The profile `{self.name}` renders at {_RENDERER_HZ} Hz, which does not fit physics at "
                f"{physics_hz:g} Hz and control at {action_hz:g} Hz. Choose a multiple and a divisor of it."
            )


class OvrtxProfile(Profile):
    needs = "ovrtx"

    name: Annotated[str, BeforeValidator(str)] = "ovrtx"
    renderer: Literal["RealTimePathTracing"] = "RealTimePathTracing"
    resolution: _AnySize = [640, 640]
    camera_keys: _AnyCameras = list(STANDARD_CAMERAS)
    warmup_frames: Count = 2


BUILT_IN: dict[str, Profile] = {
    "mujoco": MujocoProfile(),
    "preview": MujocoProfile(name="preview", resolution=[256, 256], shadow_size=1024, antialiasing_samples=0),
    "high_fidelity": RtxProfile(),
    "ovrtx": OvrtxProfile(),
}


def _kind_of(document: Any, default: type[Profile]) -> type[Profile]:
    if not isinstance(document, dict):
        return default
    if document.get("renderer"):
        named: dict[str, type[Profile]] = {"mujoco": MujocoProfile, "RealTimePathTracing": OvrtxProfile}
        return named.get(str(document["renderer"]), RtxProfile)
    kinds: tuple[type[Profile], ...] = (MujocoProfile, RtxProfile, OvrtxProfile)
    for kind in kinds:
        if (
            document.get("name") == kind().name
            or document.keys() & kind.model_fields.keys() - Profile.model_fields.keys()
        ):
            return kind
    return default


def resolve_profile(selection: str, default: type[Profile] = MujocoProfile, relative_to: Path = Path()) -> Profile:
    """A built-in profile's name, or a YAML file. One with no key of a particular renderer is for `default`."""
    if selection in BUILT_IN:
        return BUILT_IN[selection]
    choices = f"Choose {', '.join(BUILT_IN)}, or the path of a YAML profile."
    if selection == "legacy":
        raise SimAssetsError(f"The profile `legacy` can no longer be rendered. {choices}")
    path = relative_to / Path(selection).expanduser()
    if not path.is_file():
        raise SimAssetsError(f"There is no render profile `{selection}`, and no such file. {choices}")
    document = read_yaml(path)
    kind = _kind_of(document, default)
    if isinstance(document, dict) and kind is not RtxProfile:
        document.setdefault("name", path.stem)
    return validate(kind, document, path)


def recorded_profile(document: Any, where: object) -> Profile:
    if document is None:
        raise SimAssetsError(f"{where}: records no render profile. Give one with --source-profile.")
    try:
        return validate(_kind_of(document, RtxProfile), document, f"{where}, `source_profile`")
    except UnreadableText as error:
        raise SimAssetsError(f"{error} Give another profile with --source-profile.") from None


def overrides(original: dict[str, Any] | None, used: Profile) -> dict[str, Any]:
    """Each key in which the profile that is used differs from the original, with both values."""
    before, after = original or {}, used.model_dump()
    return {
        key: {"original": before.get(key), "replacement": after.get(key)}
        for key in before | after
        if before.get(key) != after.get(key)
    }
