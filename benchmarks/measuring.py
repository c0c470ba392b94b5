"""Running a command and learning what it cost."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ALL_CORES = sorted(os.sched_getaffinity(0))
_CHECKOUT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Code:
    """One side of a comparison. Both use this interpreter and its packages."""

    name: str
    folder: Path

    def python(self, *variables: str) -> tuple[str, ...]:
        """The command that starts Python on this code, with further variables given as `NAME=VALUE`."""
        return ("env", f"PYTHONPATH={self.folder}", *variables, sys.executable, "-P")

    @property
    def sim_assets(self) -> tuple[str, ...]:
        return (*self.python(), "-m", "sim_assets")


TODAY = Code("today", _CHECKOUT)
RELEASE = Code("release", _CHECKOUT / ".envs/released")
SIM_ASSETS = TODAY.sim_assets


@dataclass(frozen=True)
class Cost:
    wall_s: float
    cpu_s: float
    peak_mb: float
    output: str


@dataclass(frozen=True)
class Figure:
    name: str
    measured: str
    target: str = ""
    met: bool | None = None
    """None where there is no target, or it does not apply to this machine."""


# A child's peak memory starts at its parent's, so a small process stands between the two and reports on it.
_LAUNCHER = """
import os, sys
os.sched_setaffinity(0, map(int, sys.argv[2].split()))
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[3], sys.argv[3:], os.environ), 0)
open(sys.argv[1], "w").write(f"{usage.ru_utime + usage.ru_stime} {usage.ru_maxrss / 1024}")
sys.exit(os.waitstatus_to_exitcode(status))
"""


def measure(*command: object, cores: int | None = None, exits: tuple[int, ...] = (0,)) -> Cost:
    """The whole process, start-up included."""
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "usage")
        chosen = " ".join(map(str, ALL_CORES[:cores]))
        started = time.perf_counter()
        result = subprocess.run(
            [sys.executable, "-S", "-c", _LAUNCHER, report, chosen, *map(str, command)],
            capture_output=True,
            text=True,
            env=environment | {"HF_HOME": folder},
        )
        wall_s = time.perf_counter() - started
        if result.returncode not in exits or "Traceback" in result.stderr:
            raise SystemExit(f"{' '.join(map(str, command))} failed:\n{result.stdout[-2000:]}{result.stderr[-2000:]}")
        cpu_s, peak_mb = map(float, report.read_text().split())
    return Cost(wall_s, cpu_s, peak_mb, result.stdout)
