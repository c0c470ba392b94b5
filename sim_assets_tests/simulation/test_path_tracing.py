"""The path tracer's pictures: against MuJoCo's own renderer, and against what light is known to do."""

import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from sim_assets.simulation.worker.messages import DEPTH, KINDS, RGB
from sim_assets_tests.conftest import CHECKOUT
from sim_assets_tests.simulation.conftest import CONTROLLER, SCENE
from sim_assets_tests.simulation.tracing import Studio, agreement

OBLIQUE = '<camera name="eye" pos="1 -1.4 1.1" xyaxes="1.4 1 0 -.37 .52 1" fovy="40"/>'
BELOW = '<camera name="eye" pos="-1 1.4 -1.1" xyaxes="-1.4 -1 0 -.37 .52 1" fovy="40"/>'
# One pixel of 64 is 1/32 m on the floor.
ABOVE = '<camera name="eye" pos="0 0 3" projection="orthographic" fovy="2"/>'
FLOOR = '<geom name="floor" type="plane" size="3 3 .05" material="matte"/>'
EVEN = '<headlight ambient="1 1 1" diffuse="0 0 0" specular="0 0 0"/>'
DIM = '<headlight ambient=".2 .2 .2" diffuse="0 0 0" specular="0 0 0"/>'
SUN = '<light directional="true" pos="-3 0 4" dir="{}" diffuse=".7 .7 .7" {}/>'
TETRAHEDRON = 'vertex="-.5 -.4 -.3  .6 -.3 -.3  0 .6 -.2  0 0 .5" face="0 2 1  0 1 3  1 2 3  2 0 3"'
ASSETS = f"""
<texture name="flat" type="2d" file="pattern.png"/>
<texture name="cube" type="cube" file="cube.png" gridsize="6 1" gridlayout="RLUDFB"/>
<texture name="same" type="cube" file="pattern.png"/>
<material name="matte" rgba=".8 .8 .8 1" specular="0"/>
<mesh name="bare" {TETRAHEDRON}/><mesh name="mapped" {TETRAHEDRON} texcoord="0 0  1 .1  .4 1  .6 .5"/>
<hfield name="hills" nrow="3" ncol="4" size=".5 .4 .3 .2" elevation="0 1 0 .4  .5 0 .8 0  1 .2 0 .6"/>"""
GEOMS = {
    "plane": 'type="plane" size=".6 .4 .1"',
    "endless plane": 'type="plane" size="0 0 .1"',
    "sphere": 'size=".5"',
    "ellipsoid": 'type="ellipsoid" size=".6 .4 .3"',
    "capsule": 'type="capsule" size=".3 .25"',
    "cylinder": 'type="cylinder" size=".4 .3"',
    "box": 'type="box" size=".45 .35 .25"',
    "mesh": 'type="mesh" mesh="bare"',
    "mesh with UVs": 'type="mesh" mesh="mapped"',
    "height field": 'type="hfield" hfield="hills"',
}
LAYINGS = [
    'texture="flat" texrepeat="2 1"',
    'texture="flat" texrepeat="3 2" texuniform="true"',
    'texture="cube"',
    'texture="same" texuniform="true"',
]


def scene(world, assets="", visual="", more=""):
    return f"""<mujoco><statistic extent="2"/><visual>{visual}</visual><asset>{ASSETS}{assets}</asset>
    <worldbody>{world}</worldbody>{more}</mujoco>"""


@pytest.fixture(scope="module")
def studio(tracing, tmp_path_factory):
    return Studio(tracing, tmp_path_factory.mktemp("studio"))


@pytest.mark.parametrize("kind", GEOMS)
def test_each_geom_has_mujocos_shape_and_textures(studio, kind):
    for number, laying in enumerate(LAYINGS):
        if kind in ("mesh with UVs", "endless plane") and "flat" not in laying:
            continue  # MuJoCo gives a cube texture no fixed place on those
        camera = BELOW if number % 2 and "plane" not in kind else OBLIQUE
        geom = f'<geom name="it" {GEOMS[kind]} material="it"/>'
        text = scene(camera + geom, f'<material name="it" specular="0" {laying}/>', EVEN)
        colour, *rest = studio.draw("mitsuba", text, denoise=False, bounces=0)
        raster, *raster_rest = studio.draw("mujoco", text, shadow_size=0)
        assert agreement(*rest, *raster_rest) >= 0.99
        seen = raster_rest[0] < 3
        assert raster[seen].std() > 20 and np.median(np.abs(colour - raster)[seen].max(axis=1)) <= 4, laying
        assert (np.abs(colour - raster)[seen].max(axis=1) < 30).mean() > 0.8, laying


def test_sites_tendons_flexes_and_skins_are_drawn_and_follow_the_physics(studio):
    world = """<site name="hook" pos="-.6 .3 .6" size=".08"/>
    <body name="bob" pos="-.6 .3 .2"><joint type="slide" damping="9"/><geom size=".1"/><site name="bob"/></body>
    <flexcomp name="cloth" dim="2" count="3 3 1" spacing=".25 .25 .25" radius=".01"><edge equality="true"/></flexcomp>
    <flexcomp name="rope" dim="1" count="3 1 1" spacing=".3 .3 .3" pos=".2 .6 .3" radius=".06"/>"""
    more = """<tendon><spatial width=".05"><site site="hook"/><site site="bob"/></spatial></tendon>
    <deformable><skin vertex="-.3 -.8 0  .3 -.8 0  0 -.3 .3" face="0 1 2"><bone body="bob" bindpos="-.6 .3 .2"
    bindquat="1 0 0 0" vertid="0 1 2" vertweight="1 1 1"/></skin></deformable>"""
    depths = {}
    for backend in ("mujoco", "mitsuba"):
        studio.open(backend, scene(OBLIQUE + world, more=more))
        depths[backend] = np.array([frame[DEPTH]["eye"] for frame in studio.frames(studio.states(2, 0.15))])
    seen = np.isfinite(depths["mujoco"])
    assert (seen[0] != seen[1]).sum() > 200
    assert np.isclose(depths["mitsuba"], depths["mujoco"], atol=0.005)[seen].mean() > 0.97
    assert np.isfinite(depths["mitsuba"])[~seen].mean() < 0.01


@pytest.mark.parametrize(
    "lens",
    [
        'fovy="100"',
        'projection="orthographic" fovy="1.5"',
        'resolution="80 48" sensorsize=".008 .0048" focal=".006 .005" principal=".001 -.0005"',
    ],
)
def test_lenses_and_a_camera_inside_a_geom(studio, lens):
    camera = OBLIQUE.replace('fovy="40"', lens)
    text = scene(f'{camera}{FLOOR}<geom name="box" {GEOMS["box"]}/><geom name="housing" pos="1 -1.4 1.1" size=".2"/>')
    traced, raster = (studio.draw(backend, text, size=(54, 90)) for backend in ("mitsuba", "mujoco"))
    assert agreement(*traced[1:], *raster[1:]) >= 0.99 and {"floor", "box"} <= set(traced[2].ravel())
    assert traced[0][traced[2] == "box"].mean() == pytest.approx(raster[0][raster[2] == "box"].mean(), rel=0.2)


@pytest.mark.parametrize("looking", ["0 0 0", "180 0 0", "90 0 0", "90 90 0", "90 200 30"])
def test_the_sky_is_laid_as_mujoco_lays_it(studio, looking):
    sky = '<texture name="sky" type="skybox" file="cube.png" gridsize="6 1" gridlayout="RLUDFB"/>'
    text = scene(f'<camera name="eye" euler="{looking}" fovy="100"/>', sky)
    raster = studio.rasterised(text)
    assert raster.std() > 30 and np.abs(studio.traced(text, samples=4) - raster).mean() < 3


@pytest.mark.parametrize(
    ("lights", "visual"),
    [
        ("", ""),
        ("", '<headlight active="0"/>'),
        (SUN.format("1 0 -1", 'ambient=".1 0 .2"'), DIM),
        ('<light pos=".3 0 1" cutoff="40" softness="0" exponent="3" diffuse=".9 .5 .2"/>', DIM),
        ('<light pos="0 .3 1" cutoff="80" exponent="0" attenuation=".2 .3 .8"/>', DIM),
        (SUN.format("1 0 -3", "") + SUN.format("-1 1 -.5", 'castshadow="false"') + '<light active="false"/>', DIM),
    ],
)
def test_an_open_surface_is_as_bright_as_mujoco_makes_it(studio, lights, visual):
    text = scene(OBLIQUE + FLOOR.replace("3 3 .05", "3 3 .02") + lights, visual=visual + '<map shadowscale="1"/>')
    raster = studio.rasterised(text)[24:]
    assert 20 < raster.mean() < 250 and np.abs(studio.traced(text)[24:] - raster).mean() < 2


def test_a_closed_room_keeps_its_ambient_light_and_its_lights_without_shadows(studio):
    room = '<geom type="box" size="3 3 .1" pos="0 0 2.2" material="matte"/>'
    for x, y in ((2.5, 0), (-2.5, 0), (0, 2.5), (0, -2.5)):
        room += f'<geom type="box" pos="{x} {y} 1" size="{3 if y else 0.1} {3 if x else 0.1} 1.2" material="matte"/>'
    outside = '<light pos="0 0 5" diffuse=".4 .4 .4" castshadow="false"/>'
    text = scene(OBLIQUE + FLOOR + room + outside, visual=DIM.replace(".2", ".4"))
    assert studio.traced(text)[32:].mean() == pytest.approx(studio.rasterised(text)[32:].mean(), rel=0.15)


def test_point_and_image_lights_which_mujoco_ignores(studio):
    dark = '<headlight ambient="0 0 0" diffuse="0 0 0"/>'
    lit = studio.traced(scene(ABOVE + FLOOR + '<light type="point" pos="0 0 1" dir="0 0 1"/>', visual=dark))[..., 0]
    cosines = 1 / np.hypot(1, [0, 31.5 / 32])
    assert lit[32, [32, 63]] == pytest.approx(255 * 0.8 * 0.7 * cosines, abs=2)

    blue = '<texture name="blue" type="cube" builtin="flat" width="4" rgb1=".2 .4 1" rgb2=".2 .4 1"/>'
    lit = studio.traced(scene(ABOVE + FLOOR + '<light type="image" texture="blue" diffuse="1 1 1"/>', blue, dark))
    assert lit[32, 32] == pytest.approx(255 * 0.8 * np.array([0.2, 0.4, 1]), abs=2)


def test_shadows_fall_where_they_should_and_soften_with_the_bulb(studio):
    """A slab 1 m up, over x from -1.5 to -0.5, shades x from -0.5 to 0.5."""
    slab = '<geom type="box" size=".5 2 .005" pos="-1 0 1" material="matte"/>'

    def row(bulb):
        text = scene(ABOVE + FLOOR + slab + SUN.format("1 0 -1", bulb), visual=DIM)
        return studio.traced(text, bounces=0)[..., 0].mean(axis=0)

    shade = 255 * 0.8 * 0.2
    light = 255 * 0.8 * (0.2 + 0.7 * 0.5**0.5)
    hard = row('bulbradius="0"')
    assert hard[17:47] == pytest.approx(shade, abs=1) and hard[49:] == pytest.approx(light, abs=1)
    penumbra = [((shade + 3 < soft) & (soft < light - 3))[32:].sum() for soft in (row(""), row('bulbradius=".3"'))]
    assert 4 <= penumbra[0] < penumbra[1] / 2
    slab = slab.replace("/>", ' castshadow="false"/>')
    assert row("")[17:] == pytest.approx(light, abs=1)


def test_light_bounces_and_surfaces_emit(studio):
    wall = '<geom type="box" size=".05 2 .5" pos=".8 0 .5" material="wall"/>'
    red = '<material name="wall" rgba="1 0 0 1" specular="0" {}/>'
    text = scene(ABOVE + FLOOR + wall + SUN.format("1 0 -.5", ""), red.format(""), DIM)
    beside, away = np.s_[:, 50:54], np.s_[:, :4]
    redness = np.subtract(*np.moveaxis(studio.traced(text)[..., :2], -1, 0))
    assert redness[beside].mean() > 20 and redness[beside].mean() > 2 * redness[away].mean()
    assert not np.subtract(*np.moveaxis(studio.traced(text, bounces=0)[beside][..., :2], -1, 0)).any()

    text = scene(ABOVE + FLOOR + wall, red.format('emission=".7"'), DIM)
    glowing = studio.traced(text)
    assert glowing[32, 57] == pytest.approx(studio.rasterised(text)[32, 57], abs=2)
    assert glowing[beside][..., 0].mean() > 2 * glowing[beside][..., 1].mean()


def test_metal_mirrors_and_roughness_blurs(studio):
    """The camera looks down at 45°, and sees a green ball's image where it has none itself."""
    world = """<camera name="eye" pos="0 -1 1" euler="45 0 0" fovy="30"/><geom type="plane" size="3 3 1" material="it"/>
    <geom size=".15" pos="0 .8 .8" material="green"/>"""

    def greenness(material):
        assets = f'<material name="it" {material}/><material name="green" rgba="0 1 0 1" emission="1"/>'
        picture = studio.traced(scene(world, assets, DIM))
        return picture[..., 1] - picture[..., 0]

    sharp = greenness('metallic="1" roughness="0"')
    radius_px = 0.15 / (1.8 * 2**0.5) * 32 / np.tan(np.radians(15))
    assert sharp[32, 32] > 200 and (sharp > 120).sum() == pytest.approx(np.pi * radius_px**2, rel=0.2)
    rough = greenness('metallic="1" roughness=".4"')
    assert rough[30:34, 30:34].mean() < 150 and (rough > 15).sum() > 3 * (sharp > 15).sum()
    assert greenness('specular="0"')[30:34, 30:34].mean() < 30 < greenness('reflectance=".4"')[30:34, 30:34].mean()


@pytest.mark.parametrize("finish", ["", 'roughness="0"'])
def test_an_object_inside_glass_is_visible_and_lit(studio, finish):
    cube = '<geom name="cube" type="box" size=".15 .15 .15" pos="0 0 .2" rgba=".9 .1 .1 1" material="matte"/>'
    glass = '<geom name="glass" type="box" size=".5 .5 .25" pos="0 0 .26" material="glass"/>'
    material = f'<material name="glass" rgba=".8 .9 1 .2" {finish}/>'
    world = ABOVE + FLOOR + cube + SUN.format("1 0 -2", "")
    top = np.s_[29:35, 29:35]
    shadow = np.s_[20:44, 50:54]
    bare, inside, shaded = (
        studio.traced(scene(world + cover, material, DIM), glass_shadows=shadows)
        for cover, shadows in (("", "exclude"), (glass, "exclude"), (glass, "native"))
    )
    assert inside[top][..., 0].mean() == pytest.approx(bare[top][..., 0].mean(), rel=0.1)
    assert inside[top][..., 0].mean() > 1.6 * inside[top][..., 1].mean()
    assert inside[shadow].mean() == pytest.approx(bare[shadow].mean(), rel=0.05)
    assert 0.6 < shaded[shadow].mean() / inside[shadow].mean() < 0.98


def test_glass_that_states_its_roughness_refracts(studio):
    """Through a slab 0.4 m thick at 45°, Snell's law shifts a ray by 0.4 × (sin 45° - cos 45° tan 28.1°) = 0.132 m."""
    world = f"""{ABOVE}<geom type="box" size="1 2 .2" pos="0 0 1.5" euler="0 45 0" material="glass"/>
    <geom type="box" size=".1 2 .01" rgba="1 0 0 1" material="matte"/>"""

    def stripe_m(finish):
        picture = studio.traced(scene(world, f'<material name="glass" rgba="1 1 1 .01" {finish}/>', EVEN))
        return (np.flatnonzero((picture[..., 0] - picture[..., 1]).mean(axis=0) > 80).mean() - 31.5) / 32

    assert stripe_m("") == pytest.approx(0, abs=0.02) and stripe_m('roughness="0"') == pytest.approx(0.132, abs=0.02)


STILL_LIFE = scene(
    f"""{OBLIQUE}<camera name="other" pos="0 0 2"/>{FLOOR}<light pos="1 1 2" dir="-1 -1 -2"/>
    <geom type="box" size=".3 .2 .2" pos="0 0 .4" rgba=".2 .5 .9 1"/>""",
    visual=DIM.replace(".2", ".4"),
)


def test_a_picture_depends_on_its_seed_and_on_nothing_drawn_before_or_beside_it(studio):
    first = studio.draw("mitsuba", STILL_LIFE, seed=2**32 - 1)[0]
    assert np.array_equal(first, studio.draw("mitsuba", STILL_LIFE, seed=2**32 - 1, cameras=["other", "eye"])[0])
    assert not np.array_equal(first, studio.draw("mitsuba", STILL_LIFE, seed=2**32 - 2)[0])
    many = "".join(f'<geom size=".05" pos="{at / 20} 0 0"/>' for at in range(20))
    studio.traced(scene(OBLIQUE + many), size=(128, 96), samples=1)
    assert np.array_equal(first, studio.draw("mitsuba", STILL_LIFE, seed=2**32 - 1)[0])


def test_denoising_brings_a_picture_closer_to_a_converged_one(studio):
    converged = studio.traced(STILL_LIFE, samples=256, seed=1)
    noisy, denoised = (studio.traced(STILL_LIFE, samples=4, denoise=denoise) - converged for denoise in (False, True))
    assert np.square(denoised).mean() < 0.6 * np.square(noisy).mean()
    assert 10 * np.log10(255**2 / np.square(denoised).mean()) > 35


def test_degenerate_scenes_leave_no_holes(studio):
    """NaN would come out black, and the denoiser would spread it."""
    assert not studio.draw("mitsuba", scene(OBLIQUE))[0].any()
    odd = """<light pos="0 0 0" type="point" attenuation="0 0 0" diffuse="0 0 0"/><light pos="0 0 .2" cutoff="0"/>
    <geom type="mesh" mesh="sliver" material="odd"/><geom size=".3" pos=".4 0 0" material="odd"/>"""
    assets = """<mesh name="sliver" vertex="0 0 0  .5 0 0  0 .5 0  0 0 .5  .25 0 0"
    normal="0 0 1  0 0 -1  1 0 0  0 1 0  0 0 1" face="0 2 1  0 1 3  1 2 3  2 0 3  0 1 4"/>
    <material name="odd" metallic="1" roughness="0" shininess="0"/>
    <texture type="skybox" builtin="flat" width="1" rgb1="1 1 1" rgb2="1 1 1"/>"""
    assert studio.draw("mitsuba", scene(OBLIQUE + FLOOR + odd, assets, EVEN))[0].min() > 60


def test_what_cannot_be_drawn_is_named(studio, cli, tmp_path):
    layers = '<material name="bumpy"><layer role="rgb" texture="flat"/><layer role="normal" texture="flat"/></material>'
    camera = OBLIQUE.replace("/>", ' distortion=".1"/>')
    studio.path.write_text(scene(camera + '<geom size=".3" material="bumpy"/>', layers))
    options = ("--backend", "mitsuba", "--frames", 1, "--resolution", 16, 16)
    result = cli("render", studio.path, tmp_path / "out", *options)
    named = "Not drawn: the lens distortion of the camera `eye`; the normal layer of the material `bumpy`."
    assert result.code == 0 and named in " ".join(result.out.split())


def test_the_views_that_mujoco_lacks(studio):
    """A plane of 2 × 2 m fills the picture, turned by 90°. Two boxes are stacked over its top left."""
    boxes = "".join(f'<geom type="box" size=".2 .2 .1" pos="-.6 .6 {z}" material="matte"/>' for z in (0.5, 1))
    world = f"""{ABOVE}<geom type="plane" size="1 1 1" euler="0 0 90" material="tiled"/>{boxes}
    <geom size=".2" pos="-.6 -.6 1" material="matte"/>"""
    names = ["texcoord0", "tangentu", "tangentv", "barycentrics", "anyHitCountHeatMap", "nonVisualMaterialId"]
    views = studio.views(scene(world, '<material name="tiled" texture="flat" texrepeat="2 1"/>'), names)
    floor, box, ball = (24, 56), (12, 12), (51, 12)
    x, y = 24.5 / 32, 7.5 / 32  # in the world; on the plane, that is (y, -x)
    assert views["texcoord0"][floor] / 255 == pytest.approx([(y + 1) % 1, (1 + x) / 2, 0], abs=0.005)
    assert np.abs(views["tangentu"][floor] - [128, 255, 128]).max() <= 1
    assert np.abs(views["tangentv"][floor] - [255, 128, 128]).max() <= 1
    # That point is in the triangle of the plane's (-1, -1), (1, -1) and (1, 1).
    assert views["barycentrics"][floor] / 255 == pytest.approx([(1 - y) / 2, (y + x) / 2, (1 - x) / 2], abs=0.005)
    heat = [views["anyHitCountHeatMap"][at].tolist() for at in (floor, ball, box)]
    assert heat == [[0, 0, 255], [0, 255, 255], [255, 255, 0]]  # 1, 3 and 5 surfaces
    materials = [views["nonVisualMaterialId"][at].tolist() for at in (floor, ball, box)]
    assert materials[0] != materials[1] == materials[2]


def test_the_commands_collect_render_and_view(cli, tmp_path):
    (tmp_path / "push.xml").write_text(SCENE)
    (tmp_path / "push.py").write_text(CONTROLLER)
    (tmp_path / "tiny.yaml").write_text("{resolution: [16, 16], samples: 3, seed: 7}")
    options = ("--scene", "push.xml", "--controller", "push.py", "--cameras", "front", "--attempts", 1, "--json")
    (made,) = cli("collect", "all", "--backend", "mitsuba", "--source-profile", "tiny.yaml", *options).json["episodes"]
    assert made["success"] is True
    episode = made["path"]

    report = cli("render", episode, "again", "--observations", 0, 9, "--json").json
    assert (report["backend"], report["overrides"], report["profile"]["name"]) == ("mitsuba", {}, "tiny")
    runtime = json.loads((tmp_path / "again/render_report.json").read_text())["runtime"]
    denoiser = {"llvm": "oidn", "cuda": "optix"}[runtime["renderer"]["platform"]]
    assert runtime["render_settings"] == {"samples": 3, "seed": 7, "denoiser": denoiser, "not_drawn": []}

    other = cli("render", episode, "raster", "--backend", "mujoco", "--observations", 9, "--json").json
    assert (other["cameras"], other["profile"]["resolution"]) == (["front"], [16, 16])  # as recorded
    named = cli("render", episode, "named", "--source-profile", "tiny.yaml", "--observations", 9, "--json").json
    assert named["cameras"] == ["front"]
    assert "or the back end `mujoco`" in cli("render", episode, "named", "--source-profile", "preview").err
    traced, raster = (
        np.array(Image.open(tmp_path / name / f"front/{RGB}/rgb_0009.png")) for name in ("again", "raster")
    )
    assert traced.mean() == pytest.approx(raster.mean(), rel=0.15)

    viewed = cli("debug-views", episode, "--json").json
    assert len(viewed["views"]) == 15 and list(viewed["unavailable"]) == ["texcoord1"]


def test_without_the_extra_it_is_not_configured_and_says_what_to_install(cli, episode, monkeypatch):
    monkeypatch.setitem(sys.modules, "mitsuba", None)
    result = cli("render", episode, "out", "--backend", "mitsuba")
    assert result.code == 2 and "pip install 'sim-assets[mitsuba]'" in result.err
    report = cli("doctor", "--json").json
    assert (
        report["passed"] and {row["name"]: row["status"] for row in report["backends"]}["mitsuba"] == "not configured"
    )


def test_frames_do_not_hold_dr_jits_memory():
    """The worker frees them on another thread, where that could deadlock, and would leak on a card."""
    script = f"""
from sim_assets.simulation.backends.mitsuba.profile import PathTracedProfile
from sim_assets.simulation.backends.mitsuba.worker import start

service = start()
profile = PathTracedProfile(resolution=[16, 16], camera_keys=["eye"], denoise=False).model_dump()
text = '<mujoco><worldbody>{OBLIQUE}</worldbody></mujoco>'
service.open(dict(text=text, where="", assets={{}}, hidden_groups=[]), profile, [])
for frame in service.render(list(service.settle(1, 0)), {list(KINDS)}):
    for pictures in frame.values():
        owner = pictures["eye"]
        while getattr(owner, "base", None) is not None:
            owner = owner.base
        print(type(owner).__name__ == "ndarray" and owner.flags.owndata)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=CHECKOUT)
    assert result.stdout.split() == ["True"] * 3, result.stderr
