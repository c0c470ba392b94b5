"""The QA of an episode: its re-render against the recording, joined with its frame screen and its replay."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sim_assets.common.errors import EpisodeProblem
from sim_assets.media import jpeg
from sim_assets.qa.captures import Capture
from sim_assets.qa.frames import Comparison, Loader, Reference, stored_repeats
from sim_assets.qa.kinds import RGB
from sim_assets.qa.loading import Loaded, NotComparable
from sim_assets.qa.options import Tolerances
from sim_assets.qa.schema import Finding, Part, PartOutcome, ReplayPart, Report, Verdict

if TYPE_CHECKING:  # it brings h5py, which the QA of a capture can do without
    from sim_assets.episodes.formats.source.recording import Recording

_H264_ALLOWANCE = {"max_mean_difference": 1.5, "max_local_difference": 4}


@dataclass(frozen=True)
class Replay:
    report: Mapping[str, Any]
    """Its stored report, of which `passed`, `recorded_success`, `replayed_success` and `drift` are read."""
    plot: Path
    """The PNG of its drift."""


@dataclass(frozen=True)
class EpisodeFacts:
    """What the other steps found of an episode. Each reason says why its step failed or was not run."""

    name: str
    prompt: str | None
    screen: PartOutcome
    screen_reason: str | None
    rendered: bool
    render_reason: str | None
    replay: Replay | None
    replay_reason: str | None

    def drift_png(self) -> bytes | None:
        """None if there is no drift to show."""
        if self.replay is None:
            return None
        drift = self.replay.report["drift"]
        return self.replay.plot.read_bytes() if drift and drift["max_drift"] else None


def with_episode(report: Report, episode: EpisodeFacts) -> Report:
    """The report on an episode's frames, with the three parts and one verdict over them."""
    failures = list(report["failures"]) if episode.rendered else []
    render = Part(outcome=PartOutcome.NOT_RUN, reason=episode.render_reason)
    if episode.rendered:
        render["outcome"] = PartOutcome.FAILED if failures else PartOutcome.PASSED
    screen = Part(outcome=episode.screen, reason=episode.screen_reason)
    replay = _replay_part(episode)
    for name, part in (("frame screen", screen), ("replay", replay)):
        if part["outcome"] == PartOutcome.FAILED:
            failures.append(part["reason"] or f"The {name} failed.")
    return {
        **report,
        "config": {"episode": episode.name, "golden": report["config"]["golden"], "prompt": episode.prompt},
        "verdict": Verdict.FAIL if failures else Verdict.PASS,
        "failures": failures,
        "episode": {"frame_screen": screen, "render": render, "replay": replay},
    }


def _replay_part(episode: EpisodeFacts) -> ReplayPart:
    if episode.replay is None:
        return ReplayPart(outcome=PartOutcome.NOT_RUN, reason=episode.replay_reason)
    stored = episode.replay.report
    return ReplayPart(
        recorded_success=stored["recorded_success"],
        replayed_success=stored["replayed_success"],
        drift=stored["drift"],
        outcome=PartOutcome.PASSED if stored["passed"] else PartOutcome.FAILED,
        reason=episode.replay_reason,
    )


def without_render(folder: Path) -> Comparison:
    """For an episode that has only a replay. `folder` is where its render would be."""
    return Comparison.alone(Capture(folder, {}, []))


def with_golden(renders: Capture, golden: Capture, title: str) -> Comparison:
    """The noise is learned from the golden's repeats or, if it has none, from the render's."""
    comparison = Comparison.with_golden(renders, golden, title)
    return comparison if stored_repeats(golden.root) else _with_own_repeats(comparison)


def _with_own_repeats(comparison: Comparison) -> Comparison:
    """They show the noise, but hold any fault of today's renderer too, so they never count as the reference."""
    repeated = comparison.with_repeats(stored_repeats(comparison.capture.root))
    return replace(repeated, pairs=[replace(pair, repeats_of_capture=bool(pair.repeats)) for pair in repeated.pairs])


def with_recording(renders: Capture, recording: "Recording") -> Comparison:
    """Each re-render first goes through the recording's JPEG setting, so that an equal render differs by nothing."""
    manifest = recording.manifest
    quality = (manifest.rgb_encoding or {}).get("quality", 95)
    compressed = _is_compressed(renders)
    pairs = []
    for pair in _with_own_repeats(Comparison.alone(renders)).pairs:
        if pair.kind != RGB or pair.captured is None or pair.camera not in manifest.camera_keys:
            pairs.append(pair)
            continue
        recorded = partial(_recorded, recording, pair.camera, int(pair.frame))
        if compressed:
            pairs.append(replace(pair, golden=partial(_with_halved_colour, recorded), compared=True))
        else:
            rendered = partial(_as_recorded, pair.captured, quality)
            repeats = tuple(
                replace(repeat, load=partial(_as_recorded, repeat.load, quality)) if repeat.load else repeat
                for repeat in pair.repeats
            )
            pairs.append(replace(pair, captured=rendered, golden=recorded, repeats=repeats, compared=True))
    settings = {"runtime": manifest.runtime, "profile": manifest.source_profile}
    return Comparison(renders, pairs, Reference("the recording", settings))


def allowing_for_compression(tolerances: Tolerances, renders: Capture) -> Tolerances:
    """Wider limits for a render that has been through H.264, as ManiGuard's previews have at CRF 14."""
    if not _is_compressed(renders):
        return tolerances
    return tolerances.model_copy(update={key: getattr(tolerances, key) + more for key, more in _H264_ALLOWANCE.items()})


def _is_compressed(renders: Capture) -> bool:
    return "compression" in renders.recorded().get("runtime", {})


def _with_halved_colour(loader: Loader) -> Loaded:
    """As 4:2:0 video keeps a picture, which moves saturated edges by far more than its compression does."""
    import av

    from sim_assets.media.probe import rgb_of

    return Loaded(rgb_of(av.VideoFrame.from_ndarray(loader().values, "rgb24").reformat(format="yuv420p")))


def _as_recorded(loader: Loader, quality: int) -> Loaded:
    rgb = loader().values
    return Loaded(jpeg.decode_rgb(jpeg.encode(rgb, quality), (rgb.shape[0], rgb.shape[1])))


def _recorded(recording: "Recording", camera: str, observation: int) -> Loaded:
    try:
        (data,) = recording.jpegs(camera, [observation])
        return Loaded(recording.decode(data, f"`{camera}` at observation {observation}"))
    except EpisodeProblem as problem:
        raise NotComparable(Finding.UNREADABLE, str(problem)) from None
