"""Running a vendor's own program from a worker.

These can exit 0 after a failure and crash after a success, so only what they write decides.
"""

import subprocess
import sys
from collections.abc import Generator, Mapping
from typing import NamedTuple

_FAILURE = "Terminated with error:"


class Ending(NamedTuple):
    description: str
    reported_error: bool


def run_program(
    arguments: list[str], folder: str | None, environment: Mapping[str, str]
) -> Generator[None, None, Ending]:
    """Runs this interpreter with `arguments`, and yields for each line of output, as a sign of life."""
    last_words = "none"
    reported_error = False
    with subprocess.Popen(
        [sys.executable, "-u", *arguments],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            print(line, end="")
            if line.strip() and not reported_error:  # the error's line stays the last that is quoted
                last_words = line.strip()[:300]
                reported_error = _FAILURE in line
            yield
    return Ending(f"It exited with status {process.returncode}. Its last output: {last_words}", reported_error)
