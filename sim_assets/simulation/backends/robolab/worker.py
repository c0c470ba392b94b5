"""Runs RoboLab's replay script."""

import importlib.util
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Generator
from pathlib import Path
from typing import TypedDict

from sim_assets.common.errors import SimulationFailed
from sim_assets.simulation.rtx.cards import cards, describe_card, take_card_for_kit
from sim_assets.simulation.rtx.programs import run_program
from sim_assets.simulation.worker.messages import Document, Renderer

SCRIPT = "examples/run_recorded.py"


class Replayed(TypedDict):
    results: list[Document]
    """The lines of `episode_results.jsonl` for the first environment."""
    renderer: Renderer


class ScriptService:
    def replay(
        self, checkout: str, recording: str, task: str, number: int, flags: list[str], output: str
    ) -> Generator[None, None, Replayed]:
        """Replays demo `number`, and moves what RoboLab wrote to the new folder `output`."""
        environment = dict(os.environ)
        card = take_card_for_kit(environment)
        # Isaac Lab 2.3.2's cameras hang on any device but cuda:0, so the card comes first. None is hidden from Kit.
        others = [other.index for other in cards() if other.index != card.index]
        environment["CUDA_VISIBLE_DEVICES"] = ",".join([card.index, *others])
        with tempfile.TemporaryDirectory() as scratch:
            # RoboLab appends to the results of an earlier replay from a folder of the same name.
            folder = Path(scratch, f"sim_assets_{uuid.uuid4().hex[:12]}")
            folder.mkdir()
            (folder / task).symlink_to(Path(recording).parent)
            arguments = [SCRIPT, "--task", task, "--recorded-data-folder", str(folder)]
            arguments += ["--file", Path(recording).name, "--episode", str(number), "--headless", *flags]
            arguments += ["--device", "cuda:0", f"--kit_args=--/renderer/activeGpu={card.index}"]
            ending = yield from run_program(arguments, checkout, environment)
        written = _package_root(checkout) / "output" / f"playback_{folder.name}_{task}"
        if written.is_dir():
            shutil.move(written, output)
        results = _results(Path(output, "episode_results.jsonl"), number)
        if ending.reported_error or not results:
            raise SimulationFailed(f"RoboLab's replay left no result. {ending.description}")
        return Replayed(results=results, renderer=describe_card(card))


def _package_root(checkout: str) -> Path:
    """RoboLab writes beside the package that the interpreter has, which need not be the checkout's."""
    spec = importlib.util.find_spec("robolab")
    return Path(spec.origin).parents[1] if spec and spec.origin else Path(checkout)


def _results(path: Path, number: int) -> list[Document]:
    """Returns the run's lines for the first environment; none if the file is missing or damaged."""
    try:
        results = [json.loads(line) for line in path.read_bytes().splitlines() if line]
        return [result for result in results if result["run"] == number and result.get("env_id", 0) == 0]
    except (OSError, ValueError, LookupError, TypeError):
        return []


def start() -> ScriptService:
    return ScriptService()
