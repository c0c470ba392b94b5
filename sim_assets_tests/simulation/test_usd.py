"""Stages, with the real usd-core."""

import numpy as np
import pytest
from PIL import Image
from pxr import Sdf, Usd, UsdGeom, UsdShade

from sim_assets.api import collect, render
from sim_assets.simulation.backends.isaacsim.worker.glass import glass_without_shadows
from sim_assets.simulation.backends.mitsuba.profile import PathTracedProfile
from sim_assets.simulation.recorded import one_episode
from sim_assets.simulation.render import RenderOptions, previewer_of, render_episode, render_scene
from sim_assets.simulation.scenes.stage_files import dependency_hashes
from sim_assets_tests.simulation.conftest import CONTROLLER, SCENE
from sim_assets_tests.simulation.rasterising import cast
from sim_assets_tests.simulation.staging import complaints, frame_in

SHAPES = """<geom type="capsule" size=".04 .08" pos="-.1 .1 .1" euler="30 40 0"/>
<geom type="ellipsoid" size=".05 .1 .03" pos=".4 0 .1"/>
<geom type="mesh" mesh="wedge" pos=".2 .2 0" euler="0 0 50"/><geom size=".06" pos=".3 -.2 .1" rgba="0 1 0 1"/>
<camera name="off centre" pos=".2 -.7 .5" xyaxes="1 0 0 0 .6 .8"
        resolution="64 48" sensorsize="4 3" focal="4 3.6" principal=".5 -.3"/>
</worldbody><asset><mesh name="wedge" vertex="0 0 0 .2 0 0 0 .1 0 0 0 .25"/></asset>
<visual><quality numslices="48" numstacks="24"/></visual>"""

DRESSED = """<geom type="box" size=".12 .06 .04" pos="-.1 .15 .2" euler="30 40 0" material="carved"/>
<geom size=".08" pos=".35 .1 .1" material="carved"/>
<geom type="cylinder" size=".05 .05" pos="0 -.2 .1" material="flat"/>
<geom type="hfield" hfield="hills" pos=".3 -.2 .02" material="flat"/>
<site name="lamp" size=".03" pos=".2 0 .3" material="lit"/>
<geom type="box" size=".05 .05 .05" pos=".15 -.25 .1" rgba="0 1 1 .4"/>
<light pos=".5 -.5 1" dir="-.4 .5 -1" cutoff="20" attenuation="1 .3 0" diffuse=".2 .3 .5"/>
<camera name="low" pos=".15 -.7 .25" xyaxes="1 0 0 0 .1 1"/>
<camera name="plan" pos=".15 0 2" projection="orthographic" fovy=".7"/>
</worldbody><asset><hfield name="hills" nrow="2" ncol="2" size=".08 .08 .06 .01" elevation="0 1 .5 0"/>
<texture name="cube" type="cube" file="cube.png" gridsize="6 1" gridlayout="RLUDFB"/>
<texture name="sky" type="skybox" file="cube.png" gridsize="6 1" gridlayout="RLUDFB"/>
<texture name="flat" type="2d" file="cube.png"/>
<material name="carved" texture="cube" texuniform="true"/><material name="flat" texture="flat" texrepeat="2 .5"/>
<material name="lit" rgba="1 .5 0 1" emission=".7"/></asset>"""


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
    assert complaints(stage) == []


def test_every_shape_and_an_off_centre_lens(tmp_path, cli):
    (tmp_path / "push.xml").write_text(SCENE.replace("</worldbody>", SHAPES))
    (tmp_path / "push.py").write_text(CONTROLLER)
    (tmp_path / "wide.yaml").write_text("resolution: [48, 64]\ncamera_keys: [front]")
    (episode,) = collect("in", scene="push.xml", controller="push.py", profile="wide.yaml", attempts=1)
    stage, _, seen = compare(episode.path, cli, [3], ["off centre", "front"])
    assert len(set(seen.ravel())) == 9  # a capsule is three prims, of which two are seen
    meshes = [UsdGeom.Mesh(prim) for prim in stage.Traverse() if prim.IsA(UsdGeom.Mesh)]
    half_axes = [0.05, 0.1, 0.03]
    (ellipsoid,) = (mesh for mesh in meshes if np.allclose(mesh.GetExtentAttr().Get()[1], half_axes, atol=1e-3))
    corners = np.array(ellipsoid.GetPointsAttr().Get())[np.array(ellipsoid.GetFaceVertexIndicesAttr().Get())]
    outwards = corners / np.square(half_axes)
    outwards /= np.linalg.norm(outwards, axis=1, keepdims=True)
    assert np.allclose(ellipsoid.GetNormalsAttr().Get(), outwards, atol=1e-3)


def test_textures_lights_and_the_sky_come_back_from_the_stage(tmp_path, cli, push, tracing):
    cells = np.random.default_rng(0).integers(40, 256, (6 * 2, 2, 3), np.uint8)
    Image.fromarray(cells.repeat(128, axis=0).repeat(128, axis=1)).save(tmp_path / "cube.png")
    (episode,) = push(scene=SCENE.replace("</worldbody>", DRESSED))
    cameras = ["low", "plan"]
    assert cli("to-usd", episode.path, "made/stage.usdc", "--cameras", *cameras, "--json").json["not_written"] == []
    stage = (tmp_path / "made").rename(tmp_path / "moved") / "stage.usdc"
    assert complaints(Usd.Stage.Open(str(stage))) == []
    profile = PathTracedProfile(resolution=[64, 64], denoise=False)
    options = RenderOptions(observations=[5], backend="mitsuba", profile=profile, cameras=cameras)
    render_episode(one_episode(episode.path), tmp_path / "direct", options, tracing)
    render_scene(previewer_of(stage), stage, tmp_path / "staged", options, tracing)
    for camera in cameras:
        direct, staged = (frame_in(tmp_path / folder / camera) for folder in ("direct", "staged"))
        assert (np.abs(direct.colour - staged.colour).max(axis=-1) < 12).mean() > 0.95
        assert (np.isclose(direct.depth, staged.depth, atol=1e-4) & (direct.classes == staged.classes)).mean() > 0.995


def test_a_stages_files_are_followed_through_damage_and_arrival(tmp_path):
    root = tmp_path / "root.usda"
    root.write_text('#usda 1.0\ndef "a" (references = @part.usda@</b>) {\n}\n')
    seen = [dependency_hashes(str(root))]
    for text in ("cut sh", '#usda 1.0\ndef "b" {\nasset picture = @./wood.png@\n}\n'):
        (tmp_path / "part.usda").write_text(text)
        seen.append(dependency_hashes(str(root)))
    (tmp_path / "wood.png").write_bytes(b"wood")
    assert seen[0] == {} and seen[1] != seen[2] and list(seen[2]) == ["part.usda"]
    assert list(dependency_hashes(str(root))) == ["part.usda", "wood.png"]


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
