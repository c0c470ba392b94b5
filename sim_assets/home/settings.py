"""Everything a user can set, as read from a home's `sim_assets.yaml`. docs/settings.md describes each key."""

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
# `sim-assets run SOURCE` adds to `sources`. docs/settings.md lists every key.
version: 1
"""


def _known_format(name: str) -> str:
    from sim_assets.episodes.formats import all_formats

    if name not in all_formats():
        raise ValueError(f"there is no format `{name}`. Choose among: {', '.join(sorted(all_formats()))}.")
    return name


class Source(Section):
    path: LocalPath
    format: Annotated[str, AfterValidator(_known_format)] | None = None
    family: FolderName | None = None
    cameras: Annotated[list[str], AfterValidator(distinct)] | None = None
    state: Annotated[list[Text], Field(min_length=1)] | None = None
    action: Annotated[list[Text], Field(min_length=1)] | None = None
    colour_order: Literal["rgb", "bgr"] | None = None
    camera_order: Annotated[list[Text], AfterValidator(distinct)] | None = None
    skip_rows: Whole | None = None
    mirror: bool | None = None
    keep_failed: bool | None = None
    stage: Stage | None = None
    rerender: Rerender | None = None
    fps: Count | None = None
    prompt: Text | None = None
    accept: JqExpression | None = None


class Settings(Section):
    version: Literal[1] = 1
    sources: list[Source] = []
    accept: JqExpression | None = None
    keep_failed: bool = False
    exclude: list[Text] = []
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
