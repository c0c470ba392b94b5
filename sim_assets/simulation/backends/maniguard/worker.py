"""Runs ManiGuard's recorded-state replay."""

import json
import os
from collections.abc import Generator
from pathlib import Path
from typing import Any, TypedDict

from sim_assets.common.errors import SimulationFailed
from sim_assets.simulation.rtx.cards import describe_card, take_card_for_kit
from sim_assets.simulation.rtx.programs import run_program
from sim_assets.simulation.worker.messages import Document, Renderer


class Previewed(TypedDict):
    render_settings: Any
    renderer: Renderer


class PreviewService:
    def preview(
        self, episode: str, observations: list[int], profile: Document | None, output: str
    ) -> Generator[None, None, Previewed]:
        """Writes a video per camera into the new folder `output`, by default in the recorded profile."""
        arguments = ["-m", "maniguard.data.recording.replay", episode, output]
        arguments += ["--observations", *map(str, observations)]
        if profile:
            profile_file = Path(output).with_suffix(".yaml")
            profile_file.write_text(json.dumps(profile))
            arguments += ["--source-profile", str(profile_file)]
        environment = dict(os.environ, OMNIGIBSON_HEADLESS="1")
        environment.setdefault("CUDA_VISIBLE_DEVICES", environment.get("OMNIGIBSON_GPU_ID", "0"))
        card = take_card_for_kit(environment)
        environment["OMNIGIBSON_GPU_ID"] = card.index
        ending = yield from run_program(arguments, None, environment)
        try:
            manifest = json.loads(Path(output, "preview.json").read_bytes())
            shown = [observation["observation_id"] for observation in manifest["source_observations"]]
            is_whole = manifest["complete"] is True and manifest["type"] == "recorded_state_playback"
        except (OSError, ValueError, LookupError, TypeError):
            is_whole = False
        if not is_whole or shown != observations:
            raise SimulationFailed(f"ManiGuard's replay left no complete preview.json. {ending.description}")
        return Previewed(render_settings=manifest.get("render_settings"), renderer=describe_card(card))


def start() -> PreviewService:
    return PreviewService()
