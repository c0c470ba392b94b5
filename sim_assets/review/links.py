"""The addresses of the review pages. They name no host, so they hold through a tunnel or a proxy. This stays light."""

from pathlib import PurePath
from urllib.parse import quote, urlencode

ROOT = "/review"
"""Where `review_app` is to be mounted."""


def overview() -> str:
    return f"{ROOT}/"


def dataset(name: str, version: str | None = None) -> str:
    """`name` is that of its link in `datasets/`, such as a family's or a recipe's. By default, its current version."""
    return page("dataset", name=name, version=version)


def episode(name_or_id: str, dataset: str | None = None, version: str | None = None, variant: int = 0) -> str:
    """By its id, or as `family/task/name`, where a row's key will do for the name. It need not be in any dataset.

    The other arguments say which of its appearances in a dataset to play. By default, that in its family's.
    """
    return page("episode", name=name_or_id, dataset=dataset, version=version, variant=variant or None)


def reports() -> str:
    """All QA reports, worst first."""
    return page("qa")


def episode_report(name: str) -> str:
    """The QA report of `family/task/name`, where a row's key will do for the name."""
    return page("qa", episode=name)


def capture_report(name: str) -> str:
    """The QA report of a capture run, by its partition's name."""
    return page("qa", capture=name)


def evaluations() -> str:
    return page("evaluation")


def evaluation(checkpoint: str) -> str:
    """One checkpoint among the others, by its partition's name."""
    return page("evaluation", checkpoint=checkpoint)


def output_file(path: PurePath | str) -> str:
    """A file in one of the home's folders of outputs, by its path relative to the home."""
    return f"{ROOT}/files/{quote(str(path), errors='surrogateescape')}"


def page(page_name: str, /, **parameters: str | int | None) -> str:
    """Names go in the query, where they may hold any character. Parameters that are None or empty are left out."""
    given = {key: value for key, value in parameters.items() if value not in (None, "")}
    query = urlencode(given, quote_via=quote, errors="surrogateescape")
    return f"{ROOT}/{page_name}?{query}" if query else f"{ROOT}/{page_name}"
