"""The cameras of a scene are known without loading it."""

import mujoco
import pytest

from sim_assets.simulation.scenes.mjcf import MjcfScene


@pytest.mark.parametrize("count", [1, 2, 9, 10, 11, 100])
def test_replicated_cameras_have_the_names_that_mujoco_gives_them(count):
    text = f"""
    <mujoco><worldbody>
      <camera name="front"/><camera/>
      <replicate count="{count}" euler="0 0 3">
        <camera name="ring"/>
        <body name="post"><replicate count="2" sep="-" offset="0 0 1"><camera name="eye"/></replicate></body>
      </replicate>
    </worldbody></mujoco>"""
    model = mujoco.MjModel.from_xml_string(text)
    compiled = [model.camera(index).name for index in range(model.ncam)]
    assert sorted(MjcfScene(text, "scene").camera_names()) == sorted(filter(None, compiled))
