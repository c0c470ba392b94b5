"""The manual agrees with the source and with itself. slow/test_tutorial.py runs its commands."""

import re
import runpy
from collections import Counter
from functools import cache
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt
from ruamel.yaml import YAML

from sim_assets.common.sections import Section
from sim_assets.home.settings import Settings
from sim_assets.simulation.options import Stage
from sim_assets_tests.conftest import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/**/*.md")), *CHECKOUT.glob("examples/*.md")]
OF_OTHER_PROJECTS = {"docs/spec.md"}


@cache
def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def anchors_of(page):
    """As GitHub makes them of the headings."""
    seen = Counter()
    for opening, heading in pairwise(tokens_of(page)):
        if opening.type == "heading_open":
            text = "".join(part.content for part in heading.children)
            anchor = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1


def links_of(page):
    """Yields the file and the anchor of each link and picture within the repository."""
    for part in (part for token in tokens_of(page) for part in token.children or ()):
        address = urlsplit(part.attrs.get("href") or part.attrs.get("src") or "none:")
        if not address.scheme:
            yield (page.parent / unquote(address.path)).resolve() if address.path else page, address.fragment


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page.relative_to(CHECKOUT)}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert not broken, "\n".join(broken)


def test_the_readme_lists_every_page():
    listed = {target for target, _ in links_of(PAGES[0])}
    assert [page for page in PAGES[1:] if page not in listed] == []


def test_every_page_that_the_source_names_exists():
    files = [*CHECKOUT.glob("sim_assets/**/*.py"), *CHECKOUT.glob("sim_assets/**/*.html")]
    files += [*CHECKOUT.glob("examples/*.py"), *CHECKOUT.glob("benchmarks/*.py"), *CHECKOUT.glob("scripts/*")]
    named = {name for file in files if file.is_file() for name in re.findall(r"docs/[\w/-]+\.md", file.read_text())}
    assert named
    assert [name for name in named - OF_OTHER_PROJECTS if not (CHECKOUT / name).is_file()] == []


@pytest.mark.parametrize("page", sorted(CHECKOUT.glob("docs/how-to/*.md")), ids=lambda page: page.stem)
def test_the_settings_that_a_how_to_shows_are_valid(page):
    documents = [YAML().load(token.content) for token in tokens_of(page) if token.info == "yaml"]
    for document in documents:
        (Stage if "usd" in document else Settings).model_validate(document)


@pytest.fixture(scope="module")
def generator():
    return runpy.run_path(str(CHECKOUT / "scripts/write-settings"))


def test_the_settings_page_is_current(generator):
    page = generator["PAGE"].read_text()
    assert generator["with_current_tables"](page) == page, "Run scripts/write-settings."


class Undescribed(Section):
    speed: int = 1


def test_a_setting_with_no_description_is_refused(generator):
    with pytest.raises(SystemExit, match="`speed` has no description"):
        list(generator["settings_of"](Undescribed, "", set()))
