"""USD stages as users have them, path traced. The attributes are those of usd-core's schemas."""

import numpy as np
import pytest
from PIL import Image
from pxr import UsdUtils

from sim_assets.api import SimAssetsError
from sim_assets.simulation.backends.mitsuba.profile import PathTracedProfile
from sim_assets.simulation.render import RenderOptions, previewer_of, render_scene
from sim_assets.simulation.scenes.stage_files import dependency_hashes
from sim_assets_tests.simulation.staging import ABOVE, DOME, METRES, frame_in, prim, write_stage

RED, GREEN, BLUE, WHITE, BLACK = [255, 0, 0], [0, 255, 0], [0, 0, 255], [255] * 3, [0] * 3
QUARTERS = [(-0.5, 0.5), (0.5, 0.5), (-0.5, -0.5), (0.5, -0.5)]
SQUARE = """point3f[] points = [(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)]
int[] faceVertexCounts = [4]; int[] faceVertexIndices = [0, 1, 2, 3]"""
ST = 'texCoord2f[] primvars:st = [(0, 0), (1, 0), (1, 1), (0, 1)] (interpolation = "vertex")'


@pytest.fixture
def draw(tracing, tmp_path):
    Image.fromarray(np.uint8([[RED, GREEN], [BLUE, WHITE]]).repeat(16, 0).repeat(16, 1)).save(tmp_path / "four.png")

    def run(*prims, header=METRES, path=None, **settings):
        path = path or write_stage(tmp_path / "stage.usda", *prims, header=header)
        settings = {"resolution": [64, 64], "denoise": False, "bounces": 0, "white_nits": 1} | settings
        options = RenderOptions(profile=PathTracedProfile(**settings))
        run.report = render_scene(previewer_of(path), path, tmp_path / "out", options, tracing)
        run.not_drawn = run.report["runtime"]["render_settings"]["not_drawn"]
        return frame_in(tmp_path / "out" / run.report["cameras"][0], "0000")

    return run


def preview(name, *inputs, nodes=()):
    surface = prim('Shader "s"', 'uniform token info:id = "UsdPreviewSurface"', "token outputs:surface", *inputs)
    return prim(f'Material "{name}"', f"token outputs:surface.connect = </{name}/s.outputs:surface>", surface, *nodes)


def matte(name, colour):
    return preview(
        name, f"color3f inputs:diffuseColor = {tuple(level / 255 for level in colour)}", "float inputs:ior = 1"
    )


def mdl(name, module, *inputs):
    source = (
        f'uniform token info:implementationSource = "sourceAsset"; uniform asset info:mdl:sourceAsset = @{module}.mdl@'
    )
    shader = prim('Shader "s"', source, "token outputs:out", *inputs)
    return prim(f'Material "{name}"', f"token outputs:mdl:surface.connect = </{name}/s.outputs:out>", shader)


def textured(name, file, *inputs, nodes=()):
    texture = prim(
        'Shader "t"',
        'uniform token info:id = "UsdUVTexture"; float3 outputs:rgb',
        f"asset inputs:file = @{file}@",
        *inputs,
    )
    return preview(name, f"color3f inputs:diffuseColor.connect = </{name}/t.outputs:rgb>", nodes=[texture, *nodes])


def bound(material):
    return f"rel material:binding = </{material}>"


def colours(frame, places=QUARTERS):
    """To the nearest of 0 and 255."""
    return [((frame.at(*place).colour > 127) * 255).tolist() for place in places]


def test_implicit_shapes_have_their_sizes_and_axes(draw):
    frame = draw(
        ABOVE,
        prim('Cube "cube"', "double size = 0.4", at=(-0.6, 0.6, 0)),
        prim('Sphere "ball"', "double radius = 0.3", at=(0, 0.6, 0)),
        prim('Cone "cone"', 'double radius = 0.3; double height = 0.6; uniform token axis = "Y"', at=(0.6, 0.6, 0)),
        prim('Cylinder "rod"', 'double radius = 0.1; double height = 1; uniform token axis = "X"', at=(-0.4, 0, 0)),
        prim('Capsule "pill"', 'double radius = 0.1; double height = 0.6; uniform token axis = "Y"', at=(0.6, -0.4, 0)),
        prim('Plane "sheet"', "double width = 1; double length = 0.25", at=(-0.4, -0.6, 0)),
    )
    areas = {"cube": 0.16, "ball": 0.283, "cone": 0.18, "rod": 0.2, "pill": 0.151, "sheet": 0.25}
    assert {name: (frame.classes == name).sum() / 32**2 for name in areas} == pytest.approx(areas, rel=0.1)
    tops = [5 - frame.at(*place).depth for place in [(-0.6, 0.6), (0, 0.6), (-0.8, 0), (0.6, -0.65), (-0.8, -0.6)]]
    assert tops == pytest.approx([0.2, 0.3, 0.1, 0.1, 0], abs=0.004)
    assert [frame.at(0.8, y).classes for y in (0.35, 0.8)] == ["cone", "BACKGROUND"]


def test_concave_polygons_holes_and_winding(draw):
    ell = """point3f[] points = [(1, 0, 0), (1, .5, 0), (.5, .5, 0), (.5, 1, 0), (0, 1, 0), (0, 0, 0)]
    int[] faceVertexCounts = [6]; int[] faceVertexIndices = [0, 1, 2, 3, 4, 5]"""
    single = SQUARE + "\nbool singleSided = 1"
    small = (0.2, 0.2, 1)
    prims = (
        ABOVE,
        prim('Mesh "ell"', ell),
        prim('Mesh "hole"', SQUARE, "int[] holeIndices = [0]", at=(0, 0, 1)),
        prim('Mesh "away"', single, 'uniform token orientation = "leftHanded"', at=(-0.5, 0.5, 0), scale=small),
        prim('Mesh "mirrored"', single, at=(-0.5, -0.5, 0), scale=(-0.2, 0.2, 1)),
        prim('Mesh "back"', SQUARE, 'uniform token orientation = "leftHanded"', at=(0.5, -0.5, 0), scale=small),
    )
    # "Back Face Culling" in Omniverse's manual, under "RTX - Common": it is off unless a stage turns it on.
    assert "away" in draw(*prims).classes
    culling = 'customLayerData = {dictionary renderSettings = {bool "rtx:hydra:faceCulling:enabled" = 1}}'
    frame = draw(*prims, header=f"{METRES}\n{culling}")
    assert (frame.classes == "ell").sum() == 0.75 * 32**2
    assert set(frame.classes.ravel()) == {"BACKGROUND", "ell", "mirrored", "back"}


def test_composition_instances_purposes_and_visibility(draw, tmp_path):
    sizes = 'variantSet "size" = {\n"small" {\ndouble size = 0.1\n}\n"large" {\ndouble size = 0.25\n}\n}'
    part = prim('Cube "shape" (variants = {string size = "large"}; prepend variantSets = "size")', sizes)
    write_stage(tmp_path / "parts/box.usda", prim('Xform "box"', part), header='defaultPrim = "box"')
    crowd = """rel prototypes = [</crowd/kinds/low>, </crowd/kinds/high>]
    int[] protoIndices = [0, 1, 0]; int64[] invisibleIds = [2]; float3[] scales = [(1, 1, 1), (1, 1, 2), (1, 1, 1)]
    point3f[] positions = [(-0.5, 0, 0), (0.5, 0, 0), (0, 0, 0)]"""
    kinds = prim('Cube "low"', "double size = 0.25"), prim('Cube "high"', "double size = 0.25", at=(0, 0, 1))
    frame = draw(
        ABOVE,
        prim('Xform "one" (references = @parts/box.usda@; instanceable = true)', at=(-0.5, 0.5, 0)),
        prim('Xform "two" (payload = @parts/box.usda@; instanceable = true)', at=(0.5, 0.5, 1)),
        prim('PointInstancer "crowd"', crowd, "\n".join(['over "kinds" {', *kinds, "}"]), at=(0, -0.5, 0)),
        *(
            prim(f'Xform "{kind}"', f'uniform token purpose = "{kind}"', prim('Cube "c"'))
            for kind in ("guide", "proxy")
        ),
        prim('Xform "hidden"', 'token visibility = "invisible"', prim('Cube "c"')),
        prim('Cube "off" (active = false)'),
    )
    assert [frame.at(*place).classes for place in QUARTERS] == ["one", "two", "crowd", "crowd"]
    assert [5 - frame.at(*place).depth for place in QUARTERS] == pytest.approx([0.125, 1.125, 0.125, 2.25], abs=1e-4)
    assert np.isfinite(frame.depth).sum() == 4 * 8 * 8 and draw.not_drawn == []


def test_bindings_are_inherited_and_subsets_and_display_colours_have_their_own(draw):
    strip = """point3f[] points = [(-1, 0, 0), (0, 0, 0), (1, 0, 0), (-1, 1, 0), (0, 1, 0), (1, 1, 0)]
    int[] faceVertexCounts = [4, 4]; int[] faceVertexIndices = [0, 1, 4, 3, 1, 2, 5, 4]"""
    subset = prim(
        'GeomSubset "right"', 'uniform token familyName = "materialBind"; int[] indices = [1]', bound("green")
    )
    by_face = """color3f[] primvars:displayColor = [(1, 1, 1), (0, 0, 1)] (interpolation = "uniform")
    int[] primvars:displayColor:indices = [1, 0]"""
    frame = draw(
        *(ABOVE, DOME, matte("red", RED), matte("green", GREEN)),
        prim('Xform "group"', bound("red"), prim('Mesh "strip"', strip, subset)),
        prim('Mesh "painted"', strip, by_face, at=(0, -1, 0)),
    )
    assert colours(frame) == [RED, GREEN, BLUE, WHITE]


def test_textures_lie_as_the_specification_says_also_in_a_package(draw, tmp_path):
    upright = ABOVE, DOME, prim('Mesh "m"', SQUARE, ST, bound("paint")), textured("paint", "./four.png")
    assert colours(draw(*upright)) == [RED, GREEN, BLUE, WHITE]
    assert UsdUtils.CreateNewUsdzPackage(str(tmp_path / "stage.usda"), str(tmp_path / "packed.usdz"))

    second = """texCoord2f[] primvars:other = [(0, 1), (1, 1), (1, 0), (0, 0)] (interpolation = "faceVarying")
    int[] primvars:other:indices = [3, 2, 1, 0]"""
    graph = prim(
        'NodeGraph "g"',
        'string inputs:set = "other"; float2 outputs:st.connect = </paint/g/turn.outputs:result>',
        prim(
            'Shader "read"',
            'uniform token info:id = "UsdPrimvarReader_float2"; float2 outputs:result',
            "string inputs:varname.connect = </paint/g.inputs:set>",
        ),
        prim(
            'Shader "turn"',
            'uniform token info:id = "UsdTransform2d"; float2 outputs:result',
            "float2 inputs:in.connect = </paint/g/read.outputs:result>",
            "float inputs:rotation = 90; float2 inputs:translation = (1, 0)",
        ),
    )
    paint = textured("paint", "./four.png", "float2 inputs:st.connect = </paint/g.outputs:st>", nodes=[graph])
    mesh = prim('Mesh "m"', SQUARE, ST.replace("1", "0"), second, bound("paint"))
    assert colours(draw(ABOVE, DOME, mesh, paint)) == [BLUE, RED, WHITE, GREEN]  # the picture turns clockwise
    (tmp_path / "four.png").unlink()
    assert colours(draw(path=tmp_path / "packed.usdz")) == [RED, GREEN, BLUE, WHITE]


def test_omnipbr_and_omniglass(draw):
    """The inputs' names are those of OmniPBR.mdl, and of Isaac Lab's `GlassMdlCfg`."""
    floor = prim('Mesh "floor"', SQUARE, ST, bound("paint"))
    tiled = mdl(
        "paint",
        "OmniPBR",
        "asset inputs:diffuse_texture = @four.png@",
        "float2 inputs:texture_translate = (0.5, 0)",
        "color3f inputs:diffuse_tint = (1, 1, 0)",
    )
    assert colours(draw(ABOVE, DOME, floor, tiled)) == [GREEN, RED, [255, 255, 0], BLACK]
    plain = mdl(
        "paint", "OmniPBR", "color3f inputs:diffuse_color_constant = (0.5, 0.2, 0)", "float inputs:specular_level = 0"
    )
    glass = mdl("glass", "OmniGlass", "color3f inputs:glass_color = (1, 0, 1)")
    pane = prim('Cube "pane"', bound("glass"), at=(0.5, 0, 1), scale=(0.4, 0.4, 0.1))
    frame = draw(ABOVE, DOME, floor, plain, glass, pane, samples=16)
    assert frame.at(-0.5, 0).colour == pytest.approx(255 * np.array([0.5, 0.2, 0]) ** (1 / 2.2), abs=1)
    red, green, _ = frame.at(0.5, 0).colour / np.maximum(frame.at(-0.5, 0).colour, 1)
    assert frame.at(0.5, 0).classes == "pane" and red > 0.8 and green < 0.8 * red


def test_omnipbr_turns_and_projects_a_texture_as_the_mdl_sdk_does(draw):
    """`rotation_translation_scale` and `compute_cubic_transform` in NVIDIA/MDL-SDK, src/shaders/mdl/base/base.mdl."""
    four = "asset inputs:diffuse_texture = @four.png@"
    floor = prim('Mesh "floor"', SQUARE, ST, bound("paint"))
    turned = mdl("paint", "OmniPBR", four, "float inputs:texture_rotate = 90; float2 inputs:texture_scale = (0.5, 1)")
    assert colours(draw(ABOVE, DOME, floor, turned)) == [GREEN, GREEN, RED, RED]

    box = "bool inputs:project_uvw = 1; bool inputs:world_or_object = 1; float2 inputs:texture_scale = (0.5, 0.5)"
    paint = mdl("paint", "OmniPBR", four, box, "float2 inputs:texture_translate = (0.5, 0.5)")
    eye = 'token projection = "orthographic"; float horizontalAperture = 20'
    for up, at, turn in [
        ("Y", (0, 5, 0), (90, 0, 180)),
        ("Z", (-5, 0, 0), (90, 0, -90)),
        ("Y", (0, 0, -5), (0, 180, 0)),
    ]:
        side = prim('Camera "eye"', eye, at=at, turn=turn), DOME, prim('Cube "box"', bound("paint")), paint
        assert colours(draw(*side, header=f'metersPerUnit = 1\nupAxis = "{up}"')) == [RED, GREEN, BLUE, WHITE]


def test_a_material_file_that_gives_omnipbr_its_values_is_read_and_its_textures_count(draw, tmp_path):
    """Laid out as assets/materials/Base/Wood/Oak.mdl in NVlabs/RoboLab is."""
    (tmp_path / "library").mkdir()
    (tmp_path / "library/Tiles.mdl").write_text("""mdl 1.4;
        import ::OmniPBR::OmniPBR;
        export material Tiles(*) [[ ::anno::key_words(string[]("floor", "http://tiles")) ]]
         = ::OmniPBR::OmniPBR(
            diffuse_texture: texture_2d("../four.png" /* tag 1, version 2 */, ::tex::gamma_srgb),
            albedo_add: 2 * offset(), // diffuse_tint: color(0.f),
            normalmap_texture: texture_2d(), opacity_mode: ::base::mono_average, enable_emission: false,
            reflectionroughness_texture: texture_2d("./rough (1).png"), reflection_roughness_texture_influence: 1.f,
            diffuse_tint: color(1.f, 1.f, 0.f), texture_translate: float2(0.5f, 0));""")
    floor = prim('Mesh "floor"', SQUARE, ST, bound("paint"))
    assert colours(draw(ABOVE, DOME, floor, mdl("paint", "./library/Tiles"))) == [GREEN, RED, [255, 255, 0], BLACK]
    assert draw.not_drawn == [
        "the formula for `albedo_add` (/paint)",
        f"missing textures ({tmp_path}/library/rough (1).png)",
    ]
    assert set(dependency_hashes(str(tmp_path / "stage.usda"))) == {"library/Tiles.mdl", "four.png"}
    untinted = mdl("paint", "./library/Tiles", "color3f inputs:diffuse_tint = (1, 1, 1)")
    assert colours(draw(ABOVE, DOME, floor, untinted)) == [GREEN, RED, WHITE, BLUE]


def test_omnipbrs_relatives_have_their_own_defaults(draw, tmp_path):
    """As OmniPBR_Opacity.mdl and SimPBR.mdl in NVlabs/RoboLab have them. A raw texel of 128 is half of white."""
    gone = mdl("gone", "OmniPBR_Opacity", "float inputs:opacity_constant = 0")
    raw = 'asset inputs:diffuse_texture = @four.png@ (colorSpace = "raw")', "float inputs:specular_level = 0"
    sheets = prim('Mesh "floor"', SQUARE, ST, bound("paint")), prim('Mesh "lid"', SQUARE, bound("gone"), at=(0, 0, 1))
    Image.new("RGB", (2, 2), (128, 128, 128)).save(tmp_path / "four.png")
    frame = draw(ABOVE, DOME, *sheets, gone, mdl("paint", "SimPBR", *raw))
    assert frame.at(0, 0).classes == "floor" and frame.at(0, 0).colour == pytest.approx([186] * 3, abs=2)


@pytest.mark.parametrize(
    ("kind", "inputs", "nits"),
    [
        ("DomeLight", "float inputs:intensity = 0.1; float inputs:exposure = 2", 0.4),
        ("DistantLight", "float intensity = 1", 1 / np.pi),
        ("DistantLight", "float intensity = 50; float angle = 10; int omni:rtx:usdluxVersion = 2505", 50 * 0.0872**2),
        ("SphereLight", "float inputs:intensity = 20; float inputs:radius = 0.2", 20 * 0.1**2),
        ("SphereLight", "float inputs:intensity = 20; bool inputs:normalize = 1", 20 / (4 * np.pi * 2**2)),
        ("DiskLight", "float inputs:intensity = 2; float inputs:radius = 1", 2 / (1 + 2**2)),
        ("RectLight", "float inputs:intensity = 50; float inputs:width = 0.1", 50 * 0.1 / (np.pi * 2**2)),
    ],
)
def test_a_white_floor_has_the_luminance_that_optics_gives(draw, kind, inputs, nits):
    floor = prim('Mesh "floor"', SQUARE, bound("white"))
    frame = draw(ABOVE, floor, matte("white", WHITE), prim(f'{kind} "light"', inputs, at=(0, 0, 2)))
    assert (frame.at(0, 0).colour / 255) ** 2.2 == pytest.approx([nits] * 3, rel=0.03)


@pytest.mark.parametrize(
    ("kind", "turn", "heading"), [("DomeLight", None, 90), ("DomeLight", (90, 0, 0), 180), ("DomeLight_1", None, 180)]
)
def test_a_domes_picture_is_upright_whether_omniverse_or_usdlux_placed_it(draw, kind, turn, heading):
    """By OpenEXR's layout, the left half lies to +x, and the middle to the dome's +z, which is the world's -y.

    Omniverse has the middle at -x, as julien-blanchon/raywarp measured (raywarp/formats/usd/stage/lux.py).
    """
    eye = prim('Camera "eye"', "float focalLength = 10", turn=(90, 0, heading))
    dome = prim(f'{kind} "sky"', "asset inputs:texture:file = @four.png@", turn=turn)
    assert colours(draw(eye, dome)) == [RED, GREEN, BLUE, WHITE]


def test_the_gloss_of_a_pure_colour_is_denoised(draw):
    red = preview("red", "color3f inputs:diffuseColor = (1, 0, 0)")
    green = draw(ABOVE, DOME, prim('Mesh "floor"', SQUARE, bound("red")), red, denoise=True, bounces=1).colour[..., 1]
    assert green.mean() == pytest.approx(255 * 0.04 ** (1 / 2.2), abs=10) and green.std() < 8


def test_the_exposure_suits_any_tools_intensities_and_a_stage_with_no_light(draw):
    scene = ABOVE, prim('Mesh "floor"', SQUARE, bound("grey")), matte("grey", [128] * 3)
    domes = (prim('DomeLight "sky"', f"float inputs:intensity = {nits}") for nits in (1, 500, 3000))
    dim, usual, bright = (draw(*scene, dome, white_nits=None).at(0, 0).colour[0] for dome in domes)
    assert 120 < dim < usual < bright < 200 and draw(*scene, white_nits=None).at(0, 0).colour[0] > 120


def test_a_stage_in_centimetres_with_y_up_through_an_off_centre_lens(draw):
    lens = "float focalLength = 20; float horizontalAperture = 20; float horizontalApertureOffset = 5"
    box = prim('Cube "box"', "double size = 20", at=(50, 50, -10))
    frame = draw(prim('Camera "eye"', lens, at=(0, 0, 200)), box, header='metersPerUnit = 0.01\nupAxis = "Y"')
    assert frame.at(0, 0.5).depth == pytest.approx(2)
    assert np.argwhere(frame.classes == "box").mean(axis=0) == pytest.approx([15.5, 31.5], abs=1)


def test_time_samples_are_frames_and_a_stage_with_no_camera_gets_an_overview(draw, tmp_path):
    shown = 'token visibility.timeSamples = {10: "invisible", 12: "inherited"}'
    growing = prim('Sphere "ball"', "double radius.timeSamples = {10: 0.2, 14: 0.6}", shown)
    draw(
        ABOVE,
        growing,
        header=f"{METRES}\nstartTimeCode = 10\nendTimeCode = 14\ntimeCodesPerSecond = 48\nframesPerSecond = 24",
    )
    seen = [frame_in(tmp_path / "out/eye", f"{number:04d}").at(0, 0) for number in draw.report["observations"]]
    assert [middle.depth for middle in seen] == pytest.approx([np.inf, 4.6, 4.4], abs=0.01) and seen[
        1
    ].classes == "ball"
    frame = draw(prim('Cube "box"', at=(300, 400, 500)), header='upAxis = "Y"')
    assert draw.report["cameras"] == ["overview"] and 0.2 < (frame.classes == "box").mean() < 0.7


def test_what_cannot_be_drawn_is_named_and_the_rest_is_drawn(draw, tmp_path):
    (tmp_path / "cut.png").write_bytes((tmp_path / "four.png").read_bytes()[:60])
    (tmp_path / "nil.png").touch()
    files = {"gone": "./gone.png", "far": "omniverse://localhost/wood.png", "cut": "./cut.png", "nil": "./nil.png"}
    materials = [*(textured(name, file) for name, file in files.items()), mdl("oak", "Oak")]
    materials.append(
        mdl("bumpy", "OmniPBR", "asset inputs:normalmap_texture = @four.png@", "float2 inputs:diffuse_tint = (1, 1)")
    )
    frame = draw(
        *(ABOVE, DOME, *materials),
        *(prim(f'Mesh "of_{name}"', SQUARE, ST, bound(name)) for name in (*files, "oak", "bumpy")),
        prim('Xform "table" (references = @omniverse://localhost/table.usd@)'),
        prim('BasisCurves "cable"'),
        prim('Mesh "torn"', SQUARE.replace("2, 3]", "2, 9]")),
    )
    assert np.isfinite(frame.depth).all() and frame.colour.min() > 50
    assert draw.not_drawn == [
        "remote layers, which are never fetched (omniverse://localhost/table.usd)",
        "missing textures (./gone.png)",
        "remote textures, which are never fetched (omniverse://localhost/wood.png)",
        "textures that are damaged, or no PNG, JPEG, EXR, HDR, TGA or BMP (./cut.png, ./nil.png)",
        "materials of the shader `Oak` (/oak)",
        "shader inputs of the wrong type (/bumpy/s.inputs:diffuse_tint)",
        "`normalmap_texture` maps (/bumpy)",
        "prims of the type BasisCurves (/cable)",
        "meshes whose faces do not fit their points (/torn)",
    ]
    with pytest.raises(SimAssetsError, match=r"stage\.usda: is missing, or is not a USD stage"):
        draw("def Cube {")
