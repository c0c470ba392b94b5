"""The formats that episodes are recorded in. A new one is a module with a `base.Format`, and a line in `REGISTERED`."""

from collections.abc import Mapping
from functools import cache
from pkgutil import resolve_name

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.fingerprint import digest
from sim_assets.episodes.adjusting import adjusted, with_red_and_blue_swapped
from sim_assets.episodes.formats.base import Format
from sim_assets.episodes.model import Episode, Location, ReadOptions

# Raise when a reader gives other rows for the same recording, so that what was built from them is redone.
VERSION = 1

# The first format that recognises a file has it, so one that extends another stands before that one.
REGISTERED: tuple[str, ...] = (
    "sim_assets.episodes.formats.source.reader:SourceFormat",
    "sim_assets.episodes.formats.raw:RawFormat",
    "sim_assets.episodes.formats.maniskill.reader:ManiSkillFormat",
    "sim_assets.episodes.formats.robotwin.reader:RoboTwinFormat",
    "sim_assets.episodes.formats.aloha:AlohaFormat",
    "sim_assets.episodes.formats.robolab.reader:RoboLabFormat",
    "sim_assets.episodes.formats.teleop:TeleopFormat",
    "sim_assets.episodes.formats.isaaclab.reader:IsaacLabFormat",
    "sim_assets.episodes.formats.robosuite:LiberoFormat",
    "sim_assets.episodes.formats.robosuite:RobomimicFormat",
    "sim_assets.episodes.formats.robosuite:RobosuiteFormat",
    "sim_assets.episodes.formats.lerobot.format:LeRobotFormat",
)


@cache
def _load(classes: tuple[str, ...]) -> dict[str, Format]:
    loaded = (resolve_name(name)() for name in classes)
    return {format.name: format for format in loaded}


def all_formats() -> Mapping[str, Format]:
    """Every format by its name, in the order in which they are asked to recognise a file."""
    return _load(REGISTERED)


def format_named(name: str) -> Format:
    """The format that a `Location`, a manifest row or the user names."""
    known = all_formats()
    if name not in known:
        raise SimAssetsError(f"There is no format `{name}`. Choose among: {', '.join(sorted(known))}.")
    return known[name]


def read_episode(location: Location, options: ReadOptions | None = None) -> Episode:
    """Validates and reads one episode. Its pictures stay on disk until `Episode.frames` streams them.

    Args:
        location: Where the episode is, as `find_episodes` returns it.
        options: What to read, and what to fill in where the recording lacks it. By default, `ReadOptions()`.

    Returns:
        The episode, whether or not an acceptance rule would take it.

    Raises:
        EpisodeProblem: The episode is damaged, unfinished or empty, or does not suit `options`.
        SimAssetsError: Its files cannot be read just now.
    """
    options = options or ReadOptions()
    format = format_named(location.format)
    episode = format.read(location, options)
    if options.colour_order == "bgr" and not format.settles_colour_order:
        episode = with_red_and_blue_swapped(episode)
    return adjusted(episode, options)


def source_stamp(location: Location) -> str:
    """Changes whenever one of the episode's files might have, without reading any."""
    return format_named(location.format).stamp(location)


def episode_fingerprint(episode: Episode, known_content: str | None = None) -> str:
    """Covers the recording's content and every choice made in reading it, but not where it lies."""
    choices: list[object] = [
        episode.fps,
        episode.instruction,
        episode.state.source,
        episode.action.source,
        [camera.name for camera in episode.cameras],
    ]
    if episode.choices:
        choices.append(dict(episode.choices))
    if episode.row_instructions:
        choices.append(episode.row_instructions)
    return digest(VERSION, known_content or episode.content_digest(), choices)
