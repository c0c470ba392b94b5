"""Who is answered on the UI's port. `slow/test_daemon.py` has the same site around the real Dagster."""

import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route, WebSocketRoute
from starlette.testclient import TestClient, WebSocketDenialResponse

from sim_assets.common.errors import SimAssetsError
from sim_assets.deployment.site import site
from sim_assets.home.layout import Home
from sim_assets.stages.graph.assets import create_home

# As nginx sends them with the configuration of docs/reference/operations.md: `$host` has no port.
NGINX = {"Host": "robots.example.com", "Connection": "upgrade"}


async def greet(socket):
    await socket.accept()
    await socket.send_text("hello")
    await socket.close()


BESIDE = Starlette(routes=[Route("/{path:path}", lambda _: PlainTextResponse("beside")), WebSocketRoute("/ws", greet)])


def client(settings="", beside=BESIDE):
    home = Home.locate()
    create_home(home)
    home.settings_path.write_text(settings)
    return TestClient(site(home, beside), "http://127.0.0.1:3000", follow_redirects=False)


@pytest.mark.parametrize(
    "headers", [{"Host": "127.0.0.1:3000"}, {"Host": "LocalHost:8022"}, {"Host": "[::1]:8022"}, NGINX]
)
def test_a_tunnel_on_any_port_and_the_documented_proxy_need_no_setting(headers):
    with client() as browser:
        assert browser.get("/runs", headers=headers).text == "beside"
        assert browser.get("/review", headers=headers).headers["location"] == "/review/"
        with browser.websocket_connect("/ws", headers=dict(headers)) as socket:
            assert socket.receive_text() == "hello"


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example:3000"},
        {"Host": "other.example"},
        {"Host": "localhost.other.example"},
        {"Host": "other.example", "Connection": "Upgrade"},
        {"Host": "other.example:3000", "Connection": "upgrade"},
    ],
)
def test_an_unknown_name_is_refused_on_the_whole_port(headers):
    browser = client()
    for path in ("/", "/graphql", "/review/"):
        answer = browser.get(path, headers=headers)
        assert answer.status_code == 400 and "`ui.hosts`" in answer.text
    with (
        pytest.raises(WebSocketDenialResponse),
        browser.websocket_connect("/ws", {}, headers={"Connection": "Upgrade"} | headers),
    ):
        pass


@pytest.mark.parametrize(
    "setting", ["hosts: [Robots.example.com]", "review_url: 'https://robots.example.com:8443/review/'"]
)
def test_a_name_in_the_settings_is_answered(setting):
    browser = client(f"ui: {{{setting}}}")
    assert browser.get("/", headers={"Host": "robots.example.com:8443"}).text == "beside"
    assert browser.get("/", headers={"Host": "other.example"}).status_code == 400


@pytest.mark.parametrize("setting", ["hosts: ['https://a.example']", "hosts: ['*']", "review_url: a.example"])
def test_a_name_that_could_never_match_is_refused_with_an_example(setting):
    with pytest.raises(SimAssetsError, match=r"such as .*robots\.example\.com"):
        client(f"ui: {{{setting}}}")


def test_another_sites_page_gets_no_websocket():
    browser = client("ui: {hosts: [listed.example]}")
    for headers in (
        {"Host": "localhost:8022", "Origin": "http://localhost:8022"},
        {"Host": "127.0.0.1:3000", "Origin": "https://listed.example"},
        NGINX | {"Origin": "https://robots.example.com:8443"},
    ):
        with browser.websocket_connect("/ws", headers=headers) as socket:
            assert socket.receive_text() == "hello"
    for origin in ("https://other.example", "null"):
        for headers in ({"Host": "127.0.0.1:3000"}, NGINX):
            with (
                pytest.raises(WebSocketDenialResponse),
                browser.websocket_connect("/ws", headers=headers | {"Origin": origin}),
            ):
                pass


def test_without_dagster_the_root_leads_to_the_review_pages():
    assert client(beside=None).get("/").headers["location"] == "/review/"


def test_another_sites_page_may_link_to_dagster_but_not_query_it():
    browser = client()
    for asker, status in (("cross-site", 403), ("same-site", 403), ("same-origin", 200), ("none", 200)):
        headers = {"Sec-Fetch-Site": asker}
        assert browser.get("/graphql?query={version}", headers=headers).status_code == status
        assert browser.get("/runs", headers=headers).text == "beside"
    assert browser.post("/graphql", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert browser.get("/graphql").text == "beside"  # a script names no site
