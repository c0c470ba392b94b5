"""What users can set of a recipe's `render` and `variants`."""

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
    """A camera of the scene or, with `position` and `look_at`, a new one."""
    position: Point | None = None
    """Where a new camera is, in metres."""
    look_at: Point | None = None
    """The point that it faces, in metres."""
    body: Text | None = None
    """The body that it rides on. `position` and `look_at` are then in that body's frame."""
    up: Point = [0, 0, 1]
    """Which way is up. A camera that looks along it has the x axis to its right."""
    fovy: Annotated[Amount, Field(ge=1, le=170)] = 45
    """Its vertical field of view, in degrees."""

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
    """`mujoco` or `mitsuba`. By default, that of the profile. One that is missing is an error: the other never stands
    in."""
    profile: Text | None = None
    """A built-in profile or a YAML file, whose cameras are not used. By default the recording's, if it is for that back
    end, and otherwise the back end's own."""
    cameras: RenderCameras | None = None
    """Names of the scene's cameras, and new cameras. By default the recorded ones, under their recorded names; with
    none, `agentview` or the scene's first."""
    resolution: Resolution | None = None
    """An even `[height, width]`, from 16 to 4,096. A wider picture shows more, where `resize` would stretch it. By
    default that of `profile`, else as recorded, else the recipe's `resize`."""


class LightRanges(Section):
    brightness: Range = [0.65, 1.35]
    """A factor for each light."""
    ambient: Range = [0.65, 1.35]
    """A factor for the headlight and its ambient light."""
    tint: Share = 0.25
    """The highest saturation of a light's colour, from 0 to 1."""
    direction_deg: Angle = 35
    """How far a light may swing about the place that it shines on."""


class MaterialRanges(Section):
    tint: Share = 0.7
    """How much of a random colour is mixed into a surface's own, and into the sky's."""
    gloss: Range = [0.5, 2]
    """A factor for a surface's specular strength."""
    textured: Share = 0.5
    """The chance that a surface gets another texture. Otherwise it is tinted."""
    textures: LocalPath | None = None
    """A folder of your own pictures, instead of the built-in checks, stripes, clouds and grain."""
    recolour: Patterns = []
    """Geoms, materials and bodies that change although they are not scenery: names or patterns."""
    keep: Patterns = []
    """Those that never change. It wins over `recolour`, and also takes `sky`."""


class CameraRanges(Section):
    position_m: Length = 0.03
    """How far a fixed camera may move."""
    carried_position_m: Length = 0.005
    """The same for a camera on a moving body, such as a wrist or a mobile base."""
    rotation_deg: Angle = 2
    """How far a camera may turn. One that follows a moving target goes on facing it."""
    zoom: Range = [1, 1]
    """A factor for its focal length."""

    @model_validator(mode="after")
    def _can_zoom(self) -> Self:
        if self.zoom[0] < 0.1:
            raise ValueError("has a `zoom` below 0.1. Give factors such as [0.95, 1.05].")
        return self


class Looks(Section):
    """The ranges that looks are drawn from."""

    vary: Annotated[list[Aspect], BeforeValidator(_listed), Field(min_length=1)] = list(get_args(Aspect))
    """What a look changes."""
    lights: LightRanges = LightRanges()
    materials: MaterialRanges = MaterialRanges()
    cameras: CameraRanges = CameraRanges()


class Variants(Looks):
    count: Annotated[Whole, Field(le=MAX_VARIANTS)] = 3
    """Variants of each episode, up to 1,000."""
    seed: Whole = 0
    """With the episode's id and the variant's number, it decides the look."""
