"""Stages, with the real usd-core."""

import numpy as np
import pytest
from pxr import Sdf, Usd, UsdGeom, UsdShade, UsdValidation

from sim_assets.api import collect, render
from sim_assets.simulation.backends.isaacsim.worker.glass import glass_without_shadows
from sim_assets_tests.simulation.conftest import CONTROLLER, SCENE
from sim_assets_tests.simulation.rasterising import cast

SHAPES = """<geom type="capsule" size=".04 .08" pos="-.1 .1 .1" euler="30 40 0"/>
<geom type="ellipsoid" size=".05 .1 .03" pos=".4 0 .1"/>
<geom type="mesh" mesh="wedge" pos=".2 .2 0" euler="0 0 50"/><geom size=".06" pos=".3 -.2 .1" rgba="0 1 0 1"/>
<camera name="off centre" pos=".2 -.7 .5" xyaxes="1 0 0 0 .6 .8"
        resolution="64 48" sensorsize="4 3" focal="4 3.6" principal=".5 -.3"/>
</worldbody><asset><mesh name="wedge" vertex="0 0 0 .2 0 0 0 .1 0 0 0 .25"/></asset>
<visual><quality numslices="48" numstacks="24"/></visual>"""


def compare(episode, cli, observations, cameras):
    written = cli("to-usd", episode, "stage.usda", "--cameras", *cameras, "--json").json
    size = render(episode, "out", observations=observations, cameras=cameras)["profile"]["resolution"]
    stage = Usd.Stage.Open("stage.usda")
    for camera in cameras:
        for at in observations:
            ours, colour, seen = cast(stage, written["cameras"][camera], size, at)
            theirs = np.load(f"out/{camera}/distance_to_image_plane/distance_to_image_plane_{at:04d}.npy")
            # MuJoCo draws round shapes with fewer sides, which shows along their outlines.
            assert np.isclose(ours, theirs, atol=0.003, rtol=1e-4).mean() > 0.985, (camera, at)
    return stage, colour, seen


def test_the_stage_has_mujocos_depth_in_every_camera_as_the_episode_goes_on(episode, cli):
    stage, colour, seen = compare(episode, cli, [0, 60], ["wrist_image", "image_right"])
    red, green, _ = colour[np.char.find(seen.astype(str), "red_cube") > 0].mean(axis=0)
    assert red > 200 > 50 > green and (stage.GetEndTimeCode(), stage.GetTimeCodesPerSecond()) == (105, 30)
    validators = UsdValidation.ValidationRegistry().GetOrLoadAllValidators()
    assert [
        each.GetMessage()
        for each in UsdValidation.ValidationContext(validators).Validate(stage)
        if "Sdr" not in each.GetName()
    ] == []


def test_every_shape_and_an_off_centre_lens(tmp_path, cli):
    (tmp_path / "push.xml").write_text(SCENE.replace("</worldbody>", SHAPES))
    (tmp_path / "push.py").write_text(CONTROLLER)
    (tmp_path / "wide.yaml").write_text("resolution: [48, 64]\ncamera_keys: [front]")
    (episode,) = collect("in", scene="push.xml", controller="push.py", profile="wide.yaml", attempts=1)
    assert len(set(compare(episode.path, cli, [3], ["off centre", "front"])[2].ravel())) == 8


@pytest.mark.parametrize("earlier", [None, False])
def test_the_glass_override_lives_in_the_session_layer_and_is_undone(earlier):
    stage, flag = Usd.Stage.CreateInMemory(), "primvars:doNotCastShadows"
    for name, file in (("jar", "OmniGlass"), ("table", "OmniPBR")):
        material, shader = UsdShade.Material.Define(stage, f"/{file}"), UsdShade.Shader.Define(stage, f"/{file}/shader")
        shader.SetSourceAsset(f"materials/{file}.mdl", "mdl")
        shader.SetSourceAssetSubIdentifier(file, "mdl")
        material.CreateSurfaceOutput("mdl").ConnectToSource(shader.ConnectableAPI(), "out")
        UsdShade.MaterialBindingAPI.Apply(UsdGeom.Mesh.Define(stage, f"/{name}").GetPrim()).Bind(material)
    UsdGeom.Mesh.Define(stage, "/bare")
    jar, root = stage.GetPrimAtPath("/jar"), stage.GetRootLayer().ExportToString()
    if earlier is not None:
        with Usd.EditContext(stage, stage.GetSessionLayer()):
            jar.CreateAttribute(flag, Sdf.ValueTypeNames.Bool).Set(earlier)
    with glass_without_shadows(stage) as changed:
        assert changed == ["/jar"] and jar.GetAttribute(flag).Get() is True
        assert stage.GetRootLayer().ExportToString() == root
    assert (jar.GetAttribute(flag).Get() if jar.HasAttribute(flag) else None) is earlier
