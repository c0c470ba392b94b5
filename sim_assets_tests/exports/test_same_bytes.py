"""The same frames give the same video. A damaged export is mended by encoding it again, which relies on that."""

import ctypes
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from sim_assets.exports.encoder import encode_video

M_PERTURB = -6  # glibc's malloc.h: fills each new block with a byte of our choice


@pytest.mark.parametrize("codec", ["h264", "hevc", "av1"])
def test_what_the_memory_held_before_does_not_show_in_a_video(tmp_path, codec):
    side = 96  # x265 does vary at 64 and at 32
    blotches = np.random.default_rng(0).integers(0, 256, (6, 6, 3), np.uint8)
    scene = cv2.resize(blotches, (side, side), interpolation=cv2.INTER_CUBIC)
    frames = [np.roll(scene, -step, axis=1) for step in range(25)]
    camera = SimpleNamespace(name="front", height=side, width=side)
    mallopt = ctypes.CDLL(None).mallopt
    videos = set()
    try:
        for fill in (1, 255, 128, 77, 200):
            mallopt(M_PERTURB, fill)
            encode_video(frames, camera, len(frames), 20, (side, side), tmp_path / "video.mp4", codec)
            videos.add((tmp_path / "video.mp4").read_bytes())
    finally:
        mallopt(M_PERTURB, 0)
    assert len(videos) == 1
