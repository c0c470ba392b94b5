"""What `source_episodes` knows of a recording, and how the assets after it get back to the recording itself."""

from __future__ import annotations

from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from sim_assets.common.errors import SourceUnavailable
from sim_assets.common.names import short_hash
from sim_assets.exports.layout import folder_name
from sim_assets.home.decisions import Named, Place
from sim_assets.home.partition import Partition
from sim_assets.home.rows import Row
from sim_assets.stages.base.stage import Fact
from sim_assets.stages.base.step import Step

if TYPE_CHECKING:
    from sim_assets.episodes.model import Episode, Location

_SHOWN_PROMPTS = 10


@dataclass
class Recorded:
    # Where it is, and what the settings say of its source.
    format: str = ""
    path: str = ""
    group: str | None = None
    stamp: str = ""
    source: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    """The fields of its `ReadOptions`."""
    keep_failed: bool = False
    rerender: dict[str, Any] | None = None
    """The fields of its source's `Rerender`, with the simulator's version and asset folders."""
    stage: dict[str, Any] | None = None
    """The fields of its source's `Stage`."""

    # What was known of it when it was last read. A damaged recording keeps these.
    episode_id: str | None = None
    inherited: list[str] = field(default_factory=list)
    """The rules that chose it under an earlier name: see `home.decisions`."""
    mount: str | None = None
    """The file system that holds it, if that is mounted below its source."""
    accepted_with: list[str] | None = None
    """Its cameras when it was accepted, if its files have changed since and it has not been judged again."""

    # What it holds, if it can be read.
    content: str | None = None
    stored: str | None = None
    """Its format's `stored_digests`, if that gives one."""
    success: bool | None = None
    fault: str | None = None
    """A sentence on how it failed."""
    steps: int | None = None
    fps: int | None = None
    cameras: list[str] = field(default_factory=list)
    prompt: str | None = None
    simulator: str = ""
    env_config: str | None = None
    """The hash of its `env_cfg.json`."""
    unrenderable: str | None = None
    """Why its states cannot be rendered."""

    def mark(self) -> str:
        """Changes whenever anything in the recording may have, also what `content` does not cover."""
        return self.stored or self.stamp

    hides_markers: bool = False
    """With `rerender`: whether its model shows markers that are not drawn. The first release drew them."""

    def rendering(self) -> dict[str, Any] | None:
        """What the fingerprints of its rendered pictures cover."""
        return self.rerender | {"markers": "hidden"} if self.rerender and self.hides_markers else self.rerender


def named(partition: Partition, row: Row[Recorded]) -> Named:
    details = row.details
    place = Place(details.path, details.group, details.format, details.stamp)
    return Named(partition, row.name, details.episode_id, place, details.inherited)


def export_folder_name(key: str, keys: Container[str]) -> str:
    """Of the episode with that key, among all the `keys` of its task."""
    shares_its_name = f"attempt_{key}" in keys
    return f"{folder_name(key)}_{short_hash(key)}" if shares_its_name else folder_name(key)


def instructions(prompts: Iterable[str | None]) -> dict[str, Fact]:
    """The first few distinct ones, for `Stage.facts`."""
    distinct = sorted({prompt for prompt in prompts if prompt})
    return {"instructions": "\n".join(distinct[:_SHOWN_PROMPTS])} if distinct else {}


def location_of(step: Step, row: Row[Recorded]) -> Location:
    from sim_assets.episodes.model import Location

    return Location(row.details.format, step.home.root / row.details.path, *step.partition, row.details.group)


def unchanged_location(step: Step, row: Row[Recorded]) -> Location:
    """Raises `SourceUnavailable` if the recording is not as the row saw it, since outputs are described by the row."""
    from sim_assets.episodes.formats import source_stamp

    location = location_of(step, row)
    if source_stamp(location) != row.details.stamp:
        raise SourceUnavailable(
            f"{location}: is gone, or has changed since `source_episodes` saw it. It waits for the next run."
        )
    return location


def reopen(step: Step, row: Row[Recorded]) -> Episode:
    from sim_assets.episodes.formats import read_episode
    from sim_assets.episodes.model import ReadOptions

    return read_episode(unchanged_location(step, row), ReadOptions(**row.details.options))
