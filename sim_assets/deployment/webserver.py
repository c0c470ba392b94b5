"""The program that serves the UI's port: `dagster-webserver` inside our site. It takes that command's options."""

from functools import partial

from sim_assets.deployment.dagster_internals import run_webserver
from sim_assets.deployment.site import serve_site
from sim_assets.home.layout import Home

if __name__ == "__main__":
    run_webserver(partial(serve_site, Home.locate()))
