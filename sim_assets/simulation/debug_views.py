"""An episode's G-buffer and motion views, as a contact sheet and as a Rerun recording."""

import importlib.util
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.publish import refuse_inside, staged_file, write_file
from sim_assets.media import sheets
from sim_assets.media.pictures import at_width, png_bytes
from sim_assets.simulation.backends import VIEW, Simulators, backend_named
from sim_assets.simulation.channel import Message
from sim_assets.simulation.protocol import RGB, VIEWS
from sim_assets.simulation.recorded import States, in_batches, one_episode, states_of
from sim_assets.simulation.rendering import evenly_spaced
from sim_assets.simulation.usd.converting import rendered_by

SHEET, REPORT = "debug_views.png", "debug_views.json"
FORMAT_VERSION = 1
# Raise when the same episode gives other views, so that old ones are redone.
VERSION = 1
MOTION_FRAMES = 10
_COLUMNS = 5
_TILE_WIDTH = 256


@dataclass(frozen=True)
class Views:
    report: dict[str, Any]
    pictures: list[Message]
    """`view`, `frame`, `picture`, `legend` and, from frame 1, `changed_pixels`. The ordinary picture is first."""


def debug_views(
    episode: Path | str,
    *,
    png: Path | str | None = None,
    rrd: Path | str | None = None,
    views: Sequence[str] | None = None,
    camera: str | None = None,
    observation: int | None = None,
    number: int | None = None,
    backend: str | None = None,
    profile: Path | str | None = None,
    simulator: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Renders the views from one camera, and writes the files that are named. Returns a report."""
    location = one_episode(episode, number)
    for path in filter(None, (png, rrd)):
        refuse_inside(Path(path), location.path)
        if Path(path).is_dir():
            raise SimAssetsError(f"{path}: is a folder. Give --png and --rrd a file name.")
    if rrd and importlib.util.find_spec("rerun") is None:
        raise SimAssetsError("--rrd needs Rerun. Install it with: pip install 'sim-assets[rerun]'")
    with closing(Simulators.standalone(simulator, backend)) as simulators:
        made = make_views(states_of(location, simulators), simulators, backend, profile, views, camera, observation)
    if png:
        write_file(Path(png), contact_sheet(made))
    if rrd:
        _write_rerun(made, Path(rrd))
    return made.report | {"png": png and str(Path(png).resolve()), "rrd": rrd and str(Path(rrd).resolve())}


def make_views(
    states: States,
    simulators: Simulators,
    backend: str | None = None,
    named_profile: Path | str | None = None,
    views: Sequence[str] | None = None,
    camera: str | None = None,
    observation: int | None = None,
) -> Views:
    if unknown := [view for view in views or () if view not in VIEWS]:
        raise SimAssetsError(f"There is no debug view `{unknown[0]}`. Choose among: {', '.join(VIEWS)}.")
    if observation is not None and observation not in states.ids:
        raise SimAssetsError(
            f"{states.where}: has no snapshot of observation {observation}. Its last is {states.ids[-1]}."
        )
    chosen = backend_named(backend) if backend else states.backend
    chosen.require(VIEW)
    profile = states.choose_profile(named_profile, backend=chosen)
    first = _liveliest(states) if observation is None else states.ids.index(observation)
    ids, camera = states.ids[first : first + MOTION_FRAMES + 1], camera or profile.camera_keys[0]
    profile = profile.with_cameras([camera])
    states = rendered_by(chosen, states, simulators, profile)
    worker, opened = states.open(simulators, profile)
    snapshots = list(states.snapshots(ids))
    (ordinary,) = in_batches(worker, "render", iter(snapshots[:1]), kinds=[RGB])
    with worker.stream("debug_views", snapshots=snapshots, views=list(dict.fromkeys(views or VIEWS))) as items:
        *pictures, end = items
    if not pictures:
        raise SimAssetsError(
            f"The back end `{states.backend.name}` cannot give {', '.join(end['unavailable'])}. Choose other --views."
        )
    at_rest = {each["view"]: each for each in pictures if not each["frame"]}
    described = {view: {"legend": each["legend"]} for view, each in at_rest.items()}
    for each in pictures:
        if each["frame"]:
            each["changed_pixels"] = int((each["picture"] != at_rest[each["view"]]["picture"]).any(axis=2).sum())
            described[each["view"]].setdefault("changed_pixels", []).append(each["changed_pixels"])
    report = {
        "format_version": FORMAT_VERSION,
        "episode": states.where,
        "camera": camera,
        "observations": ids,
        "runtime": opened["runtime"],
        "views": described,
        "unavailable": end["unavailable"],
    }
    return Views(report, [{"view": RGB, "frame": 0, "picture": ordinary[RGB][camera], "legend": camera}, *pictures])


def _liveliest(states: States) -> int:
    """The position from which the joints move most over the frames of motion."""
    starts = evenly_spaced(range(max(1, len(states.ids) - MOTION_FRAMES)), 50)
    ends = [min(start + MOTION_FRAMES, len(states.ids) - 1) for start in starts]

    def joints(positions: list[int]) -> list[np.ndarray]:
        fields = (each.get("fields", {}) for each in states.snapshots([states.ids[at] for at in positions]))
        return [
            np.hstack([0, *(row for name, row in each.items() if name.endswith("joint_position"))]) for each in fields
        ]

    return starts[int(np.abs(np.subtract(joints(starts), joints(ends))).sum(axis=1).argmax())]


def contact_sheet(made: Views) -> bytes:
    """A PNG: the static views, then the frames of each motion view on rows of their own."""
    moving = [view for view, each in made.report["views"].items() if "changed_pixels" in each]
    groups = [[each for each in made.pictures if each["view"] not in moving]]
    groups += [[each for each in made.pictures if each["view"] == view and each["frame"]] for view in moving]
    rows = [group[start : start + _COLUMNS] for group in groups for start in range(0, len(group), _COLUMNS)]
    observations = made.report["observations"]
    footer = f"Observations {observations[0]} to {observations[-1]}."
    if made.report["unavailable"]:
        footer += f" Not available from this back end: {', '.join(made.report['unavailable'])}."
    return png_bytes(sheets.contact_sheet([list(map(_tile, row)) for row in rows], footer=footer))


def _tile(shown: Message) -> sheets.Tile:
    label = shown["view"]
    if shown["frame"]:
        label += f" {shown['frame']}: {shown['changed_pixels']:,} px changed"
    return sheets.Tile(label, at_width(Image.fromarray(shown["picture"]), _TILE_WIDTH), shown["legend"])


def _write_rerun(made: Views, path: Path) -> None:
    import rerun

    with staged_file(path) as staging:
        recording = rerun.RecordingStream("sim_assets_debug_views")
        recording.save(staging)
        for each in made.pictures:
            recording.set_time("frame", sequence=each["frame"])
            recording.log(f"views/{each['view']}", rerun.Image(each["picture"]))
            if "changed_pixels" in each:
                recording.log(f"changed_pixels/{each['view']}", rerun.Scalars(each["changed_pixels"]))
        recording.flush()
        recording.disconnect()
