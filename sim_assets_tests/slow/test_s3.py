"""`publish` to a real S3 server: SeaweedFS, on loopback."""

import json
import signal
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import botocore.session
import numpy as np
import psutil
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from sim_assets.api import SimAssetsError, publish, trace, validate
from sim_assets.common.fingerprint import FileRecord
from sim_assets.publishing.s3 import S3Store
from sim_assets.publishing.targets import parse_target
from sim_assets_tests.conftest import CHECKOUT
from sim_assets_tests.datasets.conftest import Workshop
from sim_assets_tests.factories import CAMERAS, action_at, record_attempt, state_at
from sim_assets_tests.publishing.conftest import away_from_real_accounts, contents
from sim_assets_tests.slow.processes import free_ports, wait_for
from sim_assets_tests.slow.test_lerobot import codes, load

pytestmark = pytest.mark.slow
KEY_ID, SECRET, BUCKET = "hunter2id", "hunter2secret", "robots"


def connect(endpoint):
    return botocore.session.get_session().create_client(
        "s3",
        endpoint_url=endpoint,
        region_name="us-east-1",
        aws_access_key_id=KEY_ID,
        aws_secret_access_key=SECRET,
        config=Config(retries={"total_max_attempts": 1}),
    )


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    weed = CHECKOUT / ".envs/seaweedfs/bin/weed"
    if not weed.exists():
        pytest.fail(f"{weed} is missing. `make test-all` installs it.")
    folder = tmp_path_factory.mktemp("seaweedfs")
    identity = {"name": "test", "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    options = ports | {
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 50,
        "volume.minFreeSpace": "100MiB",
        "dir": folder,
        "s3": "true",
        "s3.config": folder / "s3.json",
        "s3.port.iceberg": 0,
        "s3.localSocket": "s3.sock",
        "filer.localSocket": "filer.sock",
    }
    address = f"http://127.0.0.1:{ports['s3.port']}"
    command = [weed, "server", *(f"-{name}={value}" for name, value in options.items())]
    with open(folder / "log", "w") as log, pytest.MonkeyPatch.context() as patch:
        away_from_real_accounts(patch, folder)
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        client = connect(address)

        def takes_files():
            assert server.poll() is None, (folder / "log").read_text()[-3000:]
            try:
                if not client.list_buckets()["Buckets"]:
                    client.create_bucket(Bucket=BUCKET)
                return client.put_object(Bucket=BUCKET, Key="ready", Body=b"x" * 10_000)
            except (BotoCoreError, ClientError):
                return False

        try:
            wait_for(takes_files)
            listening = [found for found in psutil.Process(server.pid).net_connections() if found.status == "LISTEN"]
            assert {found.laddr.ip for found in listening} == {"127.0.0.1"}
            yield address
        finally:
            server.kill()
            server.wait()
            for port in ports.values():  # it has no option for where these go
                for leftover in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                    leftover.unlink()


class Prefix:
    """A place of its own in the bucket, seen through a client that is not the product's."""

    def __init__(self, client):
        self.client = client
        self.prefix = f"{uuid.uuid4().hex}/a b+ü"
        self.target = f"s3://{BUCKET}/{self.prefix}"

    def keys(self, address):
        prefix = address.removeprefix(f"s3://{BUCKET}/") + "/"
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=prefix)
        return {entry["Key"].removeprefix(prefix): entry["Key"] for page in pages for entry in page.get("Contents", ())}

    def contents(self, address):
        keys = self.keys(address)
        return {name: self.client.get_object(Bucket=BUCKET, Key=key)["Body"].read() for name, key in keys.items()}

    def put(self, address, data):
        self.client.put_object(Bucket=BUCKET, Key=address.removeprefix(f"s3://{BUCKET}/"), Body=data)

    def current(self, name="jars"):
        answer = self.client.get_object(Bucket=BUCKET, Key=f"{self.prefix}/{name}/current.json")
        return f"{self.target}/{json.load(answer['Body'])['path']}"

    def download(self, address, folder):
        for name, data in self.contents(address).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        return folder


@pytest.fixture
def s3(endpoint, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY_ID)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT))
    return Prefix(connect(endpoint))


@pytest.fixture
def shop(tmp_path):
    workshop = Workshop(tmp_path)
    workshop.add(1, steps=4)
    return workshop


KILLED_WITHIN_A_VIDEO = """
import os, signal, sys, threading
from botocore.awsrequest import AWSConnection
from sim_assets.api import publish

send, videos, state = AWSConnection.send, [], threading.local()

def send_half(self, data):
    if isinstance(data, bytes) and data.startswith(b"PUT "):
        state.is_video = b".mp4 " in data
    elif getattr(state, "is_video", False):
        state.is_video = False
        videos.append(data)
        if len(videos) == 4:
            send(self, data[: len(data) // 2])
            os.kill(os.getpid(), signal.SIGKILL)
    return send(self, data)

AWSConnection.send = send_half
publish(*sys.argv[1:])
"""


def test_a_kill_mid_upload_then_lerobot(shop, s3, tmp_path):
    first = shop.build()
    published = publish(first, s3.target)
    for mark in range(2, 10):
        shop.add(mark, steps=4)
    second = shop.build()
    killed = subprocess.run([sys.executable, "-c", KILLED_WITHIN_A_VIDEO, second, s3.target])
    assert killed.returncode == -signal.SIGKILL
    assert s3.current() == published.path
    assert s3.contents(published.path) == contents(first)
    half = {key.partition("/")[2] for key in s3.keys(f"{s3.target}/jars") if key.startswith("v0002")}
    assert half and "meta/info.json" not in half

    resumed = publish(second, s3.target)
    assert 0 < resumed.uploaded + resumed.reused <= resumed.files - len(half)
    assert s3.current() == resumed.path
    copy = s3.download(resumed.path, tmp_path / "downloaded")
    assert contents(copy) == contents(second)
    assert validate(copy).passed
    assert trace(copy, 8)["source"].endswith("attempt_000009_g0")
    (loaded,) = load(tmp_path, "v3.0", [copy])
    wanted = [(mark, step) for mark in range(1, 10) for step in range(4)]
    for row, (mark, step) in zip(loaded["rows"], wanted, strict=True):
        assert np.allclose(row["state"], state_at(mark, step)) and np.allclose(row["actions"][0], action_at(mark, step))
        for number, camera in enumerate(CAMERAS):
            assert codes(row, camera)[1] == (mark, step, number, -1)


@pytest.fixture
def requests(monkeypatch):
    """The operation and key of each request that changes the bucket."""
    sent = []
    call = botocore.client.BaseClient._make_api_call

    def noting(client, operation, arguments):
        if not operation.startswith(("List", "Get", "Head")):
            sent.append((operation, arguments["Key"]))
        return call(client, operation, arguments)

    monkeypatch.setattr(botocore.client.BaseClient, "_make_api_call", noting)
    return sent


def test_unchanged_files_are_copied_on_the_server_unless_they_were_overwritten(shop, s3, requests):
    first = shop.build()
    published = publish(first, s3.target)
    requests.clear()
    assert publish(first, s3.target).uploaded == 0 and not requests

    spoilt, *unchanged = sorted(name for name in contents(first) if name.endswith(".mp4"))
    s3.put(f"{published.path}/{spoilt}", bytes((first / spoilt).stat().st_size))
    shop.add(2)
    second = shop.build()
    requests.clear()
    appended = publish(second, s3.target)
    folder = appended.path.removeprefix(f"s3://{BUCKET}/")
    assert unchanged and all(("CopyObject", f"{folder}/{name}") in requests for name in unchanged)
    assert len(requests) == appended.files + 2
    assert [key.rpartition("/")[2] for _, key in requests[-3::2]] == ["info.json", "current.json"]
    assert s3.contents(appended.path) == contents(second)

    s3.put(f"{s3.target}/jars/manifests/{folder.rpartition('/')[2]}.json", b"{")
    again = publish(second, s3.target)
    assert (again.uploaded, again.reused) == (0, 0)
    mended = publish(first, s3.target)
    assert mended.uploaded + mended.reused == 1
    assert s3.contents(published.path) == contents(first)


def test_a_file_that_changes_before_or_after_it_is_hashed_is_not_stored(s3, monkeypatch):
    file = Path("file")
    file.write_bytes(b"built")
    record = FileRecord.of(file)
    call = botocore.client.BaseClient._make_api_call

    def changing(*arguments):
        file.write_bytes(b"other")
        return call(*arguments)

    monkeypatch.setattr(botocore.client.BaseClient, "_make_api_call", changing)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    for message in ("the server answered BadDigest", "is not what was built"):
        with pytest.raises(SimAssetsError, match=message):
            S3Store(parse_target(s3.target)).upload(file, "file", record)
    assert not s3.keys(s3.target)


def test_publishers_at_once(shop, s3, tmp_path):
    other = Workshop(tmp_path / "other")
    other.add(7)
    versions = [shop.build(), other.build()] * 2
    with ThreadPoolExecutor(4) as pool:
        copies = list(pool.map(lambda version: publish(version, s3.target), versions))
    assert [s3.contents(copy.path) for copy in copies] == [contents(version) for version in versions]
    assert s3.current() in {copy.path for copy in copies}


def test_refusals_name_the_cause_and_no_secret(shop, s3, cli, monkeypatch):
    def refusal(target):
        result = cli("publish", version, target)
        assert result.code == 2 and "hunter2" not in result.err and "127.0.0.1" not in result.err
        return result.err

    version = shop.build()
    s3.put(f"{s3.target}/jars/current.json", b"theirs")
    assert "left alone" in refusal(s3.target)
    assert "Create the bucket" in refusal("s3://absent/robots")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2wrong")
    assert "Check AWS_SECRET_ACCESS_KEY" in refusal(s3.target)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "hunter2unknown")
    assert "Check AWS_ACCESS_KEY_ID" in refusal(s3.target)
    assert s3.contents(s3.target) == {"jars/current.json": b"theirs"}


def test_run_publishes_a_recipe_and_stores_no_secret(s3, cli, endpoint, monkeypatch):
    for task in (1, 2):
        record_attempt("in", task, task=task, steps=3)
    recipe = {"families": "jars", "validation": {"tasks": ["task_0002"]}, "publish": s3.target}
    Path("home").mkdir()
    Path("home/sim_assets.yaml").write_text(json.dumps({"sources": [{"path": "../in"}], "recipes": {"train": recipe}}))
    with monkeypatch.context() as patch:
        patch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2wrong")
        failed = cli("run", "--home", "home")
    assert failed.code == 1 and "SignatureDoesNotMatch" in failed.out

    done = cli("run", "--home", "home", "--json")
    assert done.code == 0 and done.json["runs"] == 1
    training, validation = done.json["published"]
    assert s3.current("train") == training["path"]
    assert s3.contents(training["path"]) == contents("home/datasets/train")
    assert s3.contents(validation["path"]) == contents("home/datasets/train.validation")
    stored = b"".join([*contents("home").values(), *s3.contents(s3.target).values()])
    assert b"SignatureDoesNotMatch" in stored, "Dagster's event log is among what is searched"
    assert b"hunter2" not in stored and endpoint.removeprefix("http://").encode() not in stored
