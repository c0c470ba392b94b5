"""What is kept inside the render of a demo, so that QA can compare it with the demo's own pictures."""

from dataclasses import asdict, dataclass
from pathlib import Path

from sim_assets.common.publish import write_file
from sim_assets.common.textfiles import UnreadableText, json_bytes, read_json_object

STORED = ".stored"
"""The folder of those pictures. It is hidden, so that they are not taken for the render's frames."""
_FACTS = "demo.json"


@dataclass(frozen=True)
class DemoFacts:
    recorded: dict[str, str]
    today: dict[str, str]
    """Both are versions, by package."""
    remarks: list[str]
    states_colour_spaces: bool
    """Whether the model gives its textures' colour spaces, as one does that MuJoCo 3.3.3 or later has saved."""
    assets: list[str]
    assets_stamp: str

    @classmethod
    def of(cls, render: Path) -> "DemoFacts | None":
        """None if that is the render of anything else."""
        path = render / STORED / _FACTS
        if not path.is_file():
            return None
        try:
            return cls(**read_json_object(path))
        except TypeError:
            raise UnreadableText(f"{path}: is damaged. Remove {render} to have it rendered again.") from None

    def write(self, render: Path) -> None:
        write_file(render / STORED / _FACTS, json_bytes(asdict(self), indent=2))
