"""What the review pages serve and refuse, without a browser."""

import json
import re
import shutil
from html import unescape

from starlette.testclient import TestClient

from sim_assets.api import promote_golden
from sim_assets.home.edits import load_edits
from sim_assets.review import links
from sim_assets_tests.qa.pictures import capture, patched, scene
from sim_assets_tests.review.browsing import assert_same_frames, mounted
from sim_assets_tests.review.conftest import HOSTILE, ODD_FAMILY, jar, record

OURS = {"Sec-Fetch-Site": "same-origin"}
EDIT = links.page("episode/edit")


def client_of(platform):
    return TestClient(mounted(platform.home), "http://localhost:8123")


def text_of(response):
    return " ".join(unescape(re.sub("<[^>]*>", "", response.text)).split())


def id_of(platform, name):
    episodes = platform.status()["episodes"]
    return next(one["episode_id"] for one in episodes if f"{one['family']}/{one['task']}/{one['name']}" == name)


def test_every_link_leads_somewhere_and_names_stay_text(jars):
    client = client_of(jars)
    found = {links.overview()}
    waiting = [links.overview()]
    hostile_pages = 0
    while waiting:
        response = client.get(waiting.pop())
        assert response.status_code == 200, response.url
        if response.headers["content-type"].startswith("text/html"):
            assert "<img src=x" not in response.text and "<b>" not in response.text
            hostile_pages += HOSTILE in text_of(response)
            for address in map(unescape, re.findall(r' (?:href|src)="([^"]*)"', response.text)):
                assert address == "/" or address.startswith("/review/")
                if address not in found and address != "/" and not re.search("sort=|outcome=|task=", address):
                    found.add(address)
                    waiting.append(address)
    assert hostile_pages and links.dataset(ODD_FAMILY) in found and len(found) > 50


def test_an_episode_that_is_in_no_dataset_has_a_page_with_its_reason(jars):
    client = client_of(jars)
    left_out = [episode for episode in jars.status()["episodes"] if episode["dataset"] is None]
    assert [episode["state"] for episode in left_out] == ["rejected", "invalid", "rejected"]
    for episode in left_out:
        for name in filter(None, (f"jars/{episode['task']}/{episode['name']}", episode["episode_id"])):
            assert episode["reason"].replace("`", "") in text_of(client.get(links.episode(name)))
    unchosen = client.get(links.episode(jar(3), "long"))
    assert "where" in re.search('id="reason">(.*)', unchosen.text)[1] and "/files/exports/jars/" in unchosen.text


def test_an_address_that_means_nothing_says_so(jars):
    client = client_of(jars)
    for address, status, words in [
        (links.dataset("../jars"), 404, "There is no dataset ../jars"),
        (links.dataset("jars", "v9"), 404, "has no version v9"),
        (links.episode("jars/task_0000/other"), 404, "There is no episode jars/task_0000/other"),
        (links.episode(jar(3), "jars", "v1"), 404, "has no episode"),
        (links.episode_report(jar(9)), 404, "There is no QA report"),
        (links.capture_report("x"), 404, "There is no QA report"),
        (links.evaluation("x"), 404, "There is no evaluation"),
        (links.page("dataset", name="jars", sort="colour"), 400, "sort"),
        (links.page("dataset"), 400, "name"),
    ]:
        response = client.get(address)
        assert (response.status_code, words in text_of(response)) == (status, True), address


def test_only_outputs_are_served(platform, tmp_path):
    record(platform, 1)
    platform.update()
    root = platform.home.root
    (tmp_path / "private.txt").write_text("private")
    (root / "exports/outside.txt").symlink_to(tmp_path / "private.txt")
    (root / "exports/settings.yaml").symlink_to("../sim_assets.yaml")
    (root / "exports/up").symlink_to("..")
    (root / "exports/loop").symlink_to("loop")
    (root / "renders").symlink_to(tmp_path)
    client = client_of(platform)
    assert client.get(links.output_file("datasets/jars/meta/info.json")).json()["total_episodes"] == 1
    for path in [
        "sim_assets.yaml",
        "manifests/lerobot_datasets/jars.json",
        "exports/outside.txt",
        "exports/settings.yaml",
        "exports/up/sim_assets.yaml",
        "exports/loop",
        "exports/jars",
        "renders/private.txt",
        "exports/%2E%2E/sim_assets.yaml",
        "exports/%00",
        "exports/" + "x" * 300,
        str(tmp_path / "private.txt"),
    ]:
        assert client.get(f"/review/files/{path}").status_code == 404, path
        assert client.get(f"/review/playable?first=0&rows=1&fps=30&path={path}").status_code == 404, path


def test_a_video_comes_by_ranges_and_a_player_gets_no_endless_one(platform):
    content = bytes(range(256)) * 20_000
    (platform.home.root / "exports").mkdir()
    (platform.home.root / "exports/long.mp4").write_bytes(content)
    client = client_of(platform)
    address = links.output_file("exports/long.mp4")
    part = client.get(address, headers={"Range": "bytes=300-399"})
    assert (part.status_code, part.headers["content-type"], part.content) == (206, "video/mp4", content[300:400])
    assert client.get(address, headers={"Range": "bytes=300-"}).content == content[300:]
    for start, end in ((300, 300 + 2**21), (5_000_000, len(content))):
        played = client.get(address, headers={"Range": f"bytes={start}-", "Sec-Fetch-Dest": "video"})
        assert played.headers["content-range"] == f"bytes {start}-{end - 1}/{len(content)}"
        assert played.content == content[start:end]


def test_a_change_needs_a_post_from_our_own_pages(platform):
    record(platform, 1)
    platform.update()
    client = client_of(platform)
    body = {"episode_id": id_of(platform, jar(1)), "changes": {"exclude": True}}
    assert client.get(EDIT, headers=OURS).status_code == 405
    for headers in (
        {},
        {"Origin": "null"},
        {"Origin": "http://localhost:9"},
        {"Sec-Fetch-Site": "same-site", "Origin": "http://localhost:8123"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        for address in (EDIT, links.page("qa/promote")):
            assert client.post(address, json=body, headers=headers).status_code == 403
    for changes, words in (({"keep": [2, 6]}, "has the rows 0 to 5"), ({"instruction": " "}, "is blank")):
        refusal = client.post(EDIT, json=body | {"changes": changes}, headers=OURS)
        assert refusal.status_code == 409 and words in refusal.json()["error"]
    assert client.post(EDIT, content="{", headers=OURS).status_code == 400
    assert load_edits(platform.home) == {}

    behind_a_proxy = OURS | {"Host": "robots.example", "Origin": "https://robots.example:8443"}
    assert client.post(EDIT, json=body, headers=behind_a_proxy).json() == {"exclude": True}
    undoing = {"episode_id": body["episode_id"], "undo": True}
    assert client.post(EDIT, json=undoing, headers={"Origin": "http://localhost:8123"}).json() == {}


def test_a_held_out_episode_is_played_from_the_validation_dataset(platform):
    platform.configure(datasets={"validation": {"tasks": ["task_0001"]}, "combined": {"all": ["jars"]}})
    record(platform, 1)
    record(platform, 2, task=1)
    platform.update()
    client = client_of(platform)
    assert "1 in the dataset 1 in validation" in text_of(client.get(links.dataset("all")))
    assert "Shown fromjars.validation v0001, index 0" in text_of(client.get(links.episode(jar(2, task=1))))
    assert "Shown fromjars v0001, index 0" in text_of(client.get(links.episode(jar(1), "jars.validation")))


def test_a_reports_slider_needs_neither_its_page_nor_the_run(platform, tmp_path):
    promote_golden(capture(tmp_path / "golden", {0: scene()}), name="nightly", home=platform.home.root)
    capture(tmp_path / "runs/one", {0: patched(scene())})
    platform.configure(sources=[], captures=[{"path": str(tmp_path / "runs"), "golden": "nightly"}])
    platform.update()
    folder = platform.home.root / "capture_qa/one"
    client = client_of(platform)
    (folder / "qa_pictures.json").write_text("{}")
    assert "qa_pictures.json: is damaged. Delete it" in text_of(client.get(links.reports()))
    (folder / "qa_pictures.json").unlink()
    platform.update()

    stored = (folder / "qa_report.html").read_text()
    (folder / "qa_report.html").write_text("Another layout.")
    shutil.rmtree(tmp_path / "runs")
    assert_same_frames(client.get(links.reports()).text, stored)


def test_an_empty_a_moved_and_a_damaged_home(platform, tmp_path):
    client = client_of(platform)
    empty = text_of(client.get(links.overview()))
    assert "No episodes yet" in empty and f"run FOLDER_OF_RECORDINGS --home {platform.home.root}" in empty
    assert "No reports yet" in client.get(links.reports()).text
    assert "No checkpoint has been evaluated yet" in client.get(links.evaluations()).text
    record(platform, 1)
    record(platform, 2, family="lids")
    platform.update()

    platform.home = type(platform.home)(platform.home.root.rename(tmp_path / "moved"))
    shutil.rmtree(platform.source)
    client = client_of(platform)
    assert f'value="{platform.dataset()}"' in client.get(links.dataset("jars")).text
    playback = json.loads(re.search('id="playback">(.*)</script>', client.get(links.episode(jar(1))).text)[1])
    assert [client.get(camera["address"]).status_code for camera in playback["cameras"]] == [200, 200]
    assert client.get(links.page("episode/subtasks", name=jar(1))).json() is None

    next(platform.dataset().glob("data/*/*")).write_bytes(b"cut")
    assert "the files of episode 0 are damaged" in client.get(links.episode(jar(1))).text
    (platform.dataset() / "meta/sim_assets/lineage.parquet").write_bytes(b"cut")
    overview = text_of(client_of(platform).get(links.overview()))
    assert "lineage.parquet: is missing or damaged" in overview and "1 in the dataset" in overview
    platform.home.settings_path.write_text("sourcez: []")
    assert "sourcez" in client.get(links.overview()).text
