"""The home's log: what each step did and how far it is, whoever launched it."""

import time
from contextlib import suppress
from datetime import datetime

from sim_assets.common.names import printable
from sim_assets.common.progress import Pace
from sim_assets.home.layout import Home

FOLDER = "logs"
NAME = "sim_assets.log"
MAX_BYTES = 5 << 20
"""A full file becomes `sim_assets.log.1`, in place of the one before."""
INTERVAL_S = 15
_MAX_LINE = 2000


class StepLog:
    def __init__(self, home: Home, step: str) -> None:
        """`step` starts each line, since several runs may write at once."""
        self._home = home
        self._step = step
        self._pace = Pace()
        self._written_at = time.monotonic()

    def progress(self, label: str, done: int, total: int) -> None:
        self._pace.note(label, done, total)
        if time.monotonic() - self._written_at >= INTERVAL_S:
            self.write(self._pace.in_words())

    def write(self, *lines: str) -> None:
        self._written_at = time.monotonic()
        now = datetime.now().astimezone().isoformat(timespec="seconds")
        entries = [printable(f"{now} {self._step}: {line}").replace("\n", " ")[:_MAX_LINE] for line in lines]
        path = self._home.root / FOLDER / NAME
        with suppress(OSError), self._home.lock("log"):  # the work goes on when its log cannot be written
            path.parent.mkdir(exist_ok=True)
            for entry in entries:
                data = f"{entry}\n".encode(errors="backslashreplace")
                if path.exists() and path.stat().st_size + len(data) > MAX_BYTES:
                    path.replace(f"{path}.1")
                with path.open("ab") as file:
                    file.write(data)
