"""`evaluate` and `compare`."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from sim_assets.cli.console import AsJson, complain, finish, print_json, print_table, progress_bar, say
from sim_assets.cli.simulation import Cameras, Controller, Profile, Python, Timeout, Workers, api_arguments
from sim_assets.common.names import counted


def evaluate(
    output: Annotated[Path, typer.Argument(help="Gets evaluation.json and a video per rollout.")],
    policy: Annotated[str, typer.Option(metavar="DIR|FILE.py[:CLASS]", help="A LeRobot checkpoint, or your class.")],
    dataset: Annotated[
        Path | None, typer.Option(metavar="DIR", help="What it was trained on. Default: what the policy names.")
    ] = None,
    family: Annotated[
        str | None, typer.Option(help="As for collect. Default: the scene's, the dataset's, or cube_transport.")
    ] = None,
    scene: Annotated[Path | None, typer.Option(metavar="FILE", help="Your own MJCF scene.")] = None,
    controller: Controller = None,
    tasks: Annotated[int, typer.Option(help="How many tasks take turns.")] = 1,
    episodes: Annotated[int, typer.Option(help="Rollouts in all.")] = 50,
    seed: int = 1_000_000,
    max_steps: Annotated[
        int | None, typer.Option(metavar="N", help="Default: the controller's; 10 s for a built-in family.")
    ] = None,
    profile: Profile = None,
    backend: Annotated[str | None, typer.Option(help="mujoco or mitsuba. Default: the dataset's renderer.")] = None,
    cameras: Cameras = None,
    resolution: Annotated[
        list[int] | None, typer.Option(metavar="HEIGHT WIDTH", help="Default: the dataset's, else the profile's.")
    ] = None,
    vary: Annotated[
        list[str] | None, typer.Option(metavar="ASPECT...", help="A look per rollout: lights, materials, cameras.")
    ] = None,
    ranges: Annotated[Path | None, typer.Option(metavar="FILE.yaml", help="The ranges of those looks.")] = None,
    keep_episodes: Annotated[bool, typer.Option("--keep-episodes", help="Store rollouts as source episodes.")] = False,
    policy_python: Annotated[
        str | None, typer.Option(metavar="FILE", help="The policy's interpreter. Default: this one.")
    ] = None,
    policy_timeout_s: Annotated[
        float, typer.Option("--policy-timeout", metavar="S", help="Stop a policy that is silent so long.")
    ] = 300,
    python: Python = None,
    timeout_s: Timeout = None,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Run a policy in closed loop, and measure how often it succeeds."""
    arguments = api_arguments(locals())
    from sim_assets.api import evaluation

    with progress_bar() as progress:
        result = evaluation.evaluate(**arguments, progress=progress)
    for warning in result["warnings"]:
        complain(f"warning: {warning}")
    if as_json:
        print_json(result)
    else:
        _describe(result)
    finish(not result["errors"])


def _describe(result: Mapping[str, Any]) -> None:
    low, high = result["interval"]
    say(
        f"{result['successes']} of {counted(result['episodes'], 'rollout')} succeeded: {result['success_rate']:.0%} "
        f"(95% interval {low:.0%} to {high:.0%}); in {result['output']}"
    )
    reasons = Counter(row["reason"] for row in result["rollouts"])
    rows = [["Ended by", ", ".join(f"{reason} {count}" for reason, count in reasons.most_common())]]
    for key in ("subtasks", "hazards"):
        if result[key]:
            rows.append([key.capitalize(), ", ".join(f"{name} {rate:.0%}" for name, rate in result[key].items())])
    conditions = result["conditions"]
    limit = counted(conditions["max_steps"], "step")
    rows.append(["Task", f"{conditions['family']} at {conditions['action_hz']:g} Hz, for up to {limit}"])
    rows.append(["Policy", result["policy"]["digest"]])
    if result["dataset"]:
        rows.append(["Trained on", f"{result['dataset']['name']} {result['dataset']['version']}"])
    print_table(rows)
    for error, count in Counter(row["error"] for row in result["rollouts"] if row["error"]).most_common(5):
        say(f"{counted(count, 'rollout')} failed: {error}")


def compare(
    a: Annotated[Path, typer.Argument(help="An evaluation's folder.")],
    b: Annotated[Path, typer.Argument(help="Another, with the same family and seed.")],
    as_json: AsJson = False,
) -> None:
    """Say whether B succeeds more often than A on the same scenes, or only by chance."""
    from sim_assets.api import evaluation

    result = evaluation.compare(a, b)
    for warning in result["warnings"]:
        complain(f"warning: {warning}")
    if as_json:
        print_json(result)
        return
    print_table(
        [name, f"{side['successes']} of {result['pairs']}", f"{len(side['only'])} alone", side["path"]]
        for name, side in (("A", result["a"]), ("B", result["b"]))
    )
    low, high = (100 * end for end in result["interval"])
    verdict = "That is within chance."
    if result["significant"]:
        verdict = f"{'B' if result['difference'] > 0 else 'A'} is better."
    say(f"B minus A: {100 * result['difference']:+.1f} points (95% interval {low:+.1f} to {high:+.1f}). {verdict}")
    if result["changed"]:
        say(f"Their conditions differ in: {', '.join(result['changed'])}.")
