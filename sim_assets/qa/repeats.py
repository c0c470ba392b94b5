"""Judging a frame by its repeats: which of them can be learned from, and what lies beyond the noise that they show."""

from dataclasses import dataclass, field

import numpy as np

from sim_assets.qa import metrics, noise, noisy_edges
from sim_assets.qa.frames import Pair, Repeat
from sim_assets.qa.kinds import Family
from sim_assets.qa.loading import Loaded, NotComparable, eight_bit, through_jpeg, without_alpha
from sim_assets.qa.options import Limits
from sim_assets.qa.schema import Differences, Finding, Unused


@dataclass
class Learned:
    """What a frame's repeats show. With none that can be used, it changes no verdict."""

    unused: list[tuple[str, Unused]] = field(default_factory=list)
    """The title of each repeat that was left out, and why."""
    only_excuses: bool = False
    """Repeats of the capture do not show how the golden may differ, as by its compression. They fail nothing more."""
    count: int = 0
    """How many were used."""
    excess: noise.Excess | None = None
    twins: tuple[np.ndarray, np.ndarray] | None = None
    """Two pictures that differ only by noise. This and `excess` are for colour."""
    noiseless: tuple[float, list[int]] | None = None
    """For colour, if the repeats are identical to the original: what `noise.beyond_no_noise` finds."""
    changed: np.ndarray | None = None
    """For depth and segmentation: the pixels that changed beyond the noise."""

    def judged(self, plain: Differences, limits: Limits) -> Differences:
        """The differences from the golden alone, with the verdict of the repeats in place of their own."""
        if self.changed is not None:
            return metrics.mask_against(self.changed, limits) | {"repeats": self.count}
        differences = plain.copy()
        if self.noiseless:
            ratio, centre_xy = self.noiseless
            differences["noise_ratio"] = max(ratio, metrics.severity(plain, limits))
            if ratio > 1 and "golden_fail" not in plain:
                differences["golden_fail"] = Finding.LOCAL_CHANGE
                differences["local_centre_xy"] = centre_xy
        if self.excess is None:
            return differences
        differences.pop("golden_fail", None)
        differences["repeats"] = self.count
        differences["noise_ratio"] = max(self.excess.frame_ratio, self.excess.local_ratio)
        if self.only_excuses and "golden_fail" not in plain:
            differences["noise_ratio"] = min(differences["noise_ratio"], metrics.severity(plain, limits))
        elif differences["noise_ratio"] > 1:
            differences["golden_fail"] = Finding.FRAME_DIFFERS if self.excess.frame_ratio > 1 else Finding.LOCAL_CHANGE
            differences["local_centre_xy"] = self.excess.centre_xy()
        return differences


def learn(pair: Pair, captured: Loaded, golden: Loaded, limits: Limits) -> Learned:
    """`captured` and `golden` are as `pair.load` gives them."""
    learned = Learned(only_excuses=pair.repeats_of_capture)
    if not pair.repeats or pair.family is Family.BOXES:
        return learned
    lone, original = (golden, captured) if pair.repeats_of_capture else (captured, golden)
    candidates: list[tuple[str, Loaded]] = []
    for repeat in pair.repeats:
        frame = _read(repeat, pair.family, original)
        earlier = [original, *(frame for _, frame in candidates)]
        if isinstance(frame, Unused):
            learned.unused.append((repeat.title, frame))
        elif not any(np.array_equal(frame.values, other.values) for other in earlier):
            candidates.append((repeat.title, frame))
        elif pair.family is Family.COLOUR:  # many renderers give the same depth whatever the seed
            learned.unused.append((repeat.title, Unused.IDENTICAL))
    if candidates and pair.family is Family.COLOUR:
        _learn_colours(learned, lone, original, candidates, limits)
    elif candidates:
        _learn_edges(learned, pair.family, lone, original, candidates, limits)
    elif not learned.only_excuses and any(reason is Unused.IDENTICAL for _, reason in learned.unused):
        ours, theirs = (noise.Sample(eight_bit(frame.values)) for frame in (lone, original))
        learned.noiseless = noise.beyond_no_noise(ours, theirs, limits)
    return learned


def _read(repeat: Repeat, family: Family, original: Loaded) -> Loaded | Unused:
    """A picture gets the original's channels and compression."""
    if repeat.load is None:
        return Unused.MISSING
    try:
        frame = repeat.load()
    except NotComparable:
        return Unused.UNREADABLE
    if frame.values.shape[:2] != original.values.shape[:2]:
        return Unused.OTHER_SIZE
    if family is not Family.COLOUR:
        return frame
    values = through_jpeg(frame.values, original.jpeg) if original.jpeg and not frame.jpeg else frame.values
    if values.shape[2] > original.values.shape[2]:
        values = without_alpha(values)
    elif values.shape[2] < original.values.shape[2]:
        values = np.dstack([eight_bit(values), eight_bit(original.values)[..., 3]])
    return Loaded(values)


def _learn_colours(
    learned: Learned, lone: Loaded, original: Loaded, candidates: list[tuple[str, Loaded]], limits: Limits
) -> None:
    alpha_differs = lone.values.shape[2] == 4 and not np.array_equal(lone.values[..., 3], original.values[..., 3])

    def sample(frame: Loaded) -> noise.Sample:
        return noise.Sample(eight_bit(frame.values if alpha_differs else without_alpha(frame.values)))

    samples = [sample(original)]
    repeats = [sample(frame) for _, frame in candidates]
    verdicts = noise.holds_more_than_noise(samples[0], repeats)
    for (title, _), repeat, is_unlike in zip(candidates, repeats, verdicts, strict=True):
        if is_unlike:
            learned.unused.append((title, Unused.UNLIKE))
        else:
            samples.append(repeat)
    learned.count = len(samples) - 1
    if learned.count:
        learned.excess = noise.Excess(sample(lone), samples, limits)
        learned.twins = (without_alpha(samples[1].picture), without_alpha(samples[0].picture))


def _learn_edges(
    learned: Learned,
    family: Family,
    lone: Loaded,
    original: Loaded,
    candidates: list[tuple[str, Loaded]],
    limits: Limits,
) -> None:
    repeats = []
    for title, frame in candidates:
        if noisy_edges.holds_more_than_noise(family, original, frame, limits):
            learned.unused.append((title, Unused.UNLIKE))
        else:
            repeats.append(frame)
    learned.count = len(repeats)
    if repeats:
        learned.changed = noisy_edges.changed_beyond_noise(family, lone, original, repeats, limits)
