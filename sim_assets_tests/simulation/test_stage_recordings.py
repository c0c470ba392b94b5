"""Isaac Lab's recordings, posed in a stage by the path tracer, with no Isaac Sim."""

import json

import numpy as np
import pytest
from PIL import Image

from sim_assets.api import SimAssetsError, trace
from sim_assets.simulation.backends.mitsuba.profile import PathTracedProfile
from sim_assets.simulation.recorded import one_episode
from sim_assets.simulation.render import RenderOptions, render_episode
from sim_assets.simulation.scenes.stage import OwnStage
from sim_assets_tests.simulation.staging import ABOVE, METRES, frame_in, prim, write_recording, write_stage
from sim_assets_tests.simulation.test_stage_tracing import SQUARE, ST, bound, textured
from sim_assets_tests.stages import balls
from sim_assets_tests.stages.conftest import Platform
from sim_assets_tests.stages.recipes import episodes

BODY = '(apiSchemas = ["PhysicsRigidBodyAPI"])'
CELL = "/World/envs/env_0"
DESCRIPTION = {
    "cameras": {"eye": f"{CELL}/eye"},
    "articulations": {"robot": f"{CELL}/arm"},
    "objects": {"puck": f"{CELL}/puck"},
}
# The shoulder, the other arm and the slide: breadth first, which is not the stage's order.
JOINTS = np.array([[0, 0, 0], [np.pi / 2, -np.pi / 2, 0.2], [np.pi / 4, 0.3, 0.1], [0.5, 0.5, 0]])
PUCK = [[0.7 - 0.2 * row, -0.75, 0, 1, 0, 0, 0] for row in range(len(JOINTS))]
ROOT = [0.125, 0, 0, np.cos(0.2), 0, 0, np.sin(0.2)]


def joint(kind, name, first, second, *more):
    bodies = [f"rel physics:body{side} = <{CELL}/arm/{body}>" for side, body in enumerate((first, second)) if body]
    return prim(f'Physics{kind}Joint "{name}"', *bodies, *more)


def cell(per_m=1, reverse=False, other="Revolute", more=(), turn=None):
    """From the base, one arm ends in a slide with a `tip` fixed to it, and another in a `knob`. Both lie along x."""

    def marker(name, x):
        label = f'token[] semantics:labels:class = ["{name}"]'
        return prim(f'Sphere "{name}"', label, f"double radius = {0.1 * per_m}", at=(x * per_m, 0, 0))

    upper_side, slider_side = (1, 0) if reverse else (0, 1)
    slide = joint(
        "Prismatic",
        "slide",
        *["upper", "slider"][:: -1 if reverse else 1],
        f"point3f physics:localPos{upper_side} = ({0.2 * per_m}, 0, 0)",  # in a frame that is scaled by 2
        f"quatf physics:localRot{upper_side} = (0.707107, 0, 0, -0.707107)",
        f"quatf physics:localRot{slider_side} = (0.707107, 0, 0, -0.707107)",
        'uniform token physics:axis = "Y"',
        f"float physics:lowerLimit = {-0.2 * per_m}; float physics:upperLimit = {0.2 * per_m}",
    )
    mimic = f"""rel physxMimicJoint:rotZ:referenceJoint = <{CELL}/arm/shoulder>
    float physics:lowerLimit = -135; float physics:upperLimit = 20
    float physxMimicJoint:rotZ:gearing = 0.5; float physxMimicJoint:rotZ:offset = 90"""
    arm = prim(
        'Xform "arm" (apiSchemas = ["PhysicsArticulationRootAPI"])',
        prim(f'Xform "base" {BODY}'),
        prim(f'Xform "upper" {BODY}', scale=(2, 2, 2), turn=(0, 0, 30)),  # saved in another pose than 0
        prim(f'Xform "slider" {BODY}'),
        prim(f'Xform "hand" {BODY}', marker("tip", 0), at=(0, per_m, 0)),
        prim(f'Xform "second" {BODY}', marker("knob", -0.3)),
        joint("Fixed", "anchor", None, "base"),
        joint("Revolute", "shoulder", *["base", "upper"][:: -1 if reverse else 1], 'uniform token physics:axis = "Z"'),
        slide,
        joint("Fixed", "wrist", "slider", "hand", f"point3f physics:localPos0 = ({0.1 * per_m}, 0, 0)"),
        joint(other, "other", "base", "second", 'uniform token physics:axis = "Z"', mimic),
    )
    puck = prim(f'Cube "puck" {BODY}', "color3f[] primvars:displayColor = [(1, 0, 0)]", scale=[0.125 * per_m] * 3)
    camera = ABOVE.replace("= 20", f"= {20 * per_m}").replace("100)", f"{100 * per_m})").replace("5)", f"{5 * per_m})")
    environment = prim('Xform "env_0"', arm, puck, camera, *more, at=(3 * per_m, -2 * per_m, 0))
    return prim('Xform "World"', prim('Scope "envs"', environment), turn=turn)


def expected(joints):
    """Where the tip and the knob are, in x + iy."""
    shoulder, other, slide = joints
    return [0.125 + (0.5 + slide) * np.exp(1j * (0.4 + shoulder)), 0.125 - 0.3 * np.exp(1j * (0.4 + other))]


def middles(is_there):
    """Of each of the mask's one or two patches, the farther from the base first."""
    rows, columns = np.nonzero(is_there)
    points = (columns + 0.5) / 32 - 1 + 1j * (1 - (rows + 0.5) / 32)
    is_far = np.abs(points - 0.125) > 0.4
    return [points[is_far].mean(), points[~is_far].mean()]


@pytest.fixture
def pose(tracing, tmp_path):
    def run(world, joints=JOINTS, root=ROOT, header=METRES, description=(), **attributes):
        write_stage(tmp_path / "cell.usda", world, header=header)
        (tmp_path / "cell.yaml").write_text(json.dumps({"usd": "cell.usda", **DESCRIPTION, **dict(description)}))
        recording = write_recording(tmp_path / "demo.hdf5", joints, root, PUCK, **attributes)
        profile = PathTracedProfile(resolution=[64, 64], denoise=False)
        options = RenderOptions(backend="mitsuba", profile=profile, stage=OwnStage.load(tmp_path / "cell.yaml"))
        run.report = render_episode(one_episode(recording), tmp_path / "out", options, tracing)
        frames = [frame_in(tmp_path / "out/eye", f"{row:04d}") for row in range(len(joints))]
        for frame, (x, y, *_) in zip(frames, PUCK, strict=True):
            assert frame.at(x, y).classes == "puck" and frame.at(x, y).depth == pytest.approx(4.875, abs=1e-4)
        return np.array([middles(frame.classes == "robot") for frame in frames])

    return run


def test_links_follow_their_joints_in_any_unit_and_body_order(pose):
    known = np.array([expected(row) for row in JOINTS])
    assert np.abs(pose(cell()) - known).max() < 0.01
    assert pose.report["runtime"]["render_settings"]["joint_order"] == {"robot": ["shoulder", "other", "slide"]}
    in_centimetres = cell(per_m=100, turn=(-90, 0, 0))
    assert np.abs(pose(in_centimetres, header='metersPerUnit = 0.01\nupAxis = "Y"') - known).max() < 0.01
    # PhysX's `CpuArticulationView::getDofPositions` gives body1's position from body0, whichever is the parent.
    assert np.abs(pose(cell(reverse=True), JOINTS * [-1, 1, -1]) - known).max() < 0.01


def test_the_joints_order_can_be_stated_and_a_mimic_joint_left_out(pose):
    known = np.array([expected(row) for row in JOINTS])
    names = ["slide", "other", "shoulder"]
    assert np.abs(pose(cell(), JOINTS[:, ::-1], joint_names=names) - known).max() < 0.01
    assert np.abs(pose(cell(), JOINTS[:, ::-1], description={"joint_order": {"robot": names}}) - known).max() < 0.01
    mimicked = [expected([shoulder, -shoulder / 2 - np.pi / 2, slide]) for shoulder, _, slide in JOINTS]
    assert np.abs(pose(cell(), JOINTS[:, ::2]) - mimicked).max() < 0.01


def test_instances_ride_on_their_link_and_a_body_that_is_no_link_is_named(pose):
    ball = prim('Sphere "ball"', "double radius = 0.1").replace("def", "class")
    tip = """def PointInstancer "tips" {
        rel prototypes = [<../../../ball>]; int[] protoIndices = [0]; point3f[] positions = [(0, 0, 0)]
    }
    def Sphere "tip" (active = false)"""
    world = cell(more=[ball]).replace('def Sphere "tip"', tip)
    rooted = 'def Xform "base" (apiSchemas = ["PhysicsRigidBodyAPI", "PhysicsArticulationRootAPI"])'
    world = world.replace(' (apiSchemas = ["PhysicsArticulationRootAPI"])', "")
    world = world.replace(f'def Xform "base" {BODY}', prim(f'Xform "tool" {BODY}') + "\n" + rooted)
    assert np.abs(pose(world) - [expected(row) for row in JOINTS]).max() < 0.01
    assert pose.report["runtime"]["render_settings"]["not_drawn"] == [
        f"the motion of bodies that are no link of their articulation ({CELL}/arm/tool)"
    ]


def test_robolabs_recordings_are_posed_too(pose):
    assert (
        np.abs(pose(cell(), recorded_at="2026-01-01T00:00:00+00:00") - [expected(row) for row in JOINTS]).max() < 0.01
    )
    assert one_episode(pose.report["episode"].partition(" (")[0]).format == "robolab"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"joints": JOINTS[:, :1]}, "has 1 recorded joints, but 3 here: shoulder, other, slide"),
        ({"root": [np.nan] * 7}, "root_pose` is not finite"),
        ({"description": {"joint_order": {"robot": ["elbow"]}}}, "has no moving joint `elbow`"),
        ({"description": {"joint_order": {"arm": ["slide"]}}}, "`joint_order` has `arm`"),
        ({"world": cell(other="Spherical")}, "arm/other is a SphericalJoint"),
        (
            {"joints": JOINTS[:, ::-1]},
            "puts `slide` of `robot` at 1.57 m, far outside its limits in the stage, -0.2 to",
        ),
        ({"joints": JOINTS[:, [1, 0, 2]]}, "`other` of `robot` at 1.57 rad.* taken to be shoulder, other, slide"),
        (
            {"header": METRES.replace("1", "0.01")},
            r"`metersPerUnit` of 0.01, /World/envs/env_0/arm is 0.013\d* m across",
        ),
        ({"world": cell(per_m=100)}, r"arm is 13\d m across"),
        ({"description": {"objects": dict.fromkeys(["puck", "disc"], f"{CELL}/puck")}}, "`puck` and `disc` are both"),
        ({"description": {"joint_order": {"robot": ["slide", "slide"]}}}, "names `slide` twice"),
        (
            {
                "world": cell().replace('"envs" {', '"envs" {\n' + prim('Xform "env_1"', ABOVE)),
                "description": {"cameras": {"eye": "/World/envs/env_1/eye"}},
            },
            "names prims in both /World/envs/env_0 and /World/envs/env_1",
        ),
        ({"header": "metersPerUnit = 1"}, "states no `upAxis`"),
        (
            {"world": cell().replace(f'"puck" {BODY}', '"puck" (references = @omniverse://localhost/puck.usd@)')},
            "puck needs omniverse://localhost/puck.usd, which is remote, and never fetched",
        ),
    ],
)
def test_what_cannot_be_posed_is_refused(pose, change, message):
    with pytest.raises(SimAssetsError, match=message):
        pose(**{"world": cell()} | change)


def test_the_commands_draw_it_only_if_the_path_tracer_is_chosen(cli, tmp_path):
    write_stage(tmp_path / "cell.usda", cell())
    (tmp_path / "cell.yaml").write_text(json.dumps({"usd": "cell.usda", **DESCRIPTION}))
    (tmp_path / "small.yaml").write_text("{renderer: mitsuba, resolution: [64, 64], denoise: false}")
    recording = write_recording(tmp_path / "demo.hdf5", JOINTS, ROOT, PUCK)
    assert "choose the back end `mitsuba`" in cli("render", recording, "out", "--stage", "cell.yaml").err
    chosen = "--stage", "cell.yaml", "--backend", "mitsuba", "--source-profile", "small.yaml"
    report = cli("debug-views", recording, *chosen, "--json").json
    assert list(report["unavailable"]) == ["texcoord1", "nonVisualMaterialId"] and len(report["views"]) == 14
    assert min(report["views"]["targetMotion"]["changed_pixels"]) > 100


@pytest.mark.slow
def test_a_recipe_gives_it_pictures_and_variants_that_follow_the_stages_files(tmp_path):
    platform = Platform(tmp_path)
    platform.source.mkdir()
    write_recording(platform.source / "demo.hdf5", JOINTS, ROOT, PUCK)
    floor = prim('Mesh "floor"', SQUARE, ST, bound("paint"), at=(0, 0, -0.2))
    write_stage(tmp_path / "paint.usda", textured("paint", "./floor.png"))
    lights = prim('DistantLight "sun"'), prim('DomeLight "sky"', "float inputs:intensity = 10000")
    write_stage(tmp_path / "cell.usda", cell(more=[floor]), *lights, header=f"{METRES}\nsubLayers = [@paint.usda@]")
    (tmp_path / "small.yaml").write_text("{renderer: mitsuba, resolution: [64, 64], denoise: false}")
    riding = {"name": "riding", "body": "hand", "position": [0, 0, 1], "look_at": [0, 0, 0]}

    def run(**render):
        stage = {"usd": str(tmp_path / "cell.usda"), **DESCRIPTION}
        platform.configure(
            sources=[{"path": str(platform.source), "family": "arms", "prompt": "Push it.", "stage": stage}],
            renders={"backend": "mitsuba", "profile": str(tmp_path / "small.yaml")},
            recipes={
                "seen": {
                    "families": "arms",
                    "render": render,
                    "variants": {"count": 1},
                    "features": ["segmentation", "calibration"],
                }
            },
        )
        redone = platform.update()
        return redone.get("state_renders", 0), redone.get("variant_renders", 0)

    with pytest.raises(SimAssetsError, match=r"set `recipes\.seen\.render\.backend` to `mitsuba`"):
        run()
    chosen = {"backend": "mitsuba", "cameras": ["eye", riding], "resolution": [64, 64]}
    assert run(**chosen) == (0, 2) and run(**chosen) == (0, 0)
    assert trace(platform.dataset("seen"), 0)["options"]["render"]["settings"]["not_drawn"] == [
        "missing textures (./floor.png)"
    ]
    for colour in ("green", "blue"):  # the texture arrives, and then changes
        Image.new("RGB", (4, 4), colour).save(tmp_path / "floor.png")
        assert run(**chosen) == (1, 2)

    root = platform.dataset("seen")
    plain, varied = episodes(root)
    described = trace(root, 1)
    labels = described["options"]["render"]["labels"]
    assert described["options"]["render"]["backend"] == "mitsuba"
    assert set(described["variant"]["values"]["materials"]) == {"paint", "(sky)"}
    known = np.array([expected(row) for row in JOINTS[:-1]])
    assert np.abs([middles(mask == labels["robot"]) for mask in balls.masks(plain, "eye")] - known).max() < 0.01
    assert plain["camera.riding.extrinsics"][:, :2, 3] @ [1, 1j] == pytest.approx(known[:, 0], abs=1e-5)
    before, after = (np.array(episode["frames"]["eye"][0], int) for episode in (plain, varied))
    assert before[5, 5].argmax() == 2 and np.abs(after[5, 5] - before[5, 5]).max() > 30
    assert after[balls.masks(varied, "eye")[0] == labels["puck"]].mean(axis=0).argmax() == 0
    assert not np.allclose(plain["camera.eye.extrinsics"], varied["camera.eye.extrinsics"], atol=1e-3)

    write_stage(tmp_path / "paint.usda", textured("paint", "./floor.png", "float4 inputs:scale = (1, 1, 0, 1)"))
    assert run(**chosen) == (1, 2) and episodes(platform.dataset("seen"))[0]["frames"]["eye"][0][5, 5, 2] < 100
