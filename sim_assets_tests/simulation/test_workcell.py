import ast
import json
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from sim_assets.api import render
from sim_assets_tests.factories import CAMERAS


def picture(folder, camera, kind="rgb"):
    return np.asarray(Image.open(f"{folder}/{camera}/{kind}/{kind}_0000.png")).astype(int)


def masks(folder, camera):
    classes = picture(folder, camera, "semantic_segmentation")
    labels = Path(f"{folder}/{camera}/semantic_segmentation/semantic_segmentation_labels_0000.json")
    return {
        label["class"]: (classes == ast.literal_eval(colour)).all(axis=2)
        for colour, label in json.loads(labels.read_text()).items()
    }


def test_the_preview_shows_a_glass_and_no_specks_of_shadow_on_the_table(episode):
    Path("unshaded.yaml").write_text("resolution: [256, 256]\nshadow_size: 0\nantialiasing_samples: 0\n")
    render(episode, "shaded", observations=[0], profile="preview")
    render(episode, "unshaded", observations=[0], profile="unshaded.yaml", kinds=["rgb"])
    assert masks("shaded", "image_right")["glass"].sum() > 500
    for camera in CAMERAS:
        open_table = cv2.erode(masks("shaded", camera)["table"].astype(np.uint8), np.ones((5, 5)))
        shadow = (picture("unshaded", camera) - picture("shaded", camera)).max(axis=2) > 20
        _, patches, statistics, _ = cv2.connectedComponentsWithStats(shadow.astype(np.uint8))
        specks = statistics[:, cv2.CC_STAT_AREA][patches] < 4
        assert (shadow & open_table).sum() > 100
        assert (specks & open_table).sum() <= 2, camera
