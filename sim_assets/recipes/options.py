"""What users can set of a recipe: an entry of the `recipes` section."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from sim_assets.common.sections import Count, JqExpression, LocalPath, Section, Text
from sim_assets.datasets.options import Datasets, Validation
from sim_assets.episodes.rule_keys import with_known_keys
from sim_assets.exports.options import EvenSize
from sim_assets.media.codecs import Codec
from sim_assets.publishing.targets import BadTarget, parse_target
from sim_assets.recipes.render_options import Render, Variants

FeatureGroup = Literal["depth", "segmentation", "calibration", "eef_pose", "object_poses", "rewards", "subtasks"]
FEATURE_GROUPS: tuple[FeatureGroup, ...] = get_args(FeatureGroup)

_FEATURE_NAME = re.compile(r"\w[\w.-]{0,119}")


def is_family(pattern: str, family: str) -> bool:
    return family == pattern or fnmatchcase(family, pattern)


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _each_once(names: list[str]) -> list[str]:
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"has `{twice[0]}` twice. Give each name once.")
    return names


def _require_feature_names(names: Iterable[str]) -> None:
    for name in names:
        if not _FEATURE_NAME.fullmatch(name):
            raise ValueError(f"has `{name}`, which cannot name a feature. Use letters, digits, `_`, `-` and `.`.")


def _keeping_their_names(value: Any) -> Any:
    value = _listed(value)
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        return {name: name for name in _each_once(value)}
    return value


def _camera_names(cameras: dict[str, str]) -> dict[str, str]:
    _require_feature_names(cameras.values())
    return cameras


def _extra_names(extra: dict[str, str]) -> dict[str, str]:
    _require_feature_names(extra)
    return extra


def _publishable(target: str) -> str:
    try:
        parse_target(target)
    except BadTarget as error:
        raise ValueError(error.fault) from None
    return target


Texts = Annotated[list[Text], BeforeValidator(_listed), Field(min_length=1), AfterValidator(_each_once)]
Cameras = Annotated[dict[Text, Text], BeforeValidator(_keeping_their_names), AfterValidator(_camera_names)]


class State(Section):
    signals: Texts | None = Field(default=None, alias="from")
    """The signals that form the state, joined in this order. By default, the state as exported."""
    names: Texts | None = None
    """A name for each dimension. By default, as recorded."""


class Action(State):
    absolute: bool | None = None
    """Whether the action is a target, and not a change. That is known already of joint targets and `actions_abs`."""


class Recipe(Section):
    families: Texts
    """The families to take episodes from: names, or patterns with `*`."""
    where: Annotated[JqExpression, AfterValidator(with_known_keys)] | None = None
    """A jq expression that chooses among their accepted episodes."""
    drop_duplicates: bool = False
    """Take only one of the episodes that have the same states, actions, pictures and instructions."""

    cameras: Cameras | None = None
    """A list of recorded names, or a mapping from each to its name in the dataset; `[]` for none. By default, as
    exported."""
    resize: EvenSize | None = None
    """An even `[height, width]`. The aspect ratio is not kept. By default, as exported."""
    fps: Count | None = None
    """A lower rate, which must divide the recorded one."""
    codec: Codec | None = None
    """`h264`, `hevc` or `av1`. By default, as exported."""
    robot_type: Text | None = None
    """The robot's name in `meta/info.json`. By default, as recorded."""
    state: State = State()
    action: Action = Action()
    """Takes `from` and `names`, as `state` does."""
    features: Annotated[list[FeatureGroup], BeforeValidator(_listed)] = []
    """Any of `depth`, `segmentation`, `calibration`, `eef_pose`, `object_poses`, `rewards` and `subtasks`."""
    extra: Annotated[dict[Text, Text], AfterValidator(_extra_names)] = {}
    """A mapping from a name in the dataset to any recorded signal."""
    trim_idle: bool = False
    """Cut the rows at both ends in which nothing moves."""
    like: LocalPath | None = None
    """The folder of a LeRobot dataset that this one must merge with."""
    render: Render | None = None
    """Render the pictures from the recorded states. `{}` renders them as they were recorded."""
    variants: Variants | None = None
    """Add copies of each episode under other looks. `{}` takes every default."""

    tracing: bool | None = None
    """Whether to keep the columns that lead from a row to its recording. By default yes or, with `like`, as in that
    dataset."""
    layout: Literal["packed", "per_episode"] | None = None
    """`packed` or `per_episode`. By default `packed`, except for v2.1."""
    format: Literal["v3.0", "v2.1"] | None = None
    """Replaces `datasets.format`. v2.1 has no depth, subtasks or packed layout."""
    names: Literal["lerobot", "maniguard"] | None = None
    """Replaces `datasets.names`."""
    validation: Validation | None = None
    """Replaces `datasets.validation`, and takes the same keys."""
    keep_versions: Count | None = None
    """Replaces `datasets.keep_versions`."""
    publish: Annotated[Text, AfterValidator(_publishable)] | None = None
    """A folder, `s3://…` or `hf://datasets/OWNER/NAME`, to which each new version is copied."""

    @model_validator(mode="after")
    def _has_one_kind_of_mask(self) -> Self:
        if self.variant_count and self.render is None and "segmentation" in self.features:
            raise ValueError(
                "has `variants` and `segmentation`, but recorded masks have other ids than rendered ones. "
                "Add `render: {}` to have all of them rendered."
            )
        return self

    @property
    def variant_count(self) -> int:
        return self.variants.count if self.variants else 0

    @property
    def needs_renders(self) -> bool:
        return self.render is not None or self.variant_count > 0

    @property
    def reads_signals(self) -> bool:
        """Whether it may take more from a recording than the episode's export has."""
        return bool(self.features or self.extra or self.state.signals or self.action.signals or self.like)

    def replaces_pictures(self, has_cameras: bool) -> bool:
        """Whether an episode itself is rendered, besides its variants. One with no pictures has to be."""
        return self.render is not None or (self.variant_count > 0 and not has_cameras)

    def __contains__(self, family: object) -> bool:
        """Whether it takes episodes of that family."""
        return any(is_family(pattern, str(family)) for pattern in self.families)

    def reads_score(self, name: str) -> bool:
        """Whether `where` may read that score. Those that depend on more than the episode are worked out only then."""
        return name in (self.where or "")

    def datasets(self, general: Datasets) -> Datasets:
        """The `datasets` section with the recipe's own keys in place of the general ones."""
        keys = ("format", "names", "validation", "keep_versions")
        own = {key: getattr(self, key) for key in keys if getattr(self, key) is not None}
        can_be_packed = own.get("format", general.format) != "v2.1"
        layout = self.layout or ("packed" if can_be_packed else "per_episode")
        return general.model_copy(update=own | {"layout": layout, "combined": {}})
