"""What users can set of a recipe's `render` and `variants`. docs/variants.md describes each key."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from sim_assets.common.sections import Amount, Count, LocalPath, Section, Text, Whole, distinct

Aspect = Literal["lights", "materials", "cameras"]
MAX_VARIANTS = 1000


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _as_range(value: Any) -> Any:
    return [value, value] if isinstance(value, int | float) else value


def _rising(ends: list[float]) -> list[float]:
    if len(ends) != 2 or ends[0] > ends[1]:
        raise ValueError("should be one number, or the lowest and then the highest, such as [0.8, 1.2].")
    return ends


def _named(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


Range = Annotated[list[Annotated[Amount, Field(le=100)]], BeforeValidator(_as_range), AfterValidator(_rising)]
Share = Annotated[Amount, Field(le=1)]
Angle = Annotated[Amount, Field(le=180)]
Length = Annotated[Amount, Field(le=100)]
Point = Annotated[list[Annotated[float, Field(ge=-1e6, le=1e6)]], Field(min_length=3, max_length=3)]
Patterns = Annotated[list[Text], BeforeValidator(_listed)]
Resolution = Annotated[list[Annotated[Count, Field(ge=16, le=4096, multiple_of=2)]], Field(min_length=2, max_length=2)]


class RenderCamera(Section):
    """One of the scene's if it has only a name, and otherwise a new one."""

    name: Text
    position: Point | None = None
    look_at: Point | None = None
    body: Text | None = None
    up: Point = [0, 0, 1]
    fovy: Annotated[Amount, Field(ge=1, le=170)] = 45

    @model_validator(mode="after")
    def _is_placed(self) -> Self:
        if self.model_fields_set != {"name"} and (not self.position or self.look_at in (None, self.position)):
            raise ValueError("is a new camera, which needs a `position` and another point to `look_at`.")
        return self


def _each_camera_once(cameras: list[RenderCamera]) -> list[RenderCamera]:
    distinct([camera.name for camera in cameras])
    return cameras


RenderCameras = Annotated[
    list[Annotated[RenderCamera, BeforeValidator(_named)]],
    BeforeValidator(_listed),
    Field(min_length=1),
    AfterValidator(_each_camera_once),
]


class Render(Section):
    backend: Text | None = None
    profile: Text | None = None
    cameras: RenderCameras | None = None
    resolution: Resolution | None = None


class LightRanges(Section):
    brightness: Range = [0.65, 1.35]
    ambient: Range = [0.65, 1.35]
    tint: Share = 0.25
    direction_deg: Angle = 35


class MaterialRanges(Section):
    tint: Share = 0.7
    gloss: Range = [0.5, 2]
    textured: Share = 0.5
    textures: LocalPath | None = None
    recolour: Patterns = []
    keep: Patterns = []


class CameraRanges(Section):
    position_m: Length = 0.03
    carried_position_m: Length = 0.005
    rotation_deg: Angle = 2
    zoom: Range = [1, 1]

    @model_validator(mode="after")
    def _can_zoom(self) -> Self:
        if self.zoom[0] < 0.1:
            raise ValueError("has a `zoom` below 0.1. Give factors such as [0.95, 1.05].")
        return self


class Looks(Section):
    """The ranges that looks are drawn from."""

    vary: Annotated[list[Aspect], BeforeValidator(_listed), Field(min_length=1)] = list(get_args(Aspect))
    lights: LightRanges = LightRanges()
    materials: MaterialRanges = MaterialRanges()
    cameras: CameraRanges = CameraRanges()


class Variants(Looks):
    count: Annotated[Whole, Field(le=MAX_VARIANTS)] = 3
    seed: Whole = 0
