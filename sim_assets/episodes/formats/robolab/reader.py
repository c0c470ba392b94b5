"""A RoboLab demo as an `Episode`."""

from contextlib import suppress
from pathlib import Path

import h5py

from sim_assets.common.errors import IncompleteEpisode
from sim_assets.common.names import safe_name
from sim_assets.episodes import hdf5, videos
from sim_assets.episodes.formats.demos.alignment import Demo, SurplusRow
from sim_assets.episodes.formats.demos.attributes import json_attribute, plain_attribute
from sim_assets.episodes.formats.demos.files import DemoFormat, Survey
from sim_assets.episodes.formats.isaaclab.reader import (
    ISAACLAB,
    ROBOLAB_STEM,
    rate_from,
    rate_of,
    schedule_and_pictures,
)
from sim_assets.episodes.formats.isaaclab.state import read_state
from sim_assets.episodes.formats.robolab.clips import clips_of, filmed_pictures
from sim_assets.episodes.formats.robolab.features import RoboLabFeatures
from sim_assets.episodes.formats.robolab.layout import Configuration, read_configuration
from sim_assets.episodes.formats.robolab.results import Result, result_files, result_of, step_seconds_of_neighbours
from sim_assets.episodes.model import Episode, Location, ReadOptions, choose_rate

ROBOLAB = "robolab"


class RoboLabFormat(DemoFormat):
    name = ROBOLAB
    has_restorable_states = True
    stage_simulator = ISAACLAB
    native_replayer = ROBOLAB
    gripper_commands = (0.0, 1.0)
    runs_demos_together = True

    def recognises(self, survey: Survey) -> bool:
        if "recorded_at" in survey.attributes:
            return True
        has_own_terms = "ee_pose" in survey.members or "bbox" in survey.members
        return survey.has_state_group and (has_own_terms or "cameras" in (survey.initial_state or ()))

    def could_be(self, survey: Survey) -> bool:
        """Without RoboLab's own marks, its file looks like any of Isaac Lab's."""
        return survey.has_state_group or super().could_be(survey)

    def family_and_task(self, path: Path, survey: Survey) -> tuple[str, str]:
        """In RoboLab's own layout, `<run>/<environment>/run_0.hdf5`, the two folders."""
        if not ROBOLAB_STEM.fullmatch(path.stem):
            return super().family_and_task(path, survey)
        folder = path.parent
        return safe_name(folder.parent.name or folder.name), safe_name(folder.name)

    def named_after(self, path: Path, family: str) -> Path | None:
        """The run's folder, even if a file or an environment in it has the same name."""
        run = path.parent.parent
        return run if safe_name(run.name) == family else super().named_after(path, family)

    def files(self, location: Location) -> list[Path]:
        files = [location.path, self.env_config(location), *result_files(location)]
        with suppress(OSError):  # reading it then says what is wrong with the folder
            files += [location.path.with_name(clip.file_name) for clip in clips_of(location)]
        return files

    def read_demo(self, file: h5py.File, location: Location, options: ReadOptions) -> Episode:
        configuration = read_configuration(self.env_config(location))
        demo = Demo(file, location, options)
        result = result_of(demo)
        reported = result.get("success")
        if isinstance(reported, bool) and demo.success is None:
            demo.success = reported
        elif isinstance(reported, bool) and reported != demo.success:
            demo.warnings.append(
                "The demo's `success` is taken, although its result line says the opposite. "
                "To go by that, set `accept` (--accept) to `.result.success == true`."
            )
        try:
            return _episode(demo, configuration, result)
        except (hdf5.Breach, SurplusRow, videos.UnreadableVideo) as fault:
            if demo.success is None:  # RoboLab writes that when it closes the demo
                raise IncompleteEpisode(f"Still being recorded, or interrupted: {fault}") from None
            raise


def _episode(demo: Demo, configuration: Configuration, result: Result) -> Episode:
    demo.require_declared_length()
    data = demo.file["data"]
    instruction = _instruction(configuration, result)
    spectators = set(configuration.cameras("viewport_cam")) - set(demo.options.cameras or ())
    schedule, images = schedule_and_pictures(demo)
    stored = [view for view in images if view.camera.name not in spectators]
    rate = (
        rate_from(configuration.at("sim", "dt"), configuration.at("decimation"))
        or rate_from(result.get("dt"), 1)
        or rate_of(json_attribute(data, "env_args"))
        or rate_from(step_seconds_of_neighbours(demo.location), 1)
    )
    versions = {name: plain_attribute(data, name) for name in ("isaaclab_version", "isaacsim_version")}
    fps = choose_rate(rate or None, demo.location.path, demo.options, demo.warnings)
    state = read_state(demo, schedule)
    pictures = stored + filmed_pictures(demo, configuration, instruction, with_policy_cameras=not stored)
    return demo.episode(
        fps=fps,
        state=state,
        action=demo.own_actions("robolab"),
        pictures=pictures,
        instruction=instruction,
        why_unknown="the demo has no `success` and no result line, so it may have been interrupted",
        metadata={"result": {key: value for key, value in result.items() if key != "timing"}},
        provenance={"simulator": "robolab", "runtime": versions, "robot_asset": configuration.robot_asset},
        timing=schedule,
        features=RoboLabFeatures(configuration, pictures, demo.steps, schedule.start_row),
    )


def _instruction(configuration: Configuration, result: Result) -> str | None:
    for text in (result.get("instruction"), configuration.at("instruction")):
        if isinstance(text, str) and text:
            return text
    return None
