"""Render profiles: what a recording's pictures are made with. Each is stored in full with what it rendered.

Each back end brings its own kind of profile. This module holds what they share, and reads profile files.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypedDict

from pydantic import AfterValidator, BeforeValidator, Field, create_model

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.sections import Count, Section
from sim_assets.common.textfiles import UnreadableText, read_yaml, validate
from sim_assets.episodes.formats.source.manifest import STANDARD_CAMERAS, check_cameras
from sim_assets.simulation.backends.registry import all_backends

Name = Annotated[str, BeforeValidator(str)]
Side = Annotated[int, Field(ge=16, le=4096, multiple_of=2)]
AnySize = Annotated[list[Side], Field(min_length=2, max_length=2)]
AnyCameras = Annotated[list[str], AfterValidator(check_cameras)]


class JpegEncoding(Section):
    codec: Literal["jpeg"] = "jpeg"
    quality: Annotated[Count, Field(le=100)] = 95
    subsampling: Annotated[Literal["444"], BeforeValidator(str)] = "444"
    color_order: Literal["RGB"] = "RGB"


class _Cameras(Section):
    camera_keys: AnyCameras


class Profile(Section):
    """A subclass gives `name` a default, and adds `renderer`, a literal that no other kind of profile has."""

    needs: ClassVar[str]
    """Its renderer, in words."""
    named_after_file: ClassVar[bool] = True
    """Whether a file with no `name` gives the profile its own."""

    name: Name = ""
    resolution: AnySize = [640, 640]
    camera_keys: AnyCameras = list(STANDARD_CAMERAS)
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

    def with_resolution(self, resolution: Sequence[int] | None) -> Self:
        """Returns a copy of that size, if any. Refuses one that its renderer cannot give."""
        if not resolution:
            return self
        return validate(type(self), self.model_dump() | {"resolution": list(resolution)}, "--resolution")

    def for_repeat(self, number: int) -> Self:
        """Returns the profile of that repeat, from 1: the same pictures with other noise."""
        return self

    def with_cameras(self, cameras: Sequence[str] | None) -> Self:
        """Returns a copy with those cameras, if any. The profile's own limits on its cameras do not apply to them."""
        if not cameras:
            return self
        checked = validate(_Cameras, {"camera_keys": list(cameras)}, "--cameras")
        return self.model_copy(update={"camera_keys": checked.camera_keys})


class Override(TypedDict):
    original: Any
    replacement: Any


def resolve_profile(selection: str, default: type[Profile], relative_to: Path = Path()) -> Profile:
    """Returns the built-in profile of that name, or reads a YAML file.

    A file with no key of a particular renderer is of the kind `default`.
    """
    built_in = {profile.name: profile for backend in all_backends() for profile in backend.named_profiles()}
    if selection in built_in:
        return built_in[selection]
    choices = f"Choose {', '.join(built_in)}, or the path of a YAML profile."
    if selection == "legacy":
        raise SimAssetsError(f"The profile `legacy` can no longer be rendered. {choices}")
    path = relative_to / Path(selection).expanduser()
    if not path.is_file():
        raise SimAssetsError(f"There is no render profile `{selection}`, and no such file. {choices}")
    document = read_yaml(path)
    kind = _kind_of(document, default, path)
    if isinstance(document, dict) and kind.named_after_file:
        document.setdefault("name", path.stem)
    return validate(kind, document, path)


def recorded_profile(document: Any, default: type[Profile], where: object) -> Profile:
    """Returns the profile that a recording states. Refuses one that is missing or cannot be rendered."""
    if document is None:
        raise SimAssetsError(f"{where}: records no render profile. Give one with --source-profile.")
    where = f"{where}, `source_profile`"
    try:
        return validate(_kind_of(document, default, where), document, where)
    except UnreadableText as error:
        raise SimAssetsError(f"{error} Give another profile with --source-profile.") from None


def overrides(original: dict[str, Any], used: Profile) -> dict[str, Override]:
    """Returns each key in which the profile that is used differs from the original."""
    after = used.model_dump()
    return {
        key: Override(original=original.get(key), replacement=after.get(key))
        for key in original | after
        if original.get(key) != after.get(key)
    }


def _kind_of(document: Any, default: type[Profile], where: object) -> type[Profile]:
    """Goes by `renderer`, and refuses an unknown one; without it, by the name and the keys that kinds add."""
    if not isinstance(document, dict):
        return default
    kinds = {backend.profile.model_fields["renderer"].default: backend.profile for backend in all_backends()}
    renderer = document.get("renderer")
    if renderer is not None:
        if str(renderer) not in kinds:
            known: Any = Literal[tuple(kinds)]
            validate(create_model("Renderer", renderer=(known, ...)), document, where)
        return kinds[renderer]

    def likeness(kind: type[Profile]) -> int:
        own_keys = kind.model_fields.keys() - Profile.model_fields.keys()
        return len(document.keys() & own_keys) + (document.get("name") == kind.model_fields["name"].default)

    return max([default, *kinds.values()], key=likeness)
