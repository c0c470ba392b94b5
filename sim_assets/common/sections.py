"""What settings, profiles and options are made of: a strict mapping, and the kinds of value in it."""

from typing import Annotated, Any, ClassVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.expressions import ExpressionFailed, require_compiles
from sim_assets.common.names import safe_name
from sim_assets.common.paths import local_path


def _compiles(expression: str) -> str:
    try:
        require_compiles(expression)
    except ExpressionFailed as cause:
        raise ValueError(f"is not a jq expression: {cause}. Correct it, or remove it for the default.") from None
    return expression


def _folder_name(name: str) -> str:
    if safe_name(name) != name:
        raise ValueError("cannot name a folder. Leave out / \\ | , [ ] and any leading dot.")
    return name


def _on_this_machine(path: str) -> str:
    try:
        local_path(path)
    except SimAssetsError as error:
        raise ValueError(f"cannot be used: {error}") from None
    return path


def distinct(names: list[str]) -> list[str]:
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"names `{name}` twice. List each one once.")
    return names


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, but is {str(value).lower()}.")
    return value


JqExpression = Annotated[str, AfterValidator(_compiles)]
Count = Annotated[int, BeforeValidator(_not_boolean), Field(gt=0)]
Amount = Annotated[float, BeforeValidator(_not_boolean), Field(ge=0, allow_inf_nan=False)]
Text = Annotated[str, Field(min_length=1)]
LocalPath = Annotated[Text, AfterValidator(_on_this_machine)]
FolderName = Annotated[str, AfterValidator(_folder_name)]
CameraNames = Annotated[list[str], Field(min_length=1), AfterValidator(distinct)]
Whole = Annotated[int, BeforeValidator(_not_boolean), Field(ge=0)]


class Sparse(BaseModel):
    """Leaves its `sparse` fields out of a dump while they are None, so that adding one changes no file or digest."""

    model_config = ConfigDict(defer_build=True)
    sparse: ClassVar[tuple[str, ...]] = ()

    @model_serializer(mode="wrap")
    def _without_unused(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if value is not None or key not in self.sparse}


class Section(BaseModel):
    """A mapping whose unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_default(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {key: item for key, item in value.items() if item is not None or key not in cls.model_fields}
