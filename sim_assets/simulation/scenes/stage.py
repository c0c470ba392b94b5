"""The scenes of the back ends that open USD: a user's own stage, or one written from a MuJoCo scene."""

import importlib.util
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sim_assets.common.errors import BrokenEnvironment, SimAssetsError, SimulationFailed
from sim_assets.common.extras import install_command
from sim_assets.common.fingerprint import digest
from sim_assets.common.textfiles import read_yaml, validate
from sim_assets.simulation.options import Stage
from sim_assets.simulation.scenes.base import Scene, StoredScene
from sim_assets.simulation.scenes.stage_files import dependency_hashes, present_sha256
from sim_assets.simulation.worker.messages import StageMessage
from sim_assets.simulation.worker.usd_marks import COORDINATE_VIEWS, NO_COORDINATES, ONE_SET_OF_COORDINATES


def require_usd() -> None:
    if importlib.util.find_spec("pxr") is None:
        raise BrokenEnvironment(f"USD stages need usd-core. Install it with: {install_command('usd')}")


@dataclass(frozen=True)
class OwnStage(StoredScene):
    """A stage of the user's own, with its description."""

    stage: Stage
    """Its `usd` is absolute."""
    where: str
    sha256: str | None = None
    """Of the root file, when an episode was recorded in it."""

    @classmethod
    def of(cls, stage: Stage, where: object, relative_to: Path) -> "OwnStage":
        usd = relative_to.absolute() / Path(stage.usd).expanduser()
        return cls(stage.model_copy(update={"usd": str(usd)}), str(where))

    @classmethod
    def load(cls, path: Path) -> "OwnStage":
        if not path.is_file():
            raise SimAssetsError(f"{path}: no such stage description. Name a YAML file with `usd` and `cameras`.")
        if path.suffix.startswith(".usd"):
            raise SimAssetsError(f"{path}: is the stage itself. Name a YAML file with its `usd`, `cameras` and prims.")
        return cls.of(validate(Stage, read_yaml(path), path), path, path.parent)

    @classmethod
    def recorded(cls, stored: Any, where: object) -> "OwnStage":
        stored = stored if isinstance(stored, dict) else {}
        return cls(validate(Stage, stored.get("stage"), f"{where}, `stage`"), str(where), stored.get("stage_sha256"))

    @property
    def digest(self) -> str:
        return digest(self.stage.model_dump(exclude={"usd"}), self._present_sha256())

    @property
    def whole_digest(self) -> str:
        """Also covers the layers and textures that the root file refers to."""
        hashes = dependency_hashes(self.stage.usd)
        return digest(self.digest, hashes) if hashes else self.digest

    def stored(self) -> dict[str, Any]:
        return {"stage": self.stage.model_dump(), "stage_sha256": self.sha256 or self._present_sha256()}

    def located(self, asset_dirs: Sequence[Path] = ()) -> StageMessage:
        require_usd()
        from sim_assets.simulation.scenes.stage_checks import check_stage

        check_stage(Path(self.stage.usd), self.stage, self.where)
        return self.message()

    def message(self) -> StageMessage:
        """Refuses if the root file is not the one that an episode was recorded in."""
        if self.sha256 not in (None, self._present_sha256()):
            raise SimulationFailed(f"{self.stage.usd}: has changed since {self.where} was recorded in it. Restore it.")
        labels = {path: name for name, path in (self.stage.articulations | self.stage.objects).items()}
        return StageMessage(
            usd=self.stage.usd,
            where=self.where,
            cameras=self.stage.cameras,
            articulations=self.stage.articulations,
            objects=self.stage.objects,
            joints=self.stage.joints,
            gripper=self.stage.gripper.model_dump() if self.stage.gripper else None,
            physics_hz=self.stage.physics_hz,
            labels=labels,
            moving=[],
        )

    def described_cameras(self) -> list[str]:
        return list(self.stage.cameras)

    def require_cameras(self, names: Iterable[str]) -> None:
        if missing := [name for name in names if name not in self.stage.cameras]:
            raise SimAssetsError(
                f"{self.where}: the profile needs the camera `{missing[0]}`. Add its prim to `cameras`."
            )

    def require_prims(self, fields: Iterable[str]) -> None:
        """A recorded body with no prim would silently stand still."""
        for kind, name, *_ in (field.split("/") for field in fields):
            key = {"articulation": "articulations", "rigid_object": "objects"}.get(kind)
            if key is None:
                raise SimAssetsError(f"{self.where}: the recording has the {kind} `{name}`, which cannot be restored.")
            if name not in getattr(self.stage, key):
                raise SimAssetsError(f"{self.where}: the recording has `{name}`. Add its prim to `{key}`.")

    def _present_sha256(self) -> str | None:
        return present_sha256(self.stage.usd)


@dataclass(frozen=True)
class WrittenStage(Scene):
    """A stage written from another back end's scene."""

    described: StageMessage
    folder: TemporaryDirectory[str]
    """Holds the file for as long as this lives."""
    has_coordinates: bool
    """Whether any mesh has texture coordinates."""

    def located(self, asset_dirs: Sequence[Path] = ()) -> StageMessage:
        return self.described

    def views_without_input(self) -> dict[str, str]:
        lacking = {
            "texcoord1": ONE_SET_OF_COORDINATES,
            "nonVisualMaterialId": "The stage has no materials for other sensors than cameras.",
        }
        return lacking if self.has_coordinates else lacking | dict.fromkeys(COORDINATE_VIEWS, NO_COORDINATES)
