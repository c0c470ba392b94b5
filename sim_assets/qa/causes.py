"""Why a frame differs from its golden: the likeliest cause, with the evidence for it.

Tune the constants only on the scenes that `benchmarks/causes.py` sets aside for that.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from sim_assets.qa.grids import largest_channel
from sim_assets.qa.loading import eight_bit, without_alpha
from sim_assets.qa.repeats import Learned
from sim_assets.qa.schema import Cause, Finding
from sim_assets.qa.symptoms import CELL, Symptoms

_ONE_PIXEL = np.ones((3, 3), np.uint8)

Explained = tuple[Cause, np.ndarray | None]
"""A cause and, if it has a box, the pixels that changed."""


def explain_picture(
    captured: np.ndarray, golden: np.ndarray, centre_xy: Sequence[int] | None, learned: Learned
) -> Explained:
    """For two colour frames that differ most around `centre_xy`."""
    if captured.shape[2] == 4 and cv2.norm(without_alpha(captured), without_alpha(golden), cv2.NORM_INF) == 0:
        return explain_mask(captured[..., 3] != golden[..., 3], centre_xy, "alpha")
    captured = without_alpha(eight_bit(captured))
    golden = without_alpha(eight_bit(golden))
    seen = Symptoms(captured, golden, centre_xy or (0, 0), learned.twins)
    is_texture = seen.largest_shift < 8 and seen.gathered > 0.7 and seen.lasting < 0.15 and seen.sharpening < -0.7
    if not is_texture and (cause := _of_whole_picture(seen, learned)):
        return cause, None
    if learned.excess:
        gap = learned.excess.remainder()
        changed = gap > gap.max() // 6
    else:
        if not is_texture:  # whose detail the blur would hide
            captured, golden = (cv2.GaussianBlur(picture, (3, 3), 0) for picture in (captured, golden))
        gap = largest_channel(cv2.absdiff(captured, golden))
        is_noisy = seen.shaded > 0.3
        changed = gap > (max(5, 6 * seen.typical) if is_noisy else min(5, 3 + 2 * seen.typical))
    cause = _local_change(changed, centre_xy, "colour")
    if is_texture:
        cause["name"] = Finding.DETAIL_LOST
        cause["evidence"] += " Its fine detail is gone there, and its colour is kept: check the texture."
    return cause, changed


def _of_whole_picture(seen: Symptoms, learned: Learned) -> Cause | None:
    """None if the change is in one place, or in a few."""
    if seen.shaded > 0.3 and seen.one_way > 0.97 and seen.gathered < 0.6 and seen.edges_kept > 0.7:
        way = "brighter" if seen.brighter_by > 0 else "darker"
        return Cause(
            name=Finding.BRIGHTNESS_SHIFT,
            evidence=f"{seen.shaded:.0%} of the frame is {way}, by {abs(seen.brighter_by):.1f} levels on average. "
            "Its edges are in place: check lights and exposure.",
        )
    is_in_one_place = seen.gathered > 0.7 or (seen.gathered > 0.42 and seen.shaded < 0.25)
    is_of_all_detail = seen.lasting < 0.35 and not 0.6 < seen.detail < 1.3  # which may all be in one part
    if is_in_one_place and not is_of_all_detail:
        return None
    if seen.lasting < 0.5 and not seen.is_tinted and (cause := _of_fine_detail(seen, learned)):
        return cause
    if seen.edges_kept < 0.45:
        return Cause(
            name=Finding.WHOLE_FRAME,
            evidence=f"{seen.shaded:.0%} of the frame differs, and only {seen.edges_kept:.0%} of its edges are in "
            "place. The camera's pose or the time may be wrong.",
        )
    if seen.shaded < 0.2:
        return None
    return Cause(
        name=Finding.LIGHTING,
        evidence=f"{seen.edges_kept:.0%} of the edges are in place, but the shading of {seen.shaded:.0%} of the frame "
        "differs. A light or a material may have changed.",
    )


def _of_fine_detail(seen: Symptoms, learned: Learned) -> Cause | None:
    """For a difference that is spread over the picture, and most of which cancels out over a few pixels."""
    pixels, explained = seen.slide
    if explained > 0.6 and pixels < 1.5:
        evidence = f"A shift of about {pixels:.1f} pixels explains {min(explained, 1):.0%} of the difference."
        return Cause(name=Finding.EDGES_ONLY, evidence=f"{evidence} Check the camera's pose and intrinsics.")
    is_more_than_a_slip = seen.detail < 0.7 or seen.softer_everywhere > 0.5 or seen.on_edges < 2  # of a denoiser
    if seen.sharpening < -0.35 and seen.detail < 0.97 and is_more_than_a_slip:
        return Cause(
            name=Finding.DETAIL_LOST,
            evidence=f"Its colours are kept, but it has {1 - seen.detail:.0%} less fine detail. "
            "Check textures, the resolution and the denoiser.",
        )
    if seen.lasting > 0.32:
        return None
    if seen.on_edges > 8 and seen.sharpening > 0.3:
        return Cause(
            name=Finding.ALIASING,
            evidence=f"Its edges are in place but harder, and it has {seen.detail - 1:.0%} more fine detail. "
            "Check anti-aliasing and the number of samples.",
        )
    if seen.on_edges > 15:
        evidence = "The difference lies along the edges, and cancels out. Something has moved by about a pixel or less."
        return Cause(name=Finding.EDGES_ONLY, evidence=evidence)
    if seen.typical < 0.5:
        return None
    advice = "It is noisier than the repeats: check the samples and the denoiser."
    return Cause(
        name=Finding.EVEN_NOISE,
        evidence=f"Pixels differ by about {seen.typical:.1f} levels everywhere, and most of that cancels out over "
        f"{CELL} pixels. {advice if learned.excess else 'The renderer may not be deterministic.'}",
    )


def explain_mask(changed: np.ndarray, centre_xy: Sequence[int] | None, what: str) -> Explained:
    """For depth, segmentation or alpha, where a pixel has changed or not."""
    if not cv2.erode(changed.view(np.uint8), _ONE_PIXEL).any():
        evidence = f"The {what} differs only in specks and lines under 3 pixels wide."
        return Cause(name=Finding.EDGES_ONLY, evidence=evidence), None
    if changed.mean() > 0.2:
        evidence = f"The {what} differs in {changed.mean():.0%} of the frame."
        return Cause(name=Finding.WHOLE_FRAME, evidence=evidence), None
    return _local_change(changed, centre_xy, what), changed


def _local_change(changed: np.ndarray, centre_xy: Sequence[int] | None, what: str) -> Cause:
    """The box is that of the changed pixels around the worst window."""
    x, y = centre_xy or (0, 0)
    reach = 2 * CELL + 1
    regions = cv2.dilate(changed.view(np.uint8), np.ones((reach, reach), np.uint8))
    regions[y, x] = 1
    cv2.floodFill(regions, None, (x, y), (2,))
    left, top, width, height = cv2.boundingRect(((regions == 2) & changed).view(np.uint8))
    box = [left, top, left + width, top + height]
    if not width:
        box = [max(x - CELL, 0), max(y - CELL, 0), x + CELL, y + CELL]
    where = f"x {box[0]} to {box[2]}, y {box[1]} to {box[3]}"
    evidence = f"The {what} differs in {changed.mean():.2%} of the frame, most in {where}."
    return Cause(name=Finding.LOCAL_CHANGE, evidence=evidence, box=box)
