"""Everything a user can set, as read from a home's `sim_assets.yaml`.

The docstring under each setting, here and in the sections' own modules, is its entry in docs/reference/settings.md.
After a change, run scripts/write-settings.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from sim_assets.common.sections import Count, FolderName, JqExpression, LocalPath, Section, Text, Whole, distinct
from sim_assets.common.textfiles import read_yaml, validate, write_yaml
from sim_assets.datasets.options import Datasets
from sim_assets.evaluation.options import WatchedCheckpoints, named_apart
from sim_assets.exports.options import Export, Screen
from sim_assets.home.options import Automation, Cluster, Ui
from sim_assets.qa.options import Gifs, Tolerances, WatchedCaptures
from sim_assets.recipes.options import Recipe
from sim_assets.simulation.options import Collection, DebugViews, Renders, Replays, Rerender, Simulator, Stage

TEMPLATE = """\
# Settings of this sim_assets home. The commands, the UI and the sensor all read this file.
# `sim-assets run SOURCE` adds to `sources`. docs/reference/settings.md lists every key.
version: 1
"""


def _known_format(name: str) -> str:
    from sim_assets.episodes.formats import all_formats

    if name not in all_formats():
        raise ValueError(f"there is no format `{name}`. Choose among: {', '.join(sorted(all_formats()))}.")
    return name


class Source(Section):
    path: LocalPath
    """A folder or file to search for episodes. A source inside another inherits the keys that it does not state."""
    format: Annotated[str, AfterValidator(_known_format)] | None = None
    """The format of files that do not show theirs, such as `libero`. A file that does show one is read as that, with a
    warning."""
    family: FolderName | None = None
    """One family for all of its episodes. By default, families are named after files and folders."""
    cameras: Annotated[list[str], AfterValidator(distinct)] | None = None
    """The cameras to read; `[]` for none. By default, all but a spectator's."""
    state: Annotated[list[Text], Field(min_length=1)] | None = None
    """The arrays of a demo that form its state, such as `[obs/eef_pos, obs/gripper_pos]`. By default the format
    decides."""
    action: Annotated[list[Text], Field(min_length=1)] | None = None
    """The arrays of a demo that form its action, such as `[actions_abs]`. By default the format decides."""
    colour_order: Literal["rgb", "bgr"] | None = None
    """`bgr` if the pictures are stored with red and blue swapped, `rgb` if not. By default the format decides."""
    camera_order: Annotated[list[Text], AfterValidator(distinct)] | None = None
    """The cameras of RoboLab's side-by-side video, from the left. By default, as in `env_cfg.json`."""
    skip_rows: Whole | None = None
    """How many rows to drop at the start of each episode, such as one whose picture is left over from the episode
    before."""
    mirror: bool | None = None
    """Swap left and right in pictures, depth and masks. States and actions stay, and calibration is left out."""
    keep_failed: bool | None = None
    """Replaces the general `keep_failed` for this source."""
    stage: Stage | None = None
    """The USD stage in which its Isaac Lab or RoboLab demos are rendered and replayed. Without one, they cannot be
    rendered."""
    rerender: Rerender | None = None
    """For robosuite, robomimic and LIBERO demos: export pictures that are rendered from the recorded states, instead of
    the stored ones."""
    fps: Count | None = None
    """The rate of recordings that hold none, or the nearest whole one for a rate that is not whole. A recorded whole
    rate is kept, with a warning."""
    prompt: Text | None = None
    """The instruction for recordings that hold none. A recorded one is kept, with a warning. With neither, the task's
    name is used, with a warning."""
    accept: JqExpression | None = None
    """Replaces the general `accept` for this source."""


class Settings(Section):
    version: Literal[1] = 1
    """The version of this file's format."""
    sources: list[Source] = []
    accept: JqExpression | None = None
    """The acceptance rule: a jq expression that says whether an episode is wanted. Each format has its own default."""
    keep_failed: bool = False
    """Accept failed episodes too, and give the dataset a `success` column."""
    exclude: list[Text] = []
    """Episodes to leave out: their ids, or patterns with `*` for `family/task/name`, `family/task` or `family`."""
    export: Export = Export()
    screen: Screen = Screen()
    datasets: Datasets = Datasets()
    recipes: dict[FolderName, Recipe] = {}
    collect: list[Collection] = []
    simulators: dict[str, Simulator] = {}
    renders: Renders = Renders()
    replays: Replays = Replays()
    debug_views: DebugViews = DebugViews()
    captures: list[WatchedCaptures] = []
    qa: Tolerances = Tolerances()
    gifs: Gifs = Gifs()
    checkpoints: Annotated[list[WatchedCheckpoints], AfterValidator(named_apart)] = []
    automation: Automation = Automation()
    cluster: Cluster | None = None
    ui: Ui = Ui()


def read_options(settings: Settings, source: Source) -> dict[str, Any]:
    """The `ReadOptions` of a source's episodes. They are stored, and an episode is read again when they change."""
    only_if_set = source.model_dump(include={"action", "camera_order", "colour_order", "skip_rows", "mirror"})
    return {
        **{key: value for key, value in only_if_set.items() if value},
        **source.model_dump(include={"fps", "prompt", "state"}),
        **settings.export.model_dump(include={"state_field", "action_source"}),
        "cameras": [] if source.rerender else source.cameras,
        "viewport": "viewport" in (settings.export.cameras or ()),
    }


def load_settings(path: Path) -> Settings:
    return validate(Settings, read_yaml(path), path) if path.exists() else Settings()


@contextmanager
def editing_settings(path: Path) -> Iterator[Any]:
    """The file's document, to change in place. The user's comments and order stay."""
    document = read_yaml(path) if path.exists() else {}
    before = validate(Settings, document, path)
    yield document
    if validate(Settings, document, path) != before:
        write_yaml(path, document)
