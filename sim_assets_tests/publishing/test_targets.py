"""Targets as people write them, and what is said before any server is asked."""

import socket
import sys
from pathlib import Path

import pytest

from sim_assets.api import SimAssetsError
from sim_assets.home.settings import load_settings
from sim_assets.publishing.targets import parse_target


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("s3://bucket", "s3://bucket"),
        ("S3://bucket//robots/a b/", "s3://bucket/robots/a b"),
        ("s3:/bucket/robots", "s3://bucket/robots"),  # what `Path` makes of it
        ("hf://datasets/lab/jars-v2/", "hf://datasets/lab/jars-v2"),
        ("out/a:b", "out/a:b"),
    ],
)
def test_a_target_is_understood(written, meant):
    assert str(parse_target(written)) == meant


@pytest.mark.parametrize(
    "target",
    [
        "s3://",
        "s3://key:hunter2@bucket/x",
        "s3://key:hunter2/x@bucket",
        "s3://bucket/x?secret=hunter2",
        "s3://bucket/../x",
        "gs://bucket/hunter2",
        "hf://lab/jars",
        "hf://datasets/lab/jars@main",
        "hf://datasets/lab/jars/more",
        " ",
    ],
)
def test_a_bad_target_is_refused_and_not_repeated(cli, target):
    result = cli("publish", "jars", target)
    assert result.code == 2 and "The target" in result.err and "hunter2" not in result.err
    Path("settings.yaml").write_text(f'recipes:\n  train:\n    families: jars\n    publish: "{target}"\n')
    with pytest.raises(SimAssetsError, match=r"line 4: `recipes\.train\.publish`") as refusal:
        load_settings(Path("settings.yaml"))
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("target", "module", "extra"), [("s3://bucket", "botocore", "s3"), ("hf://datasets/a/b", "huggingface_hub", "hub")]
)
def test_a_missing_client_names_its_extra(shop, cli, monkeypatch, target, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    result = cli("publish", shop.build(), target)
    assert result.code == 2 and f"{sys.executable} -m pip install 'sim-assets[{extra}]'" in result.err


def test_what_is_wrong_with_the_aws_variables_is_said_without_their_values(shop, cli, monkeypatch):
    version = shop.build()
    with socket.socket() as deaf:  # bound, so that it is ours, but not listening
        deaf.bind(("127.0.0.1", 0))
        endpoint = f"127.0.0.1:{deaf.getsockname()[1]}"
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{endpoint}")
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
        steps = [
            ({}, "there are no AWS credentials. Set AWS_ACCESS_KEY_ID"),
            ({"AWS_ACCESS_KEY_ID": "hunter2-id"}, "credentials are incomplete"),
            ({"AWS_SECRET_ACCESS_KEY": "hunter2-secret"}, "the connection failed"),
            ({"AWS_ENDPOINT_URL": endpoint}, "starts with https://"),
            ({"AWS_PROFILE": "hunter2"}, "profile that does not exist"),
        ]
        for variables, message in steps:
            for name, value in variables.items():
                monkeypatch.setenv(name, value)
            result = cli("publish", version, "s3://bucket/robots")
            assert result.code == 2 and "s3://bucket/robots: " in result.err and message in result.err
            assert "hunter2" not in result.err and "127.0.0.1" not in result.err


def test_an_instances_role_is_looked_for_only_on_request(shop, cli, monkeypatch):
    version = shop.build()
    looked = []
    monkeypatch.setattr("botocore.credentials.InstanceMetadataProvider.load", lambda self: looked.append(True))
    monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
    assert "no AWS credentials" in cli("publish", version, "s3://bucket").err and not looked
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "false")
    assert "no AWS credentials" in cli("publish", version, "s3://bucket").err and looked
