"""How soon the review pages open for a dataset of many episodes, in Chromium and through `sim-assets ui`."""

import base64
import shutil
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import psutil
from playwright.sync_api import Page, sync_playwright

from benchmarks import homes
from benchmarks.measuring import TODAY, Figure
from benchmarks.sizes import Sizes
from sim_assets.datasets import lineage
from sim_assets.home.layout import Home
from sim_assets.home.partition import Partition
from sim_assets.home.rows import Manifest
from sim_assets.review import links
from sim_assets.stages import accepted_exports, lerobot_datasets, source_episodes
from sim_assets.stages.lerobot_datasets.records import Member

_FAMILY = "family_0"
_PER_TASK = 200
_SETTLING_S = 20


def large_home(work: Path, count: int) -> Home:
    """One episode goes through the graph, and its rows in the manifests and the lineage are then multiplied.

    A dataset's page reads nothing else, and exporting them all would take half an hour.
    """
    source = homes.tiny_collection(work / "in", 1)
    home = Home(homes.configure(work / "home", source, automation={"enabled": False}, **homes.NO_GPU_OPS))
    homes.run(TODAY, home.root)
    version = (home.root / "datasets" / _FAMILY).resolve()
    (entry,) = lineage.read_entries(version)
    (recorded,) = source_episodes.STAGE.manifest(home, Partition(_FAMILY, entry.task)).rows
    (export,) = accepted_exports.STAGE.manifest(home, Partition(_FAMILY, entry.task)).rows
    dataset = lerobot_datasets.STAGE.manifest(home, Partition(_FAMILY))
    random = np.random.default_rng(0)
    entries = []
    members = []
    for first in range(0, count, _PER_TASK):
        task = Partition(_FAMILY, f"task_{first // _PER_TASK:04d}")
        sources = []
        exports = []
        for index in range(first, min(count, first + _PER_TASK)):
            name = f"attempt_{index:06d}_g0"
            episode_id = f"{index:032x}"
            course = base64.b64encode(random.random(64).astype("<f4").tobytes()).decode()
            scores = export.details.scores | {"smoothness": round(random.random(), 4), "course": course}
            sources.append(
                replace(recorded, key=name, name=name, details=replace(recorded.details, episode_id=episode_id))
            )
            exports.append(replace(export, key=name, name=name, details=replace(export.details, scores=scores)))
            members.append(replace(dataset.rows[0], key=f"{task}/{name}", name=name, details=Member(_FAMILY, index)))
            entries.append(replace(entry, episode_index=index, episode_id=episode_id, task=task.task, name=name))
        source_episodes.STAGE.save(home, task, Manifest(sources))
        accepted_exports.STAGE.save(home, task, Manifest(exports))
    lerobot_datasets.STAGE.save(home, Partition(_FAMILY), replace(dataset, rows=members))
    lineage.write_entries(version / lineage.LINEAGE, entries)
    return home


def review(work: Path, sizes: Sizes) -> Iterator[Figure]:
    count = sizes.reviewed_episodes
    home = large_home(work, count)
    with homes.ui(TODAY, home.root) as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(base_url=address, viewport={"width": 1440, "height": 900})
        server = _listening_on(urlsplit(address).port)
        page.goto("/server_info")  # so that Chromium has started
        time.sleep(_SETTLING_S)  # Dagster's other processes are still starting

        seconds, measured = _open(page, server, links.dataset(_FAMILY))
        assert page.inner_text("#total") == f"{count:,} episodes"
        yield Figure(f"First open of a dataset's page, {count:,} episodes", measured, "2 s", seconds < 2)
        seconds, measured = _open(page, server, links.page("dataset", name=_FAMILY, sort="smoothness"))
        yield Figure("Sorting it by a score", measured, "2 s", seconds < 2)
        for name, other in {
            "An episode's page": links.episode(f"{_FAMILY}/task_0000/attempt_000000_g0"),
            "The overview": links.overview(),
            "First open of its duplicates": links.page("dataset", name=_FAMILY, tab="duplicates"),
        }.items():
            yield Figure(name, _open(page, server, other)[1])


def _listening_on(port: int | None) -> psutil.Process:
    (server,) = (
        child
        for child in psutil.Process().children(recursive=True)
        if any(socket.status == psutil.CONN_LISTEN and socket.laddr.port == port for socket in child.net_connections())
    )
    return server


def _open(page: Page, server: psutil.Process, address: str) -> tuple[float, str]:
    """The seconds until the page has loaded, also in words with the CPU that it took."""
    browser = [child for child in psutil.Process().children(recursive=True) if child.name() == "chromium"]
    before = _cpu_s([server]), _cpu_s(browser)
    started = time.perf_counter()
    response = page.goto(address, timeout=120_000)
    seconds = time.perf_counter() - started
    assert response and response.ok, address
    cpu = f"{_cpu_s([server]) - before[0]:.2f} s in the server, {_cpu_s(browser) - before[1]:.2f} s in Chromium"
    return seconds, f"{seconds:.1f} s (CPU: {cpu})"


def _cpu_s(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes if process.is_running())
