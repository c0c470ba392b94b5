"""An episode's G-buffer and motion views, as a contact sheet and as a Rerun recording."""

import importlib.util
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np
from PIL import Image

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.extras import install_command
from sim_assets.common.publish import staged_directory, staged_file
from sim_assets.common.textfiles import json_bytes
from sim_assets.episodes.model import Location
from sim_assets.media import sheets
from sim_assets.media.pictures import at_width, png_bytes
from sim_assets.simulation.backends.base import CanView
from sim_assets.simulation.backends.registry import able_to, backend_named
from sim_assets.simulation.recorded import states_of
from sim_assets.simulation.scenes.stage import OwnStage
from sim_assets.simulation.simulators import Simulators
from sim_assets.simulation.states import States, evenly_spaced
from sim_assets.simulation.worker.messages import RGB, VIEWS, Runtime, ViewPicture
from sim_assets.simulation.worker.protocol import ViewService

SHEET = "debug_views.png"
REPORT = "debug_views.json"
FORMAT_VERSION = 1
# Raise when the same episode gives other views, so that old ones are redone.
VERSION = 1
MOTION_FRAMES = 10
_CANDIDATE_STARTS = 50
_COLUMNS = 5
_TILE_WIDTH = 256


@dataclass(frozen=True)
class ViewOptions:
    views: Sequence[str] | None = None
    """By default all."""
    camera: str | None = None
    """By default the profile's first."""
    observation: int | None = None
    """The first one shown. By default that from which the joints move most."""
    backend: str | None = None
    profile: Path | str | None = None
    stage: OwnStage | None = None


class ViewSummary(TypedDict):
    legend: str
    changed_pixels: NotRequired[list[int]]
    """For a motion view: how many pixels of each frame differ from the view at rest."""


class ViewsReport(TypedDict):
    """`debug_views.json`."""

    format_version: int
    episode: str
    camera: str
    observations: list[int]
    runtime: Runtime
    views: dict[str, ViewSummary]
    unavailable: dict[str, str]


@dataclass(frozen=True)
class Views:
    report: ViewsReport
    pictures: list[ViewPicture]
    """The ordinary picture is first."""


def view_episode(location: Location, options: ViewOptions, simulators: Simulators) -> Views:
    """Renders the views from one camera, and writes nothing. Refuses if the back end can give none of them."""
    states = states_of(location, simulators, options.stage, options.backend)
    views = list(dict.fromkeys(options.views or VIEWS))
    for view in views:
        if view not in VIEWS:
            raise SimAssetsError(f"There is no debug view `{view}`. Choose among: {', '.join(VIEWS)}.")
    backend = able_to(CanView, backend_named(options.backend) if options.backend else states.backend)
    profile = states.choose_profile(options.profile, backend=backend)
    camera = options.camera or profile.camera_keys[0]
    profile = profile.with_cameras([camera])
    first = _first_position(states, options.observation)
    observations = states.ids[first : first + MOTION_FRAMES + 1]

    states = states.for_backend(backend, profile, simulators)
    worker, opened = states.open(simulators, profile)
    snapshots = list(states.snapshots(observations))
    with worker.stream(ViewService.render, snapshots[:1], [RGB]) as frames:
        (ordinary,) = frames
    unavailable = {view: why for view, why in states.scene.views_without_input().items() if view in views}
    pictures = []
    if possible := [view for view in views if view not in unavailable]:
        with worker.stream(ViewService.debug_views, snapshots, possible) as stream:
            pictures = list(stream)
            unavailable |= stream.result()["unavailable"]
    if not pictures:
        raise SimAssetsError(
            f"The back end `{backend.name}` cannot give {', '.join(unavailable)}. Choose other --views."
        )
    report = ViewsReport(
        format_version=FORMAT_VERSION,
        episode=states.where,
        camera=camera,
        observations=observations,
        runtime=opened["runtime"],
        views=_count_changes(pictures),
        unavailable=unavailable,
    )
    return Views(report, [ViewPicture(view=RGB, frame=0, picture=ordinary[RGB][camera], legend=camera), *pictures])


def store_views(views: Views, folder: Path) -> None:
    """Replaces `folder` by the contact sheet and the report."""
    with staged_directory(folder) as staging:
        (staging / SHEET).write_bytes(contact_sheet(views))
        (staging / REPORT).write_bytes(json_bytes(views.report, indent=2))


def contact_sheet(views: Views) -> bytes:
    """Returns a PNG: the static views, then the frames of each motion view on rows of their own."""
    moving = [view for view, summary in views.report["views"].items() if "changed_pixels" in summary]
    groups = [[shown for shown in views.pictures if shown["view"] not in moving]]
    groups += [[shown for shown in views.pictures if shown["view"] == view and shown["frame"]] for view in moving]
    rows = [group[start : start + _COLUMNS] for group in groups for start in range(0, len(group), _COLUMNS)]
    observations = views.report["observations"]
    footer = f"Observations {observations[0]} to {observations[-1]}."
    if views.report["unavailable"]:
        footer += f" Not available from this back end: {', '.join(views.report['unavailable'])}."
    return png_bytes(sheets.contact_sheet([list(map(_tile, row)) for row in rows], footer=footer))


def require_rerun() -> None:
    if importlib.util.find_spec("rerun") is None:
        raise SimAssetsError(f"--rrd needs Rerun. Install it with: {install_command('rerun')}")


def write_rerun(views: Views, path: Path) -> None:
    import rerun

    with staged_file(path) as staging:
        recording = rerun.RecordingStream("sim_assets_debug_views")
        recording.save(staging)
        for shown in views.pictures:
            recording.set_time("frame", sequence=shown["frame"])
            recording.log(f"views/{shown['view']}", rerun.Image(shown["picture"]))
            if "changed_pixels" in shown:
                recording.log(f"changed_pixels/{shown['view']}", rerun.Scalars(shown["changed_pixels"]))
        recording.flush()
        recording.disconnect()


def _tile(shown: ViewPicture) -> sheets.Tile:
    label = shown["view"]
    if shown["frame"]:
        label += f" {shown['frame']}: {shown['changed_pixels']:,} px changed"
    return sheets.Tile(label, at_width(Image.fromarray(shown["picture"]), _TILE_WIDTH), shown["legend"])


def _count_changes(pictures: list[ViewPicture]) -> dict[str, ViewSummary]:
    """Gives each frame of motion its `changed_pixels`, and returns the summary of each view."""
    at_rest = {shown["view"]: shown for shown in pictures if not shown["frame"]}
    summaries = {view: ViewSummary(legend=shown["legend"]) for view, shown in at_rest.items()}
    for shown in pictures:
        if shown["frame"]:
            changed = shown["picture"] != at_rest[shown["view"]]["picture"]
            shown["changed_pixels"] = int(changed.any(axis=2).sum())
            summaries[shown["view"]].setdefault("changed_pixels", []).append(shown["changed_pixels"])
    return summaries


def _first_position(states: States, observation: int | None) -> int:
    """Returns the position of `observation` or, by default, that from which the joints move most."""
    if observation in states.ids:
        return states.ids.index(observation)
    if observation is not None:
        raise SimAssetsError(
            f"{states.where}: has no snapshot of observation {observation}. Its last is {states.ids[-1]}."
        )
    starts = evenly_spaced(range(max(1, len(states.ids) - MOTION_FRAMES)), _CANDIDATE_STARTS)
    ends = [min(start + MOTION_FRAMES, len(states.ids) - 1) for start in starts]
    travel = np.abs(_joint_positions(states, starts) - _joint_positions(states, ends)).sum(axis=1)
    return starts[int(travel.argmax())]


def _joint_positions(states: States, positions: list[int]) -> np.ndarray:
    rows = []
    for snapshot in states.snapshots([states.ids[position] for position in positions]):
        joints = [values for name, values in snapshot.get("fields", {}).items() if name.endswith("joint_position")]
        rows.append(np.hstack([np.empty(0), *joints]))
    return np.array(rows)
