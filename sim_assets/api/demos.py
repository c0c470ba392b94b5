"""`qa_demos`. Import it from `sim_assets.api`."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sim_assets.api.simulators import open_simulators
from sim_assets.common.errors import EpisodeProblem, NoSimulator, SimAssetsError
from sim_assets.common.names import safe_name
from sim_assets.common.paths import resolve
from sim_assets.common.progress import Progress, silent
from sim_assets.common.publish import refuse_inside
from sim_assets.common.textfiles import validate
from sim_assets.episodes.discovery import find_episodes
from sim_assets.episodes.model import Location
from sim_assets.home.layout import Home
from sim_assets.home.settings import load_settings
from sim_assets.qa.captures import read_capture
from sim_assets.qa.checking import ReportFiles, run_qa
from sim_assets.qa.demos import with_stored_pictures
from sim_assets.qa.options import JUNIT, PAGE, REPORT, QaOptions, Tolerances
from sim_assets.qa.schema import Report
from sim_assets.simulation.demo_samples import DemoOptions, render_demo_sample
from sim_assets.simulation.options import Renders
from sim_assets.simulation.recorded import one_episode
from sim_assets.simulation.render import require_render_folder


@dataclass
class DemoReports:
    """What `qa_demos` found.

    Attributes:
        reports: One for each demo that was compared, as `qa` returns it, with `versions`.
        skipped: A sentence for each demo that could not be, with the reason.
    """

    reports: list[Report] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


def qa_demos(
    path: Path | str,
    *,
    output: Path | str = "output/qa_demos",
    number: int | None = None,
    demos: int | None = None,
    samples: int | None = None,
    max_mean_difference: float | None = None,
    max_local_difference: float | None = None,
    simulator: Mapping[str, Any] | None = None,
    progress: Progress = silent,
) -> DemoReports:
    """Checks that today's simulator draws robosuite, robomimic or LIBERO demos as their stored pictures show them.

    What is not given is as in the settings of the home, if there is one.

    Args:
        path: A file of demos, or a folder of such files.
        output: Gets a folder per demo, with the render, `qa_report.json`, its page and JUnit.
        number: The one demo of a file to compare.
        demos: Otherwise how many of each file, from the first. By default 5.
        samples: How many states of each demo. By default 8.
        max_mean_difference: The limit on a frame's mean difference and on a surface's, in levels of 0 to 255.
        max_local_difference: The same for any 16 × 16 window.
        simulator: Keys of `simulators.mujoco`, such as `python` or `asset_dirs`.
        progress: Called with a label, the number of demos done and their total.

    Returns:
        The reports, and the reasons for the demos that have none.

    Raises:
        SimAssetsError: If no demo can be compared, an option is invalid, or a demo's folder holds other files.
    """
    settings = load_settings(Home.locate(None).settings_path)
    counts = validate(Renders, {"demos": demos, "samples": samples}, "qa-demos").model_dump(exclude_unset=True)
    renders = settings.renders.model_copy(update=counts)
    flags = {"max_mean_difference": max_mean_difference, "max_local_difference": max_local_difference}
    limits = validate(Tolerances, flags, "qa-demos").model_dump(exclude_unset=True)
    options = QaOptions(settings.qa.model_copy(update=limits), settings.gifs)
    source = resolve(path)
    root = resolve(output)
    refuse_inside(root, source)
    locations = _first_of_each(source, max(renders.demos, 1)) if number is None else [one_episode(source, number)]

    found = DemoReports()
    with open_simulators(simulator) as simulators:
        for done, location in enumerate(locations):
            progress("Comparing", done, len(locations))
            name = (location.path.relative_to(source) if source.is_dir() else Path(source.name)).with_suffix("")
            folder = root / name / safe_name(location.name)
            require_render_folder(folder)
            try:
                render_demo_sample(location, folder, DemoOptions(renders.samples), simulators)
            except (NoSimulator, EpisodeProblem) as error:
                found.skipped.append(str(error))
                continue
            comparison = with_stored_pictures(read_capture(folder))
            assert comparison is not None
            files = ReportFiles(folder / REPORT, folder / PAGE, folder / JUNIT, named_in_report=True)
            report = run_qa(comparison, files, options, title=f"{name}/{location.name}")
            found.reports.append(json.loads(json.dumps(report)))  # with plain text for each enum, as in the file
    if not found.reports:
        raise SimAssetsError(f"No demo can be compared. {found.skipped[0]}")
    return found


def _first_of_each(source: Path, count: int) -> list[Location]:
    seen: Counter[Path] = Counter()
    chosen = []
    for location in find_episodes(source):
        seen[location.path] += 1
        if seen[location.path] <= count:
            chosen.append(location)
    return chosen
