"""Refusing requests that name a host we do not know.

Any web page can have its own name resolve to 127.0.0.1, and would then be of one origin with a server that has no
login. Only the `Host` header tells its requests from the user's.
"""

import re
from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_PORT = re.compile(r":[0-9]*$")


def _name_in(host: str) -> str:
    return _PORT.sub("", host).lower()


def _is_from_documented_proxy(headers: Headers) -> bool:
    """The nginx of docs/reference/operations.md needs no setting: no page can make the requests that it makes.

    It drops the port from `Host` and sends `Connection: upgrade` with everything. A script can set neither header,
    and for a WebSocket browsers write `Upgrade`.
    """
    return headers.get("connection") == "upgrade" and not _PORT.search(headers.get("host", ""))


class KnownHostsOnly:
    """Guards all of `app`, its WebSockets too. Any port will do, since a tunnel may have another."""

    def __init__(self, app: ASGIApp, names: Collection[str]) -> None:
        self._app = app
        self._names = {*_LOOPBACK, *(name.lower() for name in names)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answering = self._app if scope["type"] == "lifespan" else self._answering(scope)
        await answering(scope, receive, send)

    def _answering(self, scope: Scope) -> ASGIApp:
        headers = Headers(scope=scope)
        host = _name_in(headers.get("host", ""))
        if host not in self._names and not _is_from_documented_proxy(headers):
            return self._refusal(host)
        if scope["type"] == "websocket" and "origin" in headers:  # browsers let any page open one, and read from it
            origin = _name_in(headers["origin"].rpartition("://")[2])
            if origin != host and origin not in self._names:
                return self._refusal(origin)
        return self._app

    def _refusal(self, name: str) -> ASGIApp:
        message = (
            f"This server does not answer to the name `{name}`. If that is your proxy's, add it to `ui.hosts` in the "
            "home's sim_assets.yaml and start `sim-assets ui` again. See docs/reference/operations.md.\n"
        )
        return PlainTextResponse(message, 400, {"X-Content-Type-Options": "nosniff"})
