"""What a new attempt takes over from those that its family has already, so that they make one dataset."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sim_assets.common.errors import InvalidEpisode, SimAssetsError
from sim_assets.common.textfiles import read_bytes
from sim_assets.episodes import hdf5
from sim_assets.episodes.formats.source.manifest import MJCF_SCENE, read_manifest
from sim_assets.simulation.draws import Draw
from sim_assets.simulation.scenes.mjcf import recorded_scene
from sim_assets.simulation.worker.messages import Document


@dataclass(frozen=True)
class Precedent:
    folder: Path
    manifest: Document

    def workcell(self) -> str | None:
        """Returns its scene, if that is the built-in one."""
        path = self.folder / MJCF_SCENE
        if self.manifest["configuration"].get("scene_digest") or not path.is_file():
            return None
        with hdf5.blaming(path):
            return recorded_scene(read_bytes(path), None, path).text

    def continued(self, described: Document) -> dict[str, Any]:
        """Returns what a worker has `described` of the same scene, with the robot called as it is here.

        Refuses if the two would not mean the same by their objects and their end effector.
        """
        if self.manifest.get("robot_bodies") is None and len(described.get("robot_bodies", ())) > 1:
            raise SimAssetsError(
                f"{self.folder}: was recorded by a release that took only the first arm for the robot, and recordings "
                "are never overwritten or mixed. Collect into another folder or family."
            )
        robot = {key: value for key, value in self.manifest["configuration"].items() if key == "robot"}
        return described | {"configuration": described["configuration"] | robot}


def find_precedent(draw: Draw, task_folder: Path) -> Precedent | None:
    """Returns the first complete attempt in the same scene: of the task, or else of its family."""
    for task in (task_folder, *sorted(task_folder.parent.glob("task_*"))):
        for folder in sorted(task.glob("attempt_*")):
            try:
                manifest, document = read_manifest(folder)
            except (InvalidEpisode, OSError):  # it may be in the making; its own task reports damage
                continue
            if manifest.status != "complete":
                continue
            recorded = manifest.configuration or {}
            if "script" in recorded and recorded.get("scene_digest") == draw.configuration["scene_digest"]:
                return Precedent(folder, document)
            break
    return None
