"""The public functions that run a simulator, and `drift`. Import them from `sim_assets.api`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from sim_assets.api.simulators import open_simulators
from sim_assets.common.errors import SimAssetsError
from sim_assets.common.paths import resolve
from sim_assets.common.progress import Progress, silent
from sim_assets.common.publish import refuse_inside, write_file
from sim_assets.common.textfiles import validate
from sim_assets.episodes.options import DEFAULT_MAX_BYTES
from sim_assets.simulation.collect import Collected, TaskFolder, collect_attempt, workers_for
from sim_assets.simulation.debug_views import (
    ViewOptions,
    ViewsReport,
    contact_sheet,
    require_rerun,
    view_episode,
    write_rerun,
)
from sim_assets.simulation.draws import Draw, draws, resolve_controller
from sim_assets.simulation.motion import read_motion
from sim_assets.simulation.options import DEFAULT_BACKEND, Collection, DriftTolerances, Renders
from sim_assets.simulation.pool import pooled
from sim_assets.simulation.recorded import one_episode
from sim_assets.simulation.render import (
    RenderOptions,
    RenderReport,
    previewer_of,
    render_episode,
    render_scene,
    require_render_folder,
)
from sim_assets.simulation.replay.drift import DriftReport, measure_drift
from sim_assets.simulation.replay.drift_plot import plot_drift
from sim_assets.simulation.replay.options import ReplayOptions
from sim_assets.simulation.replay.report import ReplayReport
from sim_assets.simulation.replay.run import (
    default_replay_folder,
    locate_playable,
    replay_episode,
    require_replay_folder,
)
from sim_assets.simulation.scenes.mjcf import load_scene
from sim_assets.simulation.scenes.stage import OwnStage


class ReplayResult(ReplayReport):
    output: str


class ViewsResult(ViewsReport):
    png: str | None
    rrd: str | None


def collect(
    output: Path | str,
    *,
    family: str | None = None,
    tasks: int = 1,
    attempts: int = 3,
    seed: int = 0,
    profile: Path | str | None = None,
    backend: str = DEFAULT_BACKEND,
    max_bytes: int = DEFAULT_MAX_BYTES,
    scene: Path | str | None = None,
    controller: Path | str | None = None,
    commands: Path | str | None = None,
    cameras: Sequence[str] | None = None,
    resolution: Sequence[int] | None = None,
    provenance: Path | str | None = None,
    simulator: Mapping[str, Any] | None = None,
    progress: Progress = silent,
) -> list[Collected]:
    """Records attempts as source episodes. Those that are there and finished are kept.

    Args:
        output: The root folder. The attempts go to `<family>/task_*/attempt_*` in it.
        family: A built-in family, by default `cube_transport`. With `scene`, any name; by default the scene's.
        tasks: How many tasks of the family.
        attempts: How many attempts of each task.
        seed: Decides, with the task and the attempt, all that is random.
        profile: A render profile's name, or its YAML file. By default the back end's own.
        backend: The simulator.
        max_bytes: The limit on one attempt's recorded data.
        scene: Your own MJCF file or, for `isaacsim`, stage description. It needs `controller` or `commands`.
        controller: `FILE.py` or `FILE.py:CLASS`, with a subclass of `sim_assets.controller.Controller`.
        commands: For `isaacsim`, the episodes whose commands are stepped.
        cameras: The cameras to record. By default the profile's, or all of a scene that lacks the standard five.
        resolution: Height and width, instead of the default profile's. A `profile` with any other is refused.
        provenance: A JSON file whose object is stored in every episode.
        simulator: Keys of `simulators.<backend>`, such as `python` or `workers`. They win over the home's settings.
        progress: Called with a label, the number of attempts done and their total.

    Returns:
        One result per attempt. One in which the simulator crashed or hung, or the controller raised, is `failed`.

    Raises:
        SimAssetsError: If the arguments conflict, a file cannot be used, the simulator cannot start, or `output`
            holds attempts of another seed, profile, scene or controller.
    """
    if scene and not family:
        family = Path(scene).stem
    files = {
        "profile": profile,
        "scene": scene,
        "controller": controller,
        "commands": commands,
        "provenance": provenance,
    }
    stated = {
        "family": family or None,
        "tasks": tasks,
        "attempts": attempts,
        "seed": seed,
        "backend": backend,
        "max_bytes": max_bytes,
        "cameras": cameras,
        "resolution": resolution,
        **{key: str(path) for key, path in files.items() if path is not None},
    }
    collection = validate(Collection, stated, "collect")
    family_folder = resolve(output) / collection.family
    wanted = list(draws(collection))
    folders = {name: TaskFolder(family_folder / name) for name in {draw.task_name for draw in wanted}}
    results: list[Collected] = []
    with open_simulators(simulator, backend) as simulators:

        def record(draw: Draw) -> Collected:
            return collect_attempt(draw, folders[draw.task_name], simulators)

        progress("Collecting", 0, len(wanted))
        with pooled(record, wanted, simulators, min(workers_for(wanted[0], simulators), len(wanted))) as collected:
            for result in collected:
                results.append(result)
                progress("Collecting", len(results), len(wanted))
    return results


def render(
    episode: Path | str,
    output: Path | str,
    *,
    observations: Sequence[int] | None = None,
    profile: Path | str | None = None,
    backend: str | None = None,
    cameras: Sequence[str] | None = None,
    resolution: Sequence[int] | None = None,
    number: int | None = None,
    format: str | None = None,
    stage: Path | str | None = None,
    kinds: Sequence[str] | None = None,
    mode: Literal["frozen", "idle_step"] | None = None,
    frames: int = 30,
    simulator: Mapping[str, Any] | None = None,
    progress: Progress = silent,
) -> RenderReport:
    """Renders an episode's recorded states again, with physics frozen, or previews a scene.

    Args:
        episode: An attempt's folder, a file of demos, an MJCF scene or a USD stage.
        output: The folder for `<camera>/rgb/rgb_0000.png` and its siblings. An earlier render there is replaced.
        observations: Those to render. By default all.
        profile: A render profile's name, or its YAML file. By default the recorded one.
        backend: The renderer. By default the simulator that recorded the episode.
        cameras: The cameras to render, instead of the profile's.
        resolution: Height and width, instead of the recorded ones.
        number: The demo of an HDF5 file.
        format: The file's format, if it does not show that.
        stage: The description of the USD stage that an Isaac Lab demo was recorded in.
        kinds: Any of `rgb`, `distance_to_image_plane` and `semantic_segmentation`. By default all.
        mode: For a scene: `frozen`, or `idle_step` to run physics between the frames and report `stable`.
        frames: For a scene: how many, at 30 a second.
        simulator: Keys of `simulators.<backend>`, such as `python` or `workers`. They win over the home's settings.
        progress: Called with a label, the number of observations done and their total.

    Returns:
        The dict that is stored as `render_report.json`.

    Raises:
        SimAssetsError: If the episode cannot be restored, `output` holds other files, the profile is another
            renderer's, or the simulator is not configured, crashes or hangs.
    """
    source = resolve(episode)
    output = resolve(output)
    options = RenderOptions(
        observations=observations,
        backend=backend,
        profile=profile,
        cameras=cameras,
        resolution=resolution,
        kinds=validate(Renders, {"kinds": kinds or None}, "render").kinds,
        stage=OwnStage.load(Path(stage)) if stage else None,
        mode=mode or "frozen",
        frames=frames,
    )
    require_render_folder(output)
    with open_simulators(simulator, backend) as simulators:
        if previewer := previewer_of(source):
            return render_scene(previewer, source, output, options, simulators, progress)
        location = one_episode(source, number, format)
        refuse_inside(output, location.path)
        return render_episode(location, output, options, simulators, progress)


def replay(
    episode: Path | str,
    output: Path | str | None = None,
    *,
    number: int | None = None,
    format: str | None = None,
    env_config: Literal["recorded", "current"] = "recorded",
    validate_states: bool = False,
    tolerance: float | None = None,
    scene: Path | str | None = None,
    stage: Path | str | None = None,
    controller: Path | str | None = None,
    cameras: Sequence[str] | None = None,
    profile: Path | str | None = None,
    num_envs: int = 1,
    subtasks: bool = True,
    simulator: Mapping[str, Any] | None = None,
    progress: Progress = silent,
) -> ReplayResult:
    """Steps an episode's recorded actions again, open loop, and records the result in RoboLab's layout.

    Args:
        episode: An attempt's folder, a file of demos, or an earlier replay.
        output: The replay's folder, by default `output/playback_*`. An earlier replay there is replaced.
        number: The demo of an HDF5 file. By default 0.
        format: The file's format, if it does not show that.
        env_config: `recorded` lays the episode's `env_cfg.json` over the configuration, and `current` ignores it.
        validate_states: Whether to measure drift, against a tolerance per quantity.
        tolerance: Measures drift against this one limit for every number, as RoboLab does.
        scene: An MJCF file to use instead of the recorded scene.
        stage: The description of the USD stage that an Isaac Lab demo was recorded in.
        controller: `FILE.py` or `FILE.py:CLASS`. The one that a recording names is never imported unasked.
        cameras: Those in the video. By default the first.
        profile: A render profile's name, or its YAML file. By default the recorded one.
        num_envs: How many times to replay it.
        subtasks: Whether to record the subtasks.
        simulator: Keys of `simulators.<backend>`, such as `python`. They win over the default home's settings.
        progress: Called with a label, the number of steps done and their total.

    Returns:
        The dict that is stored as `replay_report.json`, with the folder as `output`. `passed` is false if the
        outcome differs from the recorded one, or the states drift.

    Raises:
        SimAssetsError: If the episode cannot be replayed, `output` holds other files, or the simulator is not
            configured, crashes or hangs.
    """
    if env_config not in ("recorded", "current") or num_envs < 1 or not (tolerance or 0) >= 0:
        raise SimAssetsError("--env-config is recorded or current, --num_envs at least 1 and --tolerance at least 0.")
    location = locate_playable(resolve(episode), number, format)
    output = resolve(output or default_replay_folder(location))
    require_replay_folder(output, location)
    options = ReplayOptions(
        env_config=env_config,
        measures_drift=validate_states or tolerance is not None,
        tolerances=DriftTolerances() if tolerance is None else tolerance,
        controller=resolve_controller(str(controller)) if controller else None,
        cameras=cameras,
        profile=profile,
        num_envs=num_envs,
        subtasks=subtasks,
        stage=OwnStage.load(Path(stage)) if stage else None,
        scene=load_scene(Path(scene)) if scene else None,
    )
    with open_simulators(simulator) as simulators:
        return {"output": str(output), **replay_episode(location, output, options, simulators, progress)}


def drift(
    recording: Path | str,
    replay: Path | str,
    *,
    episode: int | None = None,
    replay_episode: int | None = None,
    tolerance: float | None = None,
    plot: Path | str | None = None,
) -> DriftReport:
    """Compares the states of a recording and its replay, step by step. It needs no simulator.

    Args:
        recording: An attempt's folder, or a file of demos.
        replay: The same, or a replay's folder.
        episode: The recording's demo. By default the only one, or 0.
        replay_episode: The replay's demo. By default the only one, or the same.
        tolerance: One limit for every number, as in RoboLab, instead of a tolerance per quantity.
        plot: A PNG file to draw the drift over time in.

    Returns:
        A dict with `diverged`, the largest drift, and a row per field in `fields`.

    Raises:
        SimAssetsError: If either cannot be read or lacks that demo, or the recording holds no states.
    """
    if tolerance is not None:
        validate(DriftTolerances, {"joint": tolerance}, "--tolerance")
    recorded = read_motion(resolve(recording), episode)
    replayed = read_motion(resolve(replay), replay_episode, "--replay-episode", episode or 0)
    measured = measure_drift(recorded, replayed, DriftTolerances() if tolerance is None else tolerance)
    if plot:
        write_file(resolve(plot), plot_drift(measured.curves))
    return measured.report


def debug_views(
    episode: Path | str,
    *,
    png: Path | str | None = None,
    rrd: Path | str | None = None,
    views: Sequence[str] | None = None,
    camera: str | None = None,
    observation: int | None = None,
    number: int | None = None,
    format: str | None = None,
    backend: str | None = None,
    profile: Path | str | None = None,
    stage: Path | str | None = None,
    simulator: Mapping[str, Any] | None = None,
) -> ViewsResult:
    """Renders G-buffer and motion views of an episode from one camera, and writes the files that are named.

    Args:
        episode: An attempt's folder, or a file of demos.
        png: The file for a contact sheet.
        rrd: The file for a Rerun recording, which needs the extra `rerun`.
        views: ovrtx's selectors, such as `depth`. By default all.
        camera: By default the profile's first.
        observation: The first one shown. By default that from which the joints move most.
        number: The demo of an HDF5 file.
        format: The file's format, if it does not show that.
        backend: The renderer. By default the simulator that recorded the episode.
        profile: A render profile's name, or its YAML file. By default the recorded one.
        stage: The description of the USD stage that an Isaac Lab demo was recorded in.
        simulator: Keys of `simulators.<backend>`, such as `python`. They win over the default home's settings.

    Returns:
        A dict with the `views` that were made, those that are `unavailable`, and the paths `png` and `rrd`.

    Raises:
        SimAssetsError: If the episode cannot be restored, a view is unknown, the back end can give none of them,
            or the simulator is not configured, crashes or hangs.
    """
    location = one_episode(episode, number, format)
    png_path = resolve(png) if png else None
    rrd_path = resolve(rrd) if rrd else None
    for path in filter(None, (png_path, rrd_path)):
        refuse_inside(path, location.path)
        if path.is_dir():
            raise SimAssetsError(f"{path}: is a folder. Give --png and --rrd a file name.")
    if rrd_path:
        require_rerun()
    options = ViewOptions(
        views=views,
        camera=camera,
        observation=observation,
        backend=backend,
        profile=profile,
        stage=OwnStage.load(Path(stage)) if stage else None,
    )
    with open_simulators(simulator, backend) as simulators:
        made = view_episode(location, options, simulators)
    if png_path:
        write_file(png_path, contact_sheet(made))
    if rrd_path:
        write_rerun(made, rrd_path)
    return {**made.report, "png": str(png_path) if png_path else None, "rrd": str(rrd_path) if rrd_path else None}
