"""A policy's files, and the processes that run it."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from sim_assets.common.errors import SimAssetsError, SimulationFailed
from sim_assets.common.fingerprint import digest, file_sha256
from sim_assets.common.parallel import CORES, ordered_map
from sim_assets.common.paths import resolve
from sim_assets.evaluation.checkpoints import Checkpoint
from sim_assets.evaluation.options import EvaluationOptions
from sim_assets.evaluation.worker.service import Loaded, PolicyService
from sim_assets.simulation.controller_code import code_digests
from sim_assets.simulation.options import Simulator
from sim_assets.simulation.simulators import Simulators
from sim_assets.simulation.worker.process import Host, Worker


@dataclass(frozen=True)
class PolicyFile:
    path: Path
    class_name: str | None

    def digest(self, files: Sequence[str]) -> str:
        """Covers its code, that of the modules beside it which it imports, and the `files` that it names."""
        hashes: list[str] = []
        for file in map(Path, files):
            if not file.exists():
                raise SimAssetsError(f"{self.path}: its `files` names {file}, which is missing. Correct that list.")
            inside = sorted(path for path in file.rglob("*") if path.is_file()) if file.is_dir() else [file]
            hashes += map(file_sha256, inside)
        return digest(code_digests(self.path), self.class_name, hashes)


def find_policy(named: str, root: Path) -> PolicyFile | Checkpoint:
    """Nothing is imported. A relative path starts at `root`."""
    path = resolve(root / Path(named).expanduser())
    if path.is_dir():
        return Checkpoint.at(path)
    class_name = None
    if ":" in named and not named.endswith(".py"):
        file, class_name = named.rsplit(":", 1)
        path = resolve(root / Path(file).expanduser())
    if path.suffix != ".py" or not path.is_file():
        raise SimAssetsError(
            f"{path}: {'is no policy' if path.exists() else 'no such policy'}. "
            "Name a LeRobot checkpoint's folder, FILE.py or FILE.py:CLASS."
        )
    return PolicyFile(path, class_name)


class PolicyProcess(Worker):
    subject = "policy"

    def ready(self, policy: PolicyFile | Checkpoint) -> Loaded:
        """Loads the policy, unless the process runs already."""
        if self._process is None:
            try:
                if isinstance(policy, Checkpoint):
                    self._loaded = self.call(PolicyService.load_checkpoint, str(policy.path))
                else:
                    self._loaded = self.call(PolicyService.load_class, str(policy.path), policy.class_name)
            except SimAssetsError as error:
                self.close()
                if isinstance(error, SimulationFailed):
                    raise SimAssetsError(f"{policy.path}: cannot be loaded. {error}") from None
                raise
        return self._loaded

    def _why_not_started(self, error: SimulationFailed) -> str:
        return f"cannot run a policy. {error} With --policy-python, name Python 3.10 or later, with NumPy."

    def _setting(self, key: str) -> str:
        return "--policy-python" if key == "python" else "--policy-timeout"


class PolicyProcesses:
    """As many as are in use at once. They end with `close`."""

    def __init__(self, options: EvaluationOptions, root: Path, simulators: Simulators, at_once: int) -> None:
        self._python = Simulator(python=options.policy_python).under(root).python or sys.executable
        self._timeout_s = options.policy_timeout_s
        self._simulators = simulators
        defaults = {"HF_HUB_DISABLE_TELEMETRY": "1", "OMP_NUM_THREADS": str(max(1, CORES // at_once))}
        self._environment = defaults | dict(os.environ)
        self._environment.pop("DAGSTER_PIPES_CONTEXT", None)  # its interpreter need not have dagster-pipes
        self._idle: list[PolicyProcess] = []

    @contextmanager
    def borrowed(self) -> Iterator[PolicyProcess]:
        process = self._take()
        try:
            yield process
        finally:
            self._idle.append(process)

    def close(self) -> None:
        list(ordered_map(Worker.close, self._idle, len(self._idle)))

    def _take(self) -> PolicyProcess:
        with suppress(IndexError):
            return self._idle.pop()
        return PolicyProcess(
            "policy",
            "sim_assets.evaluation.worker",
            self._python,
            self._timeout_s,
            Host(log=self._simulators.host.log),
            self._environment,
            self._simulators.interrupted,
        )
