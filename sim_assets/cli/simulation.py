"""The commands that run a simulator, and `drift`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from sim_assets.cli.console import AsJson, complain, finish, print_json, print_table, progress_bar, say
from sim_assets.common.errors import SimAssetsError
from sim_assets.common.names import counted

Profile = Annotated[
    str | None, typer.Option("--source-profile", help="mujoco, preview, high_fidelity, ovrtx, or a YAML file.")
]
Cameras = Annotated[list[str] | None, typer.Option(metavar="NAME...", help="Instead of the profile's cameras.")]
Controller = Annotated[str | None, typer.Option(metavar="FILE.py[:CLASS]", help="Your own controller.")]
Python = Annotated[str | None, typer.Option(metavar="FILE", help="The simulator's interpreter. Default: this one.")]
Timeout = Annotated[float | None, typer.Option(metavar="S", help="Stop a simulator that is silent so long.")]
AssetDirs = Annotated[list[Path] | None, typer.Option("--asset-dir", help="Where moved meshes and textures are now.")]
Demo = Annotated[int | None, typer.Option("--episode", min=0, help="The demo of an HDF5 file.")]
Stage = Annotated[Path | None, typer.Option(metavar="FILE.yaml", help="The USD stage of an Isaac Lab demo.")]
Tolerance = Annotated[float | None, typer.Option(help="One limit for every number, as in RoboLab (0.01 there).")]


def _simulator(python: str | None, timeout: float | None, asset_dirs: list[Path] | None = None) -> dict[str, Any]:
    return {"python": python, "timeout_s": timeout, "asset_dirs": asset_dirs}


def collect(
    output: Annotated[Path, typer.Argument(help="The collection's root folder.")],
    family: Annotated[
        str | None, typer.Option(help="cube_transport (the default), cube_stack, tray_shift; with --scene, any name.")
    ] = None,
    tasks: int = 1,
    attempts: Annotated[int, typer.Option(help="Per task. Those already recorded count.")] = 3,
    seed: int = 0,
    source_profile: Profile = None,
    backend: str = "mujoco",
    scene: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your own MJCF scene; for isaacsim, a stage description.")
    ] = None,
    commands: Annotated[Path | None, typer.Option(help="For isaacsim: episodes whose commands are stepped.")] = None,
    controller: Controller = None,
    cameras: Cameras = None,
    resolution: Annotated[
        list[int] | None, typer.Option(metavar="HEIGHT WIDTH", help="Refuse a profile with any other.")
    ] = None,
    recording_max_bytes: Annotated[int, typer.Option(help="Per attempt.")] = 5 << 30,
    recording_provenance: Annotated[
        Path | None, typer.Option(metavar="FILE.json", help="Stored in every episode.")
    ] = None,
    python: Python = None,
    timeout: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Record attempts with the built-in simulator."""
    from sim_assets.simulation import collection

    with progress_bar() as progress:
        results = collection.collect(
            output,
            family=family,
            tasks=tasks,
            attempts=attempts,
            seed=seed,
            profile=source_profile,
            backend=backend,
            max_bytes=recording_max_bytes,
            scene=scene,
            controller=controller,
            cameras=cameras,
            resolution=resolution * 2 if resolution and len(resolution) == 1 else resolution,
            provenance=recording_provenance,
            commands=commands,
            simulator=_simulator(python, timeout),
            progress=progress,
        )
    if as_json:
        print_json({"output": output.resolve(), "episodes": results})
    else:
        print_table(
            ["/".join(each.path.parts[-3:]), counted(each.steps, "step"), each.reason, "(already there)" * each.resumed]
            for each in results
        )
        devices = "".join(sorted({f", rendered on {each.renderer['device']}" for each in results if each.renderer}))
        successes = sum(each.success is True for each in results)
        say(f"{successes} of {counted(len(results), 'attempt')} succeeded{devices}; in {output.resolve()}")
    finish(all(each.status == "complete" for each in results))


def render(
    episode: Annotated[Path, typer.Argument(help="An attempt's folder, a robosuite demo file, or an MJCF scene.")],
    output: Annotated[Path, typer.Argument(help="Gets <camera>/rgb/rgb_0000.png and its siblings.")],
    observations: Annotated[list[int] | None, typer.Option(metavar="ID...", help="Default: all.")] = None,
    source_profile: Profile = None,
    backend: Annotated[str | None, typer.Option(help="Default: the simulator that recorded the episode.")] = None,
    cameras: Cameras = None,
    resolution: Annotated[
        list[int] | None, typer.Option(metavar="HEIGHT WIDTH", help="Instead of the recorded one.")
    ] = None,
    number: Demo = None,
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
    timeout: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Render an episode's recorded states again, with physics frozen."""
    from sim_assets.simulation import rendering

    with progress_bar() as progress:
        report = rendering.render(
            episode,
            output,
            observations=observations,
            profile=source_profile,
            backend=backend,
            cameras=cameras,
            resolution=resolution,
            number=number,
            kinds=kinds,
            stage=stage,
            mode=mode,
            frames=frames,
            simulator=_simulator(python, timeout, asset_dirs),
            progress=progress,
        )
    if as_json:
        print_json({"output": output.resolve(), **report})
    else:
        device = report["runtime"]["renderer"]["device"]
        say(f"{counted(report['frames'], 'frame')} rendered on {device}; in {output.resolve()}")
        if report.get("stable") is False:
            moved = ", ".join(row["field"] for row in report["motion"].get("fields", ()) if row["over"])
            say(f"The scene is not stable. {report['error'] or f'Left alone, these move: {moved}.'}")
        elif report.get("stable"):
            say("The scene is stable.")
    finish(report.get("stable", True))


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
    episode: Demo = None,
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
    source_profile: Profile = None,
    asset_dirs: AssetDirs = None,
    python: Python = None,
    timeout: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Step an episode's recorded actions again, open loop."""
    from sim_assets.simulation import replay as replaying
    from sim_assets.simulation.drift import describe_drift

    if (recording is None) == (task is None) or (recording and (folder or file)):
        raise SimAssetsError("Name the episode once: as EPISODE, or with --task and --recorded-data-folder.")
    if device not in (None, "cpu"):
        complain(f"warning: --device {device} has no effect. Choose a card with `gpu` under `simulators`.")
    with progress_bar() as progress:
        report = replaying.replay(
            recording or (folder or Path()) / str(task) / (file or ""),
            output,
            number=episode,
            stage=stage,
            env_config=env_config,
            validate_states=validate_states,
            tolerance=tolerance,
            scene=scene,
            controller=controller,
            cameras=cameras,
            profile=source_profile,
            num_envs=num_envs,
            subtasks=subtasks,
            simulator=_simulator(python, timeout, asset_dirs),
            progress=progress,
        )
    for warning in report["warnings"]:
        complain(f"warning: {warning}")
    if as_json:
        print_json(report)
    else:
        words = {True: "success", False: "failure", None: "unknown"}
        say(f"Recorded: {words[report['recorded_success']]}. Replayed: {words[report['replayed_success']]}.")
        if report["subtasks"]:
            say(f"Subtasks: {', '.join(name if done else f'not {name}' for name, done in report['subtasks'].items())}.")
        for line in report["failures"] or ([describe_drift(report["drift"])] if report["drift"] else []):
            say(line)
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
    from sim_assets.simulation import drift as drifting

    report = drifting.drift(
        recording, replay, episode=episode, replay_episode=replay_episode, tolerance=tolerance, plot=plot
    )
    for warning in report["warnings"]:
        complain(f"warning: {warning}")
    if as_json:
        print_json(report)
    else:
        keys = ("field", "quantity", "tolerance", "max_drift", "max_drift_step", "first_step_over", "finding")
        lines = [
            [
                f"{value:.4g}" if isinstance(value, float) else "" if value is None else value
                for value in map(row.get, keys)
            ]
            for row in report["fields"]
        ]
        print_table([["field", "quantity", "tolerance", "largest", "at step", "first over", ""], *lines], indent="")
        say(drifting.describe_drift(report))
    finish(not report["diverged"])


def debug_views(
    episode: Annotated[Path, typer.Argument(help="An attempt's folder.")],
    png: Annotated[Path | None, typer.Option(metavar="FILE", help="A contact sheet. Default: debug_views.png.")] = None,
    rrd: Annotated[Path | None, typer.Option(metavar="FILE", help="A Rerun recording.")] = None,
    views: Annotated[list[str] | None, typer.Option(metavar="NAME...", help="ovrtx's selectors. Default: all.")] = None,
    camera: Annotated[str | None, typer.Option(help="Default: the first.")] = None,
    observation: Annotated[int | None, typer.Option(help="The first. Default: where the joints move most.")] = None,
    backend: Annotated[str | None, typer.Option(help="mujoco or ovrtx.")] = None,
    number: Demo = None,
    source_profile: Profile = None,
    asset_dirs: AssetDirs = None,
    python: Python = None,
    timeout: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Render G-buffer and motion views of an episode."""
    from sim_assets.simulation import debug_views as viewing

    report = viewing.debug_views(
        episode,
        png=png or (None if rrd else viewing.SHEET),
        rrd=rrd,
        views=views,
        camera=camera,
        observation=observation,
        backend=backend,
        number=number,
        profile=source_profile,
        simulator=_simulator(python, timeout, asset_dirs),
    )
    if as_json:
        print_json(report)
    else:
        print_table(
            [
                view,
                each["legend"],
                f"pixels changed: {' '.join(map(str, counts))}" if (counts := each.get("changed_pixels")) else "",
            ]
            for view, each in report["views"].items()
        )
        if report["unavailable"]:
            say(f"Not available from this back end: {', '.join(report['unavailable'])}.")
        say(f"Written: {', '.join(filter(None, (report['png'], report['rrd'])))}")
    finish(not (views and report["unavailable"]))
