"""What all episodes of a dataset must have in common."""

from dataclasses import dataclass, field
from typing import Any

from sim_assets.common.fingerprint import digest
from sim_assets.exports.extras import Declared
from sim_assets.exports.reader import Trajectory
from sim_assets.media.codecs import CODEC_TITLES, DEFAULT_CODEC, Codec


@dataclass(frozen=True)
class Contract:
    fps: int
    cameras: dict[str, tuple[int, int]]
    """Name to height and width."""
    robot: str | None
    state_space: str | None
    state_names: tuple[str, ...]
    action_space: str | None
    action_source: str
    action_names: tuple[str, ...]
    profile: dict[str, Any] | None
    codecs: dict[str, Codec] = field(default_factory=dict)
    """By camera, where that is not the default."""
    extras: Declared = field(default_factory=dict)

    @classmethod
    def of(cls, trajectory: Trajectory) -> "Contract":
        meta = trajectory.meta
        return cls(
            fps=meta.fps,
            cameras=trajectory.sizes,
            robot=trajectory.provenance.robot if trajectory.provenance else "FrankaPanda",  # ManiGuard's only one
            state_space=meta.state_space,
            state_names=trajectory.state_names,
            action_space=meta.action_space,
            action_source=meta.action_source,
            action_names=trajectory.action_names,
            profile=meta.source_profile,
            codecs=trajectory.codecs,
            extras=trajectory.extras,
        )

    @property
    def key(self) -> str:
        return digest({term: value for term, value in vars(self).items() if term not in ("codecs", "extras") or value})

    def codec(self, camera: str) -> Codec:
        return self.codecs.get(camera, DEFAULT_CODEC)

    def differences(self, dataset: "Contract") -> str:
        """How an episode with this contract differs from `dataset`, in words."""
        ours = self._terms()
        theirs = dataset._terms()
        found = [f"its {term} is {ours[term]}, not {theirs[term]}" for term in ours if ours[term] != theirs[term]]
        for camera, (height, width) in self.cameras.items():
            other_height, other_width = dataset.cameras.get(camera, (height, width))
            if (height, width) != (other_height, other_width):
                found.append(f"its `{camera}` size is {width} × {height}, not {other_width} × {other_height}")
                break
        for camera in self.cameras:
            if camera in dataset.cameras and self.codec(camera) != dataset.codec(camera):
                found.append(
                    f"its `{camera}` video is {CODEC_TITLES[self.codec(camera)]}, not "
                    f"{CODEC_TITLES[dataset.codec(camera)]} (`export.codec`, or --codec, gives all one codec)"
                )
                break
        for name, feature in self.extras.items():
            if dataset.extras.get(name, feature) != feature:
                other = dataset.extras[name]
                key = next(key for key in (*feature, *other) if feature.get(key, ...) != other.get(key, ...))
                found.append(f"the `{key}` of its `{name}` is {feature.get(key)}, not {other.get(key)}")
                break
        if self.profile != dataset.profile:
            our_profile = self.profile or {}
            their_profile = dataset.profile or {}
            keys = sorted(key for key in our_profile | their_profile if our_profile.get(key) != their_profile.get(key))
            found.append(f"its render profile differs ({', '.join(keys)})")
        return "; ".join(found) or "its state or action dimensions have other names"

    def _terms(self) -> dict[str, object]:
        return {
            "rate": f"{self.fps} fps",
            "set of cameras": ", ".join(sorted(self.cameras)) or "empty",
            "set of further features": ", ".join(sorted(self.extras)) or "empty",
            "robot": self.robot or "unnamed",
            "state": f"{self.state_space} ({len(self.state_names)} values)",
            "action": f"{self.action_space} ({len(self.action_names)} values, {self.action_source})",
        }
