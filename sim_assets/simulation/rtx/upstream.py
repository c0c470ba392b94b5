"""The worker of the `maniguard` and `robolab` back ends, which runs those projects' own programs.

Both can exit 0 after a failure and crash after a success, so only what they write decides.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Generator
from pathlib import Path

from sim_assets.common.errors import SimulationFailed
from sim_assets.simulation.channel import Message
from sim_assets.simulation.protocol import Stream
from sim_assets.simulation.rtx.cards import card_in_use

_FAILURE = "Terminated with error:"


def start() -> "Upstream":
    return Upstream()


def _run(arguments: list[str], folder: str | None, environment: Message) -> Generator[Message, None, tuple[str, bool]]:
    """An item per line of output, as a sign of life. Returns how it ended, and whether it reported an error."""
    last, reported = "none", False
    with subprocess.Popen(
        [sys.executable, "-u", *arguments],
        cwd=folder,
        env={**os.environ, **environment},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            print(line, end="")
            last, reported = last if reported else line.strip()[:300] or last, reported or _FAILURE in line
            yield {"type": "alive"}
    return f"It exited with status {process.returncode}. Its last output: {last}", reported


class Upstream:
    def preview(self, episode: str, observations: list[int], profile: Message | None, output: str) -> Stream:
        """ManiGuard's recorded-state replay, into the new folder `output`. Returns its `preview.json`."""
        arguments = [
            "-m",
            "maniguard.data.recording.replay",
            episode,
            output,
            "--observations",
            *map(str, observations),
        ]
        if profile:
            Path(output).with_suffix(".yaml").write_text(json.dumps(profile))
            arguments += ["--source-profile", str(Path(output).with_suffix(".yaml"))]
        ending, _ = yield from _run(arguments, None, {"OMNIGIBSON_HEADLESS": "1"})
        try:
            manifest = json.loads(Path(output, "preview.json").read_text("utf-8"))
            shown = [each["observation_id"] for each in manifest["source_observations"]]
            finished = manifest["complete"] is True and manifest["type"] == "recorded_state_playback"
        except (OSError, ValueError, LookupError, TypeError):
            finished = False
        if not finished or shown != observations:
            raise SimulationFailed(f"ManiGuard's replay left no complete preview.json. {ending}")
        return {"manifest": manifest, "renderer": card_in_use()}

    def replay(self, checkout: str, recording: str, task: str, number: int, flags: list[str], output: str) -> Stream:
        """RoboLab's replay. Its results are moved to the new folder `output`."""
        with tempfile.TemporaryDirectory() as scratch:
            # RoboLab appends to the results of an earlier replay from a folder of the same name.
            (folder := Path(scratch, f"sim_assets_{uuid.uuid4().hex[:12]}")).mkdir()
            (folder / task).symlink_to(Path(recording).parent)
            arguments = ["examples/run_recorded.py", "--task", task, "--recorded-data-folder", str(folder)]
            arguments += ["--file", Path(recording).name, "--episode", str(number), "--headless", *flags]
            ending, reported = yield from _run(arguments, checkout, {})
        written = Path(checkout, "output", f"playback_{folder.name}_{task}")
        if written.is_dir():
            shutil.move(written, output)
        try:
            lines = [
                json.loads(line)
                for line in Path(output, "episode_results.jsonl").read_text("utf-8").splitlines()
                if line
            ]
            results = [line for line in lines if line["run"] == number and line.get("env_id", 0) == 0]
        except (OSError, ValueError, LookupError, TypeError):
            results = []
        if reported or not results:
            raise SimulationFailed(f"RoboLab's replay left no result. {ending}")
        return {"results": results, "renderer": card_in_use()}
