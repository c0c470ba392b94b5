"""The frame screen, on a made-up arm that crosses a table."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from sim_assets.api import export
from sim_assets.exports.options import Screen
from sim_assets.exports.reader import read_record
from sim_assets.exports.screen import HeldOut, require_passing
from sim_assets_tests.recordings import write_robosuite

STEPS = 30
STEADY = np.linspace(0, 1, STEPS)


def film(positions, size=96):
    """The arm is at the left edge at 0, in the middle at 1, and out of view from 2."""
    table = np.linspace(50, 150, size)[None, :, None] + np.linspace(0, 40, size)[:, None, None] + np.zeros(3)
    frames = np.repeat(table[None], len(positions), axis=0)
    for frame, position in zip(frames, positions, strict=True):
        left = round(position * size / 2)
        frame[size // 3 : size // 2, left : left + size // 6] = (230, 230, 220)
    return frames


def noisy(frames, sigma=2):
    return frames + np.random.default_rng(0).normal(0, sigma, frames.shape)


def with_frames(frames, span, value):
    frames = frames.copy()
    frames[span] = value
    return frames


def recorded(frames, joints=STEADY, gripper=0 * STEADY):
    path = write_robosuite("lift.hdf5", "robomimic", {0: 1}, STEPS)
    with h5py.File(path, "r+") as file:
        observations = file["data/demo_0/obs"]
        del observations["agentview_image"]
        observations["agentview_image"] = frames.clip(0, 255).round().astype(np.uint8)
        observations["robot0_joint_pos"][:] = joints[:, None] * np.linspace(0.3, 1, 7)
        observations["robot0_gripper_qpos"][:] = gripper[:, None]
    return path


def screened(*episode):
    (result,) = export(recorded(*episode), "out", accepted_datagen=True, prompt="Lift.")
    return result


SOUND = film(STEADY)
SLOW = noisy(film(0 * STEADY), 6)
SNOW = np.random.default_rng(0).integers(0, 256, SOUND.shape)
CLOCK = with_frames(0 * SOUND, np.s_[:, 2:5, 2:34], 255 * (SNOW[:, 2:5, 2:34, :1] > 60))


@pytest.mark.parametrize(
    ("frames", "finding"),
    [
        (with_frames(0 * SOUND, np.s_[:, 40:45, 40:45], 230), "is nearly black throughout"),
        (noisy(0 * SOUND + 16), "is nearly black throughout"),
        (CLOCK, "is nearly black throughout"),
        (np.maximum(CLOCK, noisy(0 * SOUND + 16)), "is nearly black throughout"),
        (with_frames(SOUND, np.s_[10:], CLOCK[10:]), "goes black at frame 10"),
        (with_frames(SOUND, np.s_[12:], SNOW[12:]), "shows noise from frame 12 to 29"),
        (with_frames(SOUND, np.s_[12:20], SNOW[12:20, :, :, :1]), "shows noise from frame 12 to 19"),
        (with_frames(SOUND, np.s_[10:], 0), "goes black at frame 10"),
        (with_frames(SOUND, np.s_[10:18], 0), "goes black at frame 10"),
        (with_frames(SOUND, np.s_[:8], 0), "goes black at frame 0"),
        (with_frames(SOUND, np.s_[12:], SOUND[12]), "is frozen from frame 12 to 29"),
        (with_frames(SOUND, np.s_[12:22], SOUND[12]), "is frozen from frame 12 to 21"),
        (with_frames(SOUND, np.s_[:15], SOUND[0]), "is frozen from frame 0 to 14"),
        (noisy(with_frames(SOUND, np.s_[12:], SOUND[12]), 0.7), "is frozen from frame 12 to 29"),
        (with_frames(SLOW, np.s_[12:], SLOW[12]), "is frozen from frame 12 to 29"),
    ],
)
def test_a_dead_camera_is_held_out(frames, finding):
    result = screened(frames)
    assert result.outcome == "rejected" and f"`agentview_image` {finding}" in result.reason


HALTING = np.minimum(2 * STEADY, 1)


@pytest.mark.parametrize(
    "episode",
    [
        pytest.param((noisy(0.06 * SOUND, 1),), id="dim"),
        pytest.param((np.where(SOUND > 200, SOUND, 0),), id="a lit arm before a black background"),
        pytest.param((np.where(film(HALTING) > 200, 230, 0), HALTING), id="a lit arm rests before black"),
        pytest.param((np.maximum(SOUND, CLOCK),), id="a clock over the picture"),
        pytest.param((noisy(SOUND, 25),), id="grainy"),
        pytest.param((with_frames(SOUND, np.s_[:, 70:], SNOW[:, 70:]),), id="gravel in part of the picture"),
        pytest.param((film(4 * STEADY),), id="the arm leaves the view"),
        pytest.param((film(4 * STEADY[::-1]),), id="the arm enters the view late"),
        pytest.param((film(HALTING), HALTING), id="the robot stops"),
        pytest.param((film(HALTING), HALTING, STEADY), id="only a hidden gripper moves on"),
    ],
)
def test_a_sound_camera_raises_no_alarm(episode):
    result = screened(*episode)
    assert (result.outcome, result.warnings) == ("exported", ())


def test_a_camera_that_freezes_while_the_robot_pauses_is_held_out():
    slowing = np.sin(np.pi / 2 * np.minimum(3 * STEADY, 1))
    joints = slowing - np.maximum(2 * STEADY - 1, 0)
    assert "is frozen from frame 9 to 29" in screened(film(slowing), joints).reason
    assert screened(film(joints), joints).outcome == "exported"


def test_noise_throughout_is_a_warning():
    result = screened(SNOW)
    assert result.outcome == "exported" and "`agentview_image` shows only noise" in result.warnings[0]


def test_the_noise_test_can_be_switched_off_for_a_camera():
    export(recorded(with_frames(SOUND, np.s_[12:], SNOW[12:])), "out", prompt="Lift.", screen=False)
    record = read_record(Path("out"))
    require_passing(record, Screen(cameras={"agentview_image": {"noise": False}}))
    with pytest.raises(HeldOut, match="shows noise"):
        require_passing(record, Screen(cameras={"wrist": {"noise": False}}))


def test_a_few_black_frames_are_a_warning():
    result = screened(with_frames(SOUND, np.s_[10:12], 0))
    assert (result.outcome, result.warnings) == ("exported", ("`agentview_image` is black in 2 of 30 frames.",))


def test_a_dim_rendered_scene_raises_no_alarm(samples):
    picture = np.asarray(Image.open(min((samples / "path-traced/dimmer").rglob("rgb*.png"))).convert("RGB"))
    frames = np.array([0.15 * np.roll(picture[:192:2, :192:2], step, axis=1) for step in range(STEPS)])
    result = screened(frames)
    assert (result.outcome, result.warnings) == ("exported", ())
