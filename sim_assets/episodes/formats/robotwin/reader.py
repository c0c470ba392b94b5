"""RoboTwin's recordings: a file per episode in a folder `data`, with its instructions and a preview beside that."""

import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sim_assets.common.errors import InvalidEpisode
from sim_assets.common.textfiles import UnreadableText, parse_json, read_json_object
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.robotwin.layouts import FrameLayout, Layout, PairLayout
from sim_assets.episodes.formats.stated_outcomes import outcome_in_name
from sim_assets.episodes.formats.trajectories.files import EpisodeFileFormat
from sim_assets.episodes.formats.trajectories.jpegs import JpegStack, stored_picture
from sim_assets.episodes.formats.trajectories.outline import Outline
from sim_assets.episodes.formats.trajectories.reading import Trajectory
from sim_assets.episodes.model import Episode, Location, ReadOptions
from sim_assets.media import jpeg, probe

_TRUE_COLOUR = b"XPL-RGB1"
"""The comment by which newer writers mark a JPEG whose red and blue are not swapped."""
_CONFIGURATION = re.compile(r"demo_.+|.*(?:^|_)(?:clean|randomized)(?:_[0-9]+)?")
_ROBOT = re.compile(r"(?i)aloha.agilex|arx.x5|franka(?:.panda)?|piper|ur5(?:.wsg)?")
_PREVIEWED = ("observation/head_camera/rgb", "vision/cam_head/colors")
# In levels of 255. Coding noise alone is about 2.
_CLEAR_DIFFERENCE = 4


class RoboTwinFormat(EpisodeFileFormat):
    name = "robotwin"
    settles_colour_order = True

    def recognises(self, outline: Outline) -> bool:
        return outline.has("joint_action") or outline.has("data_format_version", "state")

    def resembles(self, outline: Outline) -> bool:
        return self.recognises(outline) or outline.has("endpose") or outline.has("vision", "state")

    def is_named_like_own(self, path: Path) -> bool:
        return path.parent.name == "data" and re.fullmatch(r"episode_?[0-9]+\.hdf5", path.name) is not None

    def family_and_task(self, folder: Path) -> tuple[str, str]:
        """For `<task>/<configuration>`, `<task>/<robot>` and `<configuration>/<task>/<robot>`."""
        is_robot = _ROBOT.fullmatch(folder.name)
        if not is_robot and not _CONFIGURATION.fullmatch(folder.name):
            return folder.name, folder.name
        task = folder.parent
        parts = [task.name, folder.name]
        if is_robot and _CONFIGURATION.fullmatch(task.parent.name):
            parts.insert(1, task.parent.name)
        return "_".join(parts), task.name

    def files(self, location: Location) -> Sequence[Path]:
        return [location.path, *_instruction_files(location.path)]

    def read_file(self, file: h5py.File, location: Location, options: ReadOptions) -> Episode:
        trajectory = Trajectory(file, location, options, w_first=_is_pose)
        layout: Layout = PairLayout(trajectory) if trajectory.under("state") else FrameLayout(trajectory)
        instructions, unseen = _instructions(trajectory)
        if len(instructions) > 1:
            trajectory.warnings.append(
                "Of an episode's wordings, the first is its instruction. Acceptance rules see all as `.instructions`."
            )
        return trajectory.episode(
            choices=_take_cameras(trajectory, layout),
            fps=layout.rate(),
            state=trajectory.chosen_state() or layout.state(),
            action=trajectory.chosen_action() or layout.action(),
            own_actions=layout.own_actions,
            instruction=instructions[0] if instructions else None,
            success=outcome_in_name(location.path) is not False,  # the collector keeps nothing else
            why_unknown="",
            features=layout.features_in,
            metadata={"layout": layout.name, "instructions": instructions, "unseen_instructions": unseen},
            provenance={"simulator": "robotwin"},
        )


def _is_pose(name: str) -> bool:
    return name.endswith(("endpose", "_poses"))


def _instruction_files(path: Path) -> list[Path]:
    return [path.parent.parent / folder / f"{path.stem}.json" for folder in ("instructions", "instruction")]


def _instructions(trajectory: Trajectory) -> tuple[list[str], list[str]]:
    """The wordings for training, and those that RoboTwin holds back for evaluation."""
    beside: dict[str, Any] = {}
    for path in _instruction_files(trajectory.location.path):
        if path.exists():
            with hdf5.blaming(path):
                beside = read_json_object(path)
    stored = [text for name in ("instructions", "instruction") for text in trajectory.texts(name)]
    inside = [wording for text in stored for wording in _wordings(_unpacked(text))]
    return _wordings(beside.get("seen")) or inside, _wordings(beside.get("unseen"))


def _unpacked(text: str) -> Any:
    """A list where the text is one in JSON."""
    if not text.startswith("["):
        return text
    try:
        return parse_json(text, "instructions")
    except UnreadableText:
        raise hdf5.Breach("`instructions` is not valid JSON") from None


def _wordings(value: Any) -> list[str]:
    return [text for text in (value if isinstance(value, list) else [value]) if isinstance(text, str) and text.strip()]


def _take_cameras(trajectory: Trajectory, layout: Layout) -> dict[str, Any]:
    """Returns the choices that were made."""
    stated = trajectory.options.colour_order

    def is_swapped(data: bytes) -> bool:
        return stated != "rgb" and _TRUE_COLOUR not in jpeg.comments(data)

    stacks = [stack for stack in trajectory.take_cameras(layout.cameras(), is_swapped) if isinstance(stack, JpegStack)]
    if stated == "bgr" and not stacks and layout.cameras():
        trajectory.warnings.append("The pictures are read as RGB: in RoboTwin's files, only JPEGs can be `bgr`.")
    for stack in stacks:
        if stated is None and stack.path in _PREVIEWED and _contradicts_preview(trajectory, stack):
            trajectory.warnings.append(
                "Red and blue are swapped back, as RoboTwin's JPEGs need, but that gives other colours than its "
                "preview video has. If the video is right, give --colour-order rgb."
            )
    return {"colour_order": stated} if stacks and stated == "rgb" else {}


def _contradicts_preview(trajectory: Trajectory, stack: JpegStack) -> bool:
    """Whether the first frame of the preview is clearly nearer to the JPEG as stored than to it swapped."""
    preview = stack.file.parent.parent / "video" / f"{stack.file.stem}.mp4"
    data = stored_picture(trajectory.file, stack.path, 0)
    if not stack.is_swapped(data) or not preview.is_file():
        return False
    try:
        stored = jpeg.decode_rgb(data, (stack.height, stack.width)).astype(np.int16)
        with closing(probe.decode(preview)) as frames:  # type: ignore[type-var]
            shown = next(frames).to_ndarray(format="rgb24", height=stack.height, width=stack.width)
    except (jpeg.DamagedJpeg, InvalidEpisode, StopIteration):  # the first shows when the frames are read
        return False
    nearer = np.abs(stored[..., ::-1] - shown).mean() - np.abs(stored - shown).mean()
    return bool(nearer > _CLEAR_DIFFERENCE)
