"""The web application, to be mounted at `links.ROOT`."""

from starlette.applications import Starlette

from sim_assets.home.layout import Home


def review_app(home: Home) -> Starlette:
    """The pages of `home`. Whoever serves them refuses unknown `Host` headers."""
    app = Starlette()
    app.state.home = home
    return app
