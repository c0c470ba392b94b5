"""The program that serves the UI's port: `dagster-webserver` inside our site. It takes that command's options."""

from functools import partial

from sim_assets.deployment import dagster_internals
from sim_assets.deployment.failing import FailingPartitions
from sim_assets.deployment.places import Relocation
from sim_assets.deployment.site import serve_site
from sim_assets.home.layout import Home

# Dagster lets one long path widen a whole table, and a picture outgrow its dialog.
_STYLE = """
.dagster-markdown img { max-width: 100%; }
.dagster-markdown :is(p, li), td a:is([title="Copy to clipboard"], [title="Open in a new tab"]),
td div[style*="pre-wrap"] { overflow-wrap: anywhere; }
td :has(.dagster-markdown) { flex: 1; }
td .dagster-markdown { contain: inline-size; overflow-x: auto; }
td .dagster-markdown table { font-size: 12px; }
.dagster-markdown td a { overflow-wrap: anywhere; min-width: 18ch; display: inline-block; }
.dagster-markdown ul { padding-left: 18px; }
"""


def main() -> None:
    home = Home.locate()
    relocation = Relocation(home)
    dagster_internals.serve_metadata_through(relocation)
    dagster_internals.serve_descriptions_through(relocation.markdown)
    dagster_internals.serve_as_failed(FailingPartitions())
    dagster_internals.serve_with_style(_STYLE)
    dagster_internals.run_webserver(partial(serve_site, home))


if __name__ == "__main__":
    main()
