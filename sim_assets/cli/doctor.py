"""`doctor` and `to-usd`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sim_assets.cli.console import AsJson, FormatName, HomeOption, finish, print_json, print_table, say
from sim_assets.cli.simulation import AssetDirs, Cameras, Demo, Python
from sim_assets.common.errors import SimAssetsError
from sim_assets.common.names import counted
from sim_assets.common.paths import resolve

if TYPE_CHECKING:
    from sim_assets.simulation.doctor import DoctorReport
    from sim_assets.simulation.self_test import SelfTestReport
    from sim_assets.simulation.simulators import Simulators


def doctor(
    self_test: Annotated[str | None, typer.Option(metavar="BACKEND", help="Prove one back end on this card.")] = None,
    episode: Annotated[Path | None, typer.Option(help="For the self-test of maniguard or robolab.")] = None,
    report: Annotated[
        Path | None,
        typer.Option(
            help="Where the self-test saves what a bug report needs. By default output/self_test_BACKEND.zip."
        ),
    ] = None,
    python: Python = None,
    home: HomeOption = None,
    as_json: AsJson = False,
) -> None:
    """Show which back ends, OpenGL driver and GPUs work here, and how to mend the rest."""
    from sim_assets.api.simulators import open_simulators
    from sim_assets.simulation.doctor import doctor as examine

    if self_test:
        with open_simulators({"python": python}, self_test, home) as simulators:
            proof = _prove(self_test, episode, simulators, report or Path("output", f"self_test_{self_test}.zip"))
        _show_self_test(proof, as_json)
        finish(proof["passed"])
    else:
        if report:
            raise SimAssetsError("--report is for the self-test. Add --self-test BACKEND.")
        with open_simulators(home=home) as simulators:
            machine = examine(simulators)
        _show_machine(machine, as_json)
        finish(machine["passed"])


def _prove(name: str, episode: Path | None, simulators: "Simulators", path: Path) -> "SelfTestReport":
    """Runs the self-test, and saves the bug report at `path` however it ends."""
    from sim_assets.simulation.backends.registry import backend_named
    from sim_assets.simulation.bug_report import BugReport
    from sim_assets.simulation.self_test import judge, run_self_test
    from sim_assets.simulation.worker.process import Host

    if path.suffix != ".zip":
        raise SimAssetsError(f"{path}: is no name for the report. End it in .zip.")
    report = BugReport(name, simulators.settings(backend_named(name)))
    show = simulators.host.log

    def log(text: str) -> None:
        report.log.append(text)
        show(text)

    simulators.host = Host(log=log)
    try:
        found = run_self_test(name, episode, simulators)
        report.pictures = found.pictures
        report.result = judge(name, found)
        return report.result
    except Exception as error:
        report.error = error
        raise
    finally:
        simulators.close()  # for the workers' last words
        try:
            report.save(path)
            show(f"Saved {path}. If you report a bug, attach it.")
        except OSError as error:
            show(f"{path}: cannot be saved ({error.strerror}). Choose another place with --report.")


def _show_self_test(report: "SelfTestReport", as_json: bool) -> None:
    if as_json:
        print_json(report)
        return
    words = {True: "passed", False: "FAILED", None: "not checked"}
    print_table([words[row["passed"]], row["check"], row["measured"]] for row in report["checks"])
    verdict = "works" if report["passed"] else "does not work"
    say(f"`{report['backend']}` {verdict} on {report['runtime']['renderer']['device']}.")


def _show_machine(report: "DoctorReport", as_json: bool) -> None:
    if as_json:
        print_json(report)
        return
    opengl = report["opengl"]
    say(f"OpenGL: {opengl['device']}, {opengl['driver']}" if opengl else "OpenGL: none")
    for card in report["gpus"]:
        ability = "with" if card["ray_reconstruction"] else "no"
        say(f"GPU {card['index']}: {card['name']}, driver {card['driver']}, {ability} ray reconstruction")
    if not report["gpus"]:
        say("GPU: nvidia-smi lists none")
    say("")
    for row in report["backends"]:
        title = f"{row['name']} {row['version']}" if row["version"] else row["name"]
        note = f" ({row['note']})" if row["note"] else ""
        say(f"{title}: {row['status']}{note}")
        if row["remedy"]:
            say(f"  {row['remedy']}")


def to_usd(
    episode: Annotated[Path, typer.Argument(help="An episode of the built-in simulator, or a robosuite demo file.")],
    output: Annotated[Path, typer.Argument(help="Such as episode.usdc.")],
    number: Demo = None,
    format: FormatName = None,
    cameras: Cameras = None,
    asset_dirs: AssetDirs = None,
    as_json: AsJson = False,
) -> None:
    """Write a MuJoCo episode's scene and poses as a USD stage."""
    from sim_assets.api.simulators import open_simulators
    from sim_assets.simulation.recorded import one_episode
    from sim_assets.simulation.to_usd import episode_to_usd

    with open_simulators({"asset_dirs": asset_dirs}) as simulators:
        written = episode_to_usd(one_episode(episode, number, format), resolve(output), cameras, simulators)
    if as_json:
        print_json(written)
    else:
        say(f"{written['path']}: {counted(written['frames'], 'frame')}")
        if written["not_written"]:
            say(f"Not written: {'; '.join(written['not_written'])}.")
