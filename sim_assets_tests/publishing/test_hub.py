"""`publish` to the Hub, against `hub_in_memory`. Nothing here reaches the Hub."""

import shutil

import pytest
from packaging.version import InvalidVersion, Version

from sim_assets.api import SimAssetsError, publish
from sim_assets_tests.publishing.conftest import contents

TARGET = "hf://datasets/lab/jars"
BESIDES = {".gitattributes", ".sim_assets/jars", ".sim_assets/jars.validation"}


@pytest.fixture
def hub(monkeypatch):
    from sim_assets_tests.publishing.hub_in_memory import Hub

    hub = Hub()
    monkeypatch.setattr("huggingface_hub.HfApi", lambda: hub.api)
    monkeypatch.setattr("huggingface_hub.get_token", lambda: "hunter2")
    monkeypatch.setattr("huggingface_hub.hf_api.is_xet_available", lambda: False)
    return hub


def files_at(hub, revision, repo_id="lab/jars"):
    return {name: data for name, data in hub.repos["dataset", repo_id].at(revision).items() if name not in BESIDES}


def test_each_version_has_a_tag_and_the_format_tag_moves_last(shop, hub):
    third = shop.add(3)
    first = shop.build()
    built = contents(first)
    (first / "scores[1].parquet").write_text("stays behind")
    address, tag = publish(first, TARGET).path.split("@")
    repo = hub.repos["dataset", "lab/jars"]
    assert address == TARGET and repo.private
    assert files_at(hub, "v3.0") == files_at(hub, tag) == built
    with pytest.raises(InvalidVersion):
        Version(tag)

    repo.commits.append(repo.at("main") | {"LICENSE": b"theirs"})
    shutil.rmtree(third)
    second = shop.build()
    seen = []
    hub.after_commit = lambda repo: seen.append(files_at(hub, "v3.0"))
    shrunk = publish(second, TARGET)
    assert seen == [built, built]
    assert files_at(hub, "v3.0") == contents(second) | {"LICENSE": b"theirs"}
    assert files_at(hub, tag) == built
    assert shrunk.uploaded == sum(built.get(name) != data for name, data in contents(second).items())

    hub.api.reset_mock()
    assert publish(second, TARGET).uploaded == 0
    assert not hub.api.upload_folder.called and not hub.api.delete_tag.called
    publish(first, TARGET)
    assert files_at(hub, "v3.0") == built


def test_a_failed_or_disturbed_upload_moves_no_tag(shop, hub):
    from sim_assets_tests.publishing.hub_in_memory import http_error

    def fail(repo):
        raise http_error(503)

    def push_too(repo):
        repo.commits.append(repo.at("main") | {"data/chunk-000/file-999.parquet": b"another publisher's"})

    first = shop.build()
    publish(first, TARGET)
    tags = dict(hub.repos["dataset", "lab/jars"].tags)
    shop.add(3)
    second = shop.build()
    for hub.after_commit, message in [(fail, "answered 503"), (push_too, "no tag is moved")]:
        with pytest.raises(SimAssetsError, match=message) as refusal:
            publish(second, TARGET)
        assert "hunter2" not in str(refusal.value)
        assert hub.repos["dataset", "lab/jars"].tags == tags
    hub.after_commit = lambda repo: None
    publish(second, TARGET)
    assert files_at(hub, "v3.0") == contents(second)


def test_the_validation_dataset_gets_a_repository_of_its_own(shop, hub):
    for draw in range(3, 7):
        shop.add(draw, steps=2)
    training, validation = shop.convert(validation_fraction=0.5, format="v2.1").datasets
    assert publish(shop.link, TARGET).validation.path.startswith(f"{TARGET}.validation@build-0001-")
    assert files_at(hub, "v2.1") == contents(training.path)
    assert files_at(hub, "v2.1", "lab/jars.validation") == contents(validation.path)


def test_a_repository_that_holds_something_else_is_left_alone(shop, hub):
    publish(shop.build(name="cups"), TARGET)
    hub.create_repo("lab/theirs", repo_type="dataset", private=False, exist_ok=False)
    hub.repos["dataset", "lab/theirs"].commits.append({"README.md": b"theirs"})
    before = repr(hub.repos)
    for target in (TARGET, "hf://datasets/lab/theirs"):
        with pytest.raises(SimAssetsError, match="left alone"):
            publish(shop.build(), target)
    assert repr(hub.repos) == before


def test_a_missing_token_is_said_at_once(shop, hub, cli, monkeypatch):
    monkeypatch.setattr("huggingface_hub.get_token", lambda: None)
    result = cli("publish", shop.build(), TARGET)
    assert result.code == 2 and "Set HF_TOKEN" in result.err
    assert not hub.api.method_calls
