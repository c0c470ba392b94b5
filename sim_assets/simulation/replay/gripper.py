"""Which command opens a stage's gripper, and which closes it. Recorders disagree, and a wrong guess inverts it."""

from dataclasses import replace

import numpy as np

from sim_assets.common.errors import SimAssetsError
from sim_assets.episodes.formats import format_named
from sim_assets.episodes.model import Location
from sim_assets.simulation.scenes.stage import OwnStage

_KEYS = ("open_command", "close_command")


def with_gripper_commands(scene: OwnStage, location: Location, actions: np.ndarray) -> OwnStage:
    """Returns `scene` with the recorder's own commands for those that it leaves out.

    Refuses a gripper that could never move, and a guess that the `actions` speak against.
    """
    gripper = scene.stage.gripper
    if gripper is None:
        return scene
    usual = dict(zip(_KEYS, format_named(location.format).gripper_commands, strict=True))
    guessed = {key: value for key, value in usual.items() if key in gripper.unstated_commands}
    gripper = gripper.model_copy(update=guessed)
    for opening, closing in (("open", "closed"), _KEYS):
        if getattr(gripper, opening) == getattr(gripper, closing):
            raise SimAssetsError(
                f"{scene.where}: the gripper's `{opening}` and `{closing}` are both {getattr(gripper, opening):g}, "
                "so it would never move. State both."
            )
    values = np.unique(actions[:, -1])
    opens = np.abs(values - gripper.open_command) <= np.abs(values - gripper.close_command)
    if guessed and len(values) == 2 and opens[0] == opens[1]:
        raise SimAssetsError(
            f"{location}: its gripper's commands are {values[0]:g} and {values[1]:g}, and it is not known which "
            f"opens. State `gripper.open_command` and `gripper.close_command` in {scene.where}."
        )
    return replace(scene, stage=scene.stage.model_copy(update={"gripper": gripper}))


def require_stated_gripper(scene: OwnStage, location: Location, actions: np.ndarray) -> None:
    """For a collection, which stores its scene as it is described, whatever the commands come from."""
    gripper = with_gripper_commands(scene, location, actions).stage.gripper
    if gripper and scene.stage.gripper and gripper.model_dump() != scene.stage.gripper.model_dump():
        raise SimAssetsError(
            f"{location}: its gripper opens at {gripper.open_command:g} and closes at {gripper.close_command:g}. "
            f"State those as `gripper.open_command` and `gripper.close_command` in {scene.where}."
        )
