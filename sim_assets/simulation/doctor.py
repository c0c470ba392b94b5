"""Which back ends work on this machine."""

from enum import StrEnum
from typing import TypedDict

from sim_assets.common.errors import NoSimulator, SimAssetsError
from sim_assets.simulation.backends.base import CanCollect, CanRender, CanReplay, CanView
from sim_assets.simulation.backends.registry import all_backends
from sim_assets.simulation.rtx.cards import cards
from sim_assets.simulation.simulators import Simulators
from sim_assets.simulation.worker.messages import Renderer


class Status(StrEnum):
    READY = "ready"
    NOT_CONFIGURED = "not configured"
    BROKEN = "broken"


class BackendRow(TypedDict):
    name: str
    status: Status
    version: str | None
    remedy: str | None
    can: list[str]
    note: str | None


class GpuRow(TypedDict):
    index: str
    uuid: str
    name: str
    driver: str
    capability: str
    ray_reconstruction: bool


class DoctorReport(TypedDict):
    passed: bool
    opengl: Renderer | None
    gpus: list[GpuRow]
    backends: list[BackendRow]


def doctor(simulators: Simulators) -> DoctorReport:
    """Checks each back end's interpreter, licence and card. It starts only one that renders with OpenGL."""
    rows = []
    opengl = None
    for backend in all_backends():
        can = [ability.verb for ability in (CanCollect, CanRender, CanReplay, CanView) if isinstance(backend, ability)]
        row = BackendRow(name=backend.name, status=Status.READY, version=None, remedy=None, can=can, note=backend.note)
        try:
            row["version"] = simulators.package_version(backend)
            simulators.require_ready(backend)
            opengl = opengl or backend.opengl(simulators)
        except SimAssetsError as error:
            row["status"] = Status.NOT_CONFIGURED if isinstance(error, NoSimulator) else Status.BROKEN
            row["remedy"] = str(error)
        rows.append(row)
    gpus = [
        GpuRow(
            index=card.index,
            uuid=card.uuid,
            name=card.name,
            driver=card.driver,
            capability=card.capability,
            ray_reconstruction=card.is_rtx,
        )
        for card in cards()
    ]
    passed = all(row["status"] != Status.BROKEN for row in rows)
    return DoctorReport(passed=passed, opengl=opengl, gpus=gpus, backends=rows)
