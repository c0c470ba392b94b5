"""`doctor` and `to-usd`."""

from pathlib import Path
from typing import Annotated

import typer

from sim_assets.cli.console import AsJson, HomeOption, finish, print_json, print_table, say
from sim_assets.cli.simulation import AssetDirs, Cameras, Demo, Python
from sim_assets.common.names import counted


def doctor(
    self_test: Annotated[str | None, typer.Option(metavar="BACKEND", help="Prove one back end on this card.")] = None,
    episode: Annotated[Path | None, typer.Option(help="For the self-test of maniguard or robolab.")] = None,
    python: Python = None,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Show which back ends, OpenGL driver and GPUs work here, and how to mend the rest."""
    from sim_assets.simulation import doctor as examining

    report = examining.self_test(self_test, episode, home, {"python": python}) if self_test else examining.doctor(home)
    if as_json:
        print_json(report)
    elif self_test:
        words = {True: "passed", False: "FAILED", None: "not checked"}
        print_table([words[row["passed"]], row["check"], row["measured"]] for row in report["checks"])
        verdict = "works" if report["passed"] else "does not work"
        say(f"`{self_test}` {verdict} on {report['runtime']['renderer']['device']}.")
    else:
        say(f"OpenGL: {'{device}, {driver}'.format(**report['opengl']) if report['opengl'] else 'none'}")
        for card in report["gpus"]:
            ability = "with" if card["ray_reconstruction"] else "no"
            say(f"GPU {card['index']}: {card['name']}, driver {card['driver']}, {ability} ray reconstruction")
        say("" if report["gpus"] else "GPU: nvidia-smi lists none\n")
        for row in report["backends"]:
            title, note = f"{row['name']} {row['version'] or ''}".strip(), f" ({row['note']})" * bool(row["note"])
            say(f"{title}: {row['status']}{note}")
            if row["remedy"]:
                say(f"  {row['remedy']}")
    finish(report["passed"])


def to_usd(
    episode: Annotated[Path, typer.Argument(help="An episode of the built-in simulator, or a robosuite demo file.")],
    output: Annotated[Path, typer.Argument(help="Such as episode.usdc.")],
    number: Demo = None,
    cameras: Cameras = None,
    asset_dirs: AssetDirs = None,
    as_json: AsJson = False,
) -> None:
    """Write a MuJoCo episode's scene and poses as a USD stage."""
    from sim_assets.simulation.usd import converting

    written = converting.to_usd(episode, output, number=number, cameras=cameras, simulator={"asset_dirs": asset_dirs})
    print_json(written) if as_json else say(f"{written['path']}: {counted(written['frames'], 'frame')}")
