"""The commands that run a simulator, and `drift`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from sim_assets.cli.console import AsJson, FormatName, complain, finish, print_json, print_table, progress_bar, say
from sim_assets.common.errors import SimAssetsError
from sim_assets.common.names import counted

Profile = Annotated[
    str | None,
    typer.Option("--source-profile", help="mujoco, preview, path_traced, high_fidelity, ovrtx, or a YAML file."),
]
Cameras = Annotated[list[str] | None, typer.Option(metavar="NAME...", help="Instead of the profile's cameras.")]
Controller = Annotated[str | None, typer.Option(metavar="FILE.py[:CLASS]", help="Your own controller.")]
Python = Annotated[str | None, typer.Option(metavar="FILE", help="The simulator's interpreter. Default: this one.")]
Timeout = Annotated[
    float | None, typer.Option("--timeout", metavar="S", help="Stop a simulator that is silent so long.")
]
Workers = Annotated[
    int | None, typer.Option(metavar="N", help="Simulators at once. Default: what suits the back end and the cores.")
]
AssetDirs = Annotated[list[Path] | None, typer.Option("--asset-dir", help="Where moved meshes and textures are now.")]
Demo = Annotated[int | None, typer.Option("--episode", min=0, help="The demo of an HDF5 file.")]
Stage = Annotated[Path | None, typer.Option(metavar="FILE.yaml", help="The USD stage of an Isaac Lab demo.")]
Tolerance = Annotated[float | None, typer.Option(help="One limit for every number, as in RoboLab (0.01 there).")]


def api_arguments(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a command's parameters as arguments of its function in `sim_assets.api`, which names them alike."""
    arguments = dict(parameters)
    del arguments["as_json"]
    arguments["simulator"] = {key: arguments.pop(key, None) for key in ("python", "timeout_s", "asset_dirs", "workers")}
    if len(arguments.get("resolution") or ()) == 1:  # one number is the side of a square
        arguments["resolution"] = arguments["resolution"] * 2
    return arguments


def collect(
    output: Annotated[Path, typer.Argument(help="The collection's root folder.")],
    family: Annotated[
        str | None, typer.Option(help="cube_transport (the default), cube_stack, tray_shift; with --scene, any name.")
    ] = None,
    tasks: int = 1,
    attempts: Annotated[int, typer.Option(help="Per task. Those already recorded count.")] = 3,
    seed: int = 0,
    profile: Profile = None,
    backend: Annotated[str, typer.Option(help="mujoco, mitsuba (path traced) or isaacsim.")] = "mujoco",
    scene: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your own MJCF scene; for isaacsim, a stage description.")
    ] = None,
    commands: Annotated[Path | None, typer.Option(help="For isaacsim: episodes whose commands are stepped.")] = None,
    controller: Controller = None,
    cameras: Cameras = None,
    resolution: Annotated[
        list[int] | None, typer.Option(metavar="HEIGHT WIDTH", help="Default: the profile's. A named one must agree.")
    ] = None,
    max_bytes: Annotated[int, typer.Option("--recording-max-bytes", help="Per attempt.")] = 5 << 30,
    provenance: Annotated[
        Path | None, typer.Option("--recording-provenance", metavar="FILE.json", help="Stored in every episode.")
    ] = None,
    python: Python = None,
    timeout_s: Timeout = None,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Record attempts with the built-in simulator."""
    arguments = api_arguments(locals())
    from sim_assets.api import simulation

    with progress_bar() as progress:
        results = simulation.collect(**arguments, progress=progress)
    if as_json:
        print_json({"output": output.resolve(), "episodes": results})
    else:
        print_table(
            [
                "/".join(result.path.parts[-3:]),
                counted(result.steps, "step"),
                result.reason,
                "(already there)" if result.resumed else "",
            ]
            for result in results
        )
        devices = sorted({f", rendered on {result.renderer['device']}" for result in results if result.renderer})
        successes = sum(result.success is True for result in results)
        say(f"{successes} of {counted(len(results), 'attempt')} succeeded{''.join(devices)}; in {output.resolve()}")
    finish(all(result.status == "complete" for result in results))


def render(
    episode: Annotated[Path, typer.Argument(help="An attempt's folder, a demo file, an MJCF scene or a stage.")],
    output: Annotated[Path, typer.Argument(help="Gets <camera>/rgb/rgb_0000.png and its siblings.")],
    observations: Annotated[list[int] | None, typer.Option(metavar="ID...", help="Default: all.")] = None,
    profile: Profile = None,
    backend: Annotated[
        str | None, typer.Option(help="Such as mitsuba, to path trace. Default: the one that recorded the episode.")
    ] = None,
    cameras: Cameras = None,
    resolution: Annotated[
        list[int] | None, typer.Option(metavar="HEIGHT WIDTH", help="Instead of the recorded one.")
    ] = None,
    number: Demo = None,
    format: FormatName = None,
    stage: Stage = None,
    kinds: Annotated[
        list[str] | None,
        typer.Option(metavar="KIND...", help="rgb, distance_to_image_plane, semantic_segmentation. Default: all."),
    ] = None,
    mode: Annotated[
        Literal["frozen", "idle_step"] | None, typer.Option(help="For a scene. idle_step shows whether it is stable.")
    ] = None,
    frames: Annotated[int, typer.Option(help="For a scene, at 30 a second.")] = 30,
    asset_dirs: AssetDirs = None,
    python: Python = None,
    timeout_s: Timeout = None,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Render an episode's recorded states again, with physics frozen."""
    arguments = api_arguments(locals())
    from sim_assets.api import simulation

    with progress_bar() as progress:
        report = simulation.render(**arguments, progress=progress)
    if as_json:
        print_json({"output": output.resolve(), **report})
    else:
        device = report["runtime"]["renderer"]["device"]
        say(f"{counted(report['frames'], 'frame')} rendered on {device}; in {output.resolve()}")
        settings = report["runtime"].get("render_settings")
        if isinstance(settings, dict) and settings.get("not_drawn"):
            say(f"Not drawn: {'; '.join(settings['not_drawn'])}.")
        if "stable" in report:
            say(_describe_stability(report))
    finish(report.get("stable", True))


def _describe_stability(report: Mapping[str, Any]) -> str:
    if report["stable"]:
        return "The scene is stable."
    if report["error"]:
        return f"The scene is not stable. {report['error']}"
    moved = ", ".join(row["field"] for row in report["motion"]["fields"] if row["over"])
    return f"The scene is not stable. Left alone, these move: {moved}."


def replay(
    recording: Annotated[
        Path | None, typer.Argument(metavar="[EPISODE]", help="An attempt's folder, or an earlier replay.")
    ] = None,
    output: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: output/playback_*.")] = None,
    env_config: Annotated[
        Literal["recorded", "current"], typer.Option(help="Whether env_cfg.json is laid over the configuration.")
    ] = "recorded",
    validate_states: Annotated[bool, typer.Option("--validate-states", help="Measure drift.")] = False,
    tolerance: Tolerance = None,
    task: Annotated[str | None, typer.Option("--task", "-t", help="RoboLab's: the subfolder.")] = None,
    folder: Annotated[
        Path | None, typer.Option("--recorded-data-folder", "--dir", help="RoboLab's: the parent of the task.")
    ] = None,
    file: Annotated[str | None, typer.Option(help="RoboLab's: the file in the task. Default: the only one.")] = None,
    number: Demo = None,
    format: FormatName = None,
    stage: Stage = None,
    num_envs: Annotated[int, typer.Option("--num_envs", "--num-envs", help="Replay it so many times.")] = 1,
    subtasks: Annotated[bool, typer.Option("--enable-subtask/--disable-subtask")] = True,
    headless: Annotated[bool, typer.Option("--headless", help="RoboLab's. It always is.")] = False,
    device: Annotated[str | None, typer.Option(help="RoboLab's. `simulators` in the settings decides.")] = None,
    scene: Annotated[Path | None, typer.Option(metavar="FILE.xml", help="Instead of the recorded scene.")] = None,
    controller: Controller = None,
    cameras: Annotated[
        list[str] | None, typer.Option(metavar="NAME...", help="For the video. Default: the first.")
    ] = None,
    profile: Profile = None,
    asset_dirs: AssetDirs = None,
    python: Python = None,
    timeout_s: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Step an episode's recorded actions again, open loop."""
    arguments = api_arguments(locals())
    from sim_assets.api import simulation
    from sim_assets.simulation.replay.drift import describe_drift

    if (recording is None) == (task is None) or (recording and (folder or file)):
        raise SimAssetsError("Name the episode once: as EPISODE, or with --task and --recorded-data-folder.")
    if device not in (None, "cpu"):
        complain(f"warning: --device {device} has no effect. Choose a card with `gpu` under `simulators`.")
    for name in ("recording", "task", "folder", "file", "headless", "device"):
        del arguments[name]
    episode = recording or Path(folder or "", task or "", file or "")
    with progress_bar() as progress:
        report = simulation.replay(episode, **arguments, progress=progress)
    for warning in report["warnings"]:
        complain(f"warning: {warning}")
    if as_json:
        print_json(report)
    else:
        words = {True: "success", False: "failure", None: "unknown"}
        say(f"Recorded: {words[report['recorded_success']]}. Replayed: {words[report['replayed_success']]}.")
        if report["subtasks"]:
            say(f"Subtasks: {', '.join(name if done else f'not {name}' for name, done in report['subtasks'].items())}.")
        for failure in report["failures"]:
            say(failure)
        if report["drift"] and not report["failures"]:
            say(describe_drift(report["drift"]))
        say(f"{counted(report['steps'], 'step')} replayed; in {report['output']}")
    finish(report["passed"])


def drift(
    recording: Annotated[Path, typer.Argument(help="An attempt's folder or a demo file.")],
    replay: Annotated[Path, typer.Argument(help="The same, or a replay's folder.")],
    episode: Annotated[
        int | None, typer.Option(min=0, help="The recording's demo. Default: the only one, or 0.")
    ] = None,
    replay_episode: Annotated[int | None, typer.Option(min=0, help="Default: the only one, or the same.")] = None,
    tolerance: Tolerance = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE.png", help="Draw the drift over time.")] = None,
    as_json: AsJson = False,
) -> None:
    """Measure how far a replay's states stray from its recording's."""
    from sim_assets.api import simulation
    from sim_assets.simulation.replay.drift import describe_drift

    report = simulation.drift(
        recording, replay, episode=episode, replay_episode=replay_episode, tolerance=tolerance, plot=plot
    )
    for warning in report["warnings"]:
        complain(f"warning: {warning}")
    if as_json:
        print_json(report)
    else:
        keys = ("field", "quantity", "tolerance", "max_drift", "max_drift_step", "first_step_over", "finding")
        lines = [[_cell(row.get(key)) for key in keys] for row in report["fields"]]
        print_table([["field", "quantity", "tolerance", "largest", "at step", "first over", ""], *lines], indent="")
        say(describe_drift(report))
    finish(not report["diverged"])


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.4g}"
    return "" if value is None else value


def debug_views(
    episode: Annotated[Path, typer.Argument(help="An attempt's folder, or a demo file.")],
    png: Annotated[Path | None, typer.Option(metavar="FILE", help="A contact sheet. Default: debug_views.png.")] = None,
    rrd: Annotated[Path | None, typer.Option(metavar="FILE", help="A Rerun recording.")] = None,
    views: Annotated[list[str] | None, typer.Option(metavar="NAME...", help="ovrtx's selectors. Default: all.")] = None,
    camera: Annotated[str | None, typer.Option(help="Default: the first.")] = None,
    observation: Annotated[int | None, typer.Option(help="The first. Default: where the joints move most.")] = None,
    backend: Annotated[
        str | None, typer.Option(help="mujoco, mitsuba or ovrtx. Default: the one that recorded.")
    ] = None,
    number: Demo = None,
    format: FormatName = None,
    profile: Profile = None,
    stage: Stage = None,
    asset_dirs: AssetDirs = None,
    python: Python = None,
    timeout_s: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Draw an episode's depth, normals, object ids and motion."""
    arguments = api_arguments(locals())
    from sim_assets.api import simulation
    from sim_assets.simulation.debug_views import SHEET

    if not png and not rrd:
        arguments["png"] = SHEET
    report = simulation.debug_views(**arguments)
    if as_json:
        print_json(report)
    else:
        rows = []
        for view, summary in report["views"].items():
            counts = " ".join(map(str, summary.get("changed_pixels", ())))
            rows.append([view, summary["legend"], f"pixels changed: {counts}" if counts else ""])
        print_table(rows)
        if report["unavailable"]:
            say(f"Not available from this back end: {', '.join(report['unavailable'])}.")
        say(f"Written: {', '.join(filter(None, (report['png'], report['rrd'])))}")
    finish(not (views and report["unavailable"]))
