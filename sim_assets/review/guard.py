"""What holds for every request: only our own pages may change anything, and a page loads nothing from elsewhere."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; style-src-attr 'unsafe-inline'; object-src 'none'; "
        "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


class Guard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        app = self._app
        if scope["type"] == "http" and scope["method"] not in ("GET", "HEAD") and not _is_ours(Headers(scope=scope)):
            app = JSONResponse({"error": "Only the review pages themselves may ask for a change."}, 403)
        await app(scope, receive, send_with_headers)


def _is_ours(headers: Headers) -> bool:
    """The browser's own word comes first, since a proxy may drop the port from `Host`. Over plain HTTP to another
    machine, browsers give only `Origin`."""
    if site := headers.get("sec-fetch-site"):
        return site == "same-origin"
    host = headers.get("host")
    return headers.get("origin") in (f"http://{host}", f"https://{host}")
