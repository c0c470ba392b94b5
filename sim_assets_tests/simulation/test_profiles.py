import json

import pytest

from sim_assets.common.errors import SimAssetsError
from sim_assets.simulation.backends.mujoco.profile import MujocoProfile
from sim_assets.simulation.profiles import recorded_profile, resolve_profile
from sim_assets.simulation.rtx.profile import RtxProfile


def test_high_fidelity_is_the_profile_that_maniguard_records(samples):
    manifests = [json.loads(path.read_text()) for path in (samples / "source-collection").rglob("episode.json")]
    keys = set(resolve_profile("high_fidelity", MujocoProfile).model_dump())
    assert any(set(manifest["source_profile"]) == keys for manifest in manifests)


def test_missing_keys_take_the_defaults_of_the_renderer_that_the_file_is_for(tmp_path):
    (tmp_path / "p.yaml").write_text("glass_shadows: native\nrgb_encoding: {quality: 90, subsampling: 444}\n")
    changes = {
        "glass_shadows": "native",
        "rgb_encoding": {"codec": "jpeg", "quality": 90, "subsampling": "444", "color_order": "RGB"},
    }
    assert (
        resolve_profile("p.yaml", MujocoProfile).model_dump()
        == resolve_profile("high_fidelity", MujocoProfile).model_dump() | changes
    )


@pytest.mark.parametrize(
    "line",
    [
        "resolution: [512, 512]",
        "resolution: [640, 800]",
        "camera_keys: [image_left]",
        "renderer: PathTracing",
        "motion_blur: true",
        "render_deliveries: 0",
        "shadow_size: 8",
    ],
)
def test_what_the_rtx_profile_does_not_allow_is_refused_with_its_line(tmp_path, line):
    (tmp_path / "p.yaml").write_text(
        f"tonemap: aces\n{line}\n" if "shadow" not in line else f"renderer: RaytracedLighting\n{line}"
    )
    with pytest.raises(SimAssetsError, match=f"p.yaml, line 2: .*`{line.partition(':')[0]}`"):
        resolve_profile("p.yaml", MujocoProfile)


@pytest.mark.parametrize("renderer", ["MuJoCo", "Mitsuba", "''", "[mujoco]", "0"])
def test_an_unknown_renderer_is_refused_as_that_whatever_else_the_profile_says(tmp_path, cli, renderer):
    (tmp_path / "p.yaml").write_text(f"resolution: [64, 64]\nshadow_size: 0\nrenderer: {renderer}\n")
    result = cli("collect", "out", "--source-profile", "p.yaml")
    assert result.code == 2 and "p.yaml, line 3: `renderer` should be 'mujoco', 'RaytracedLighting', " in result.err


def test_conflicts():
    with pytest.raises(SimAssetsError, match="legacy"):
        resolve_profile("legacy", MujocoProfile)
    with pytest.raises(SimAssetsError, match="--source-profile"):
        recorded_profile({"renderer": "PathTracing"}, RtxProfile, "episode.json")
    RtxProfile().require_rates(120, 30)
    for rates in ((100, 20), (120, 25)):
        with pytest.raises(SimAssetsError, match="renders at 60 Hz"):
            RtxProfile().require_rates(*rates)
