"""A mistyped key in an acceptance rule."""

from sim_assets_tests.factories import record_attempt

SLIP = "reads `.episode.lenght`, which no episode has"
RULE = ".episode.lenght < 3"


def test_a_mistyped_key_is_a_warning_and_the_rule_still_holds(platform, cli):
    record_attempt(platform.source, 1, cameras=["front"])

    def warnings(**settings):
        platform.configure(**settings)
        platform.update(["source_episodes"])
        status = platform.status()
        assert [episode["state"] for episode in status["episodes"]] == ["accepted"] and not status["failed_checks"]
        return status["warnings"]

    assert warnings(accept='.episode.length > 3 and .scores.own == null and .episode.name != ".episode.x"') == []
    for settings in ({"accept": RULE}, {"sources": [{"path": str(platform.source), "accept": RULE}]}):
        (warning,) = warnings(**settings)
        assert SLIP in warning
    exported = cli("export", platform.source, "out", "--accepted-datagen", "--accept", RULE)
    assert exported.code == 0 and SLIP in exported.err
