"""The commands that the manual shows, and their output. In a line of output, … stands for any text."""

import re

from sim_assets_tests.conftest import CHECKOUT


def shown_commands(page):
    """Yields each command of the page's `console` blocks, with the lines of output that follow it."""
    for block in re.findall(r"(?s)```console\n(.*?)```", (CHECKOUT / page).read_text()):
        for entry in re.split(r"(?m)^\$ ", block.replace("\\\n", ""))[1:]:
            command, *lines = entry.splitlines()
            yield command, lines


def is_among(shown, printed, *, any_numbers):
    pattern = ".*".join(map(re.escape, shown.split("…")))
    if any_numbers:  # they also shift the columns of a table
        pattern = re.sub(r"(\\ )*(\\[-+])?\d+", lambda _: r" *[-+]?\d+", pattern)
    return any(re.fullmatch(pattern, line) for line in printed)
