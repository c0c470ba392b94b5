"""The asset graph. Every asset has the same body: bring its partition up to date, then describe it."""

import time
from collections.abc import Iterator
from typing import Any

import dagster as dg

from sim_assets.common.errors import SimAssetsError
from sim_assets.common.progress import Progress
from sim_assets.defs.partitions import CAPTURE_RUNS, FAMILIES, GRID, partition_of
from sim_assets.deployment.executor import QUEUE_TAG
from sim_assets.deployment.liveness import alive
from sim_assets.deployment.pool import GPU_POOL
from sim_assets.home.manifest import WHOLE
from sim_assets.stages.checks import CHECKS

FORCE_TAG, SAMPLE_TAG = "sim_assets/force", "sim_assets/sample"
_CANCEL_POLL_S = 5


def _obeying(context: dg.AssetExecutionContext, progress: Progress) -> Progress:
    """Stops between episodes once the run has ended. A cancel does not reach a step on a Celery worker."""
    asked_at = time.monotonic()

    def report(label: str, done: int, total: int) -> None:
        nonlocal asked_at
        progress(label, done, total)
        if time.monotonic() - asked_at > _CANCEL_POLL_S:
            asked_at, run = time.monotonic(), context.instance.get_run_by_id(context.run.run_id)
            if run and run.status != dg.DagsterRunStatus.STARTED:
                raise dg.DagsterExecutionInterruptedError("The run has been ended.")

    return report


def _asset(
    name: str,
    description: str,
    *,
    kinds: set[str],
    deps: tuple[str | dg.AssetDep, ...] = (),
    partitions: dg.PartitionsDefinition | None = GRID,
    pool: str | None = None,
) -> dg.AssetsDefinition:
    checks = [check for check in CHECKS if check.asset == name]
    specs = [
        dg.AssetCheckSpec(each.name, asset=name, description=each.description, partitions_def=partitions)
        for each in checks
    ]

    @dg.asset(
        name=name,
        description=description,
        group_name="sim_assets",
        kinds=kinds,
        deps=deps,
        partitions_def=partitions,
        pool=pool,
        op_tags={QUEUE_TAG: "gpu" if pool else "cpu"},
        check_specs=specs,
    )
    def materialize(context: dg.AssetExecutionContext, home: dg.ResourceParam[Any]) -> Iterator[dg.MaterializeResult]:
        from sim_assets.defs import metadata
        from sim_assets.defs.pipes import pipes_host
        from sim_assets.stages.stages import STAGES

        tags, progress = context.run.tags, home.progress
        home.forced = [name] if {"true", name} & set(tags.get(FORCE_TAG, "").replace(" ", "").split(",")) else []
        home.sample = int(tags[SAMPLE_TAG]) if tags.get(SAMPLE_TAG, "").isdecimal() else None
        home.simulators.host, home.progress = pipes_host(context), _obeying(context, progress)
        try:
            home.home.create()
            with alive(home.home, context.run.run_id, name):
                update = STAGES[name].update(home, partition_of(context.partition_key) if partitions else WHOLE)
        except SimAssetsError as error:
            raise dg.Failure(str(error), allow_retries=False) from None
        finally:
            home.forced, home.progress = [], progress
        for reason in update.postponed:
            context.log.warning(reason)
        yield dg.MaterializeResult(
            data_version=dg.DataVersion(update.manifest.data_version),
            metadata=metadata.describe(name, home.home, update),
            check_results=[metadata.check_result(check, update.manifest) for check in checks],
        )

    return materialize


collected_episodes = _asset(
    "collected_episodes",
    "Attempts recorded by the built-in simulator, with its own controller or yours, as `collect` in the settings "
    "asks for. Failures are kept. A row is one attempt.",
    kinds={"mujoco"},
    pool=GPU_POOL,
)
source_episodes = _asset(
    "source_episodes",
    "Every episode found in the sources, validated and judged by the acceptance rule. A row is one episode: "
    "accepted, rejected, incomplete or invalid, with the reason.",
    kinds={"hdf5"},
    deps=("collected_episodes",),
)
accepted_exports = _asset(
    "accepted_exports",
    "A `traj_*` folder per accepted episode: states and actions, and an H.264 video per camera. The pass that "
    "encodes the frames also holds out episodes with a black or frozen camera.",
    kinds={"ffmpeg"},
    deps=("source_episodes",),
)
lerobot_datasets = _asset(
    "lerobot_datasets",
    "A LeRobot dataset per family, in immutable versions that share the exports' videos. A row is one training "
    "episode, or an export that was left out, with the reason.",
    kinds={"huggingface", "parquet"},
    deps=(dg.AssetDep("accepted_exports", partition_mapping=dg.MultiToSingleDimensionPartitionMapping("family")),),
    partitions=FAMILIES,
)
state_renders = _asset(
    "state_renders",
    "A sample of each episode's recorded states, rendered again with physics frozen: RGB, depth and "
    "segmentation. An episode whose simulator is not configured is skipped, with that reason.",
    kinds={"mujoco"},
    deps=("source_episodes",),
    pool=GPU_POOL,
)
action_replays = _asset(
    "action_replays",
    "Each episode's recorded actions, stepped again open loop from its initial state. A row has the recorded and "
    "the replayed outcome, and the drift between the two.",
    kinds={"mujoco"},
    deps=("source_episodes",),
    pool=GPU_POOL,
)
debug_views = _asset(
    "debug_views",
    "Depth, normal, id, wireframe and motion views of a task's first episodes, as a labelled contact sheet.",
    kinds={"mujoco"},
    deps=("source_episodes",),
    pool=GPU_POOL,
)
golden_sets = _asset(
    "golden_sets",
    "The current version of each golden set, with its origin and renderer. Only `sim-assets golden` changes one.",
    kinds={"png"},
    partitions=None,
)
qa_reports = _asset(
    "qa_reports",
    "A report and a page per episode. It joins the frame screen, the replay's drift, and each re-rendered frame's "
    "difference from its golden set or else from the recording.",
    kinds={"json", "html"},
    deps=("accepted_exports", "state_renders", "action_replays", "golden_sets"),
)
diff_gifs = _asset(
    "diff_gifs",
    "The frames that failed QA, as a GIF per camera and kind: black is identical, brighter is a larger difference.",
    kinds={"gif"},
    deps=("qa_reports",),
)
captures = _asset(
    "captures",
    "A capture run in a watched folder: its cameras, kinds and frames.",
    kinds={"png"},
    partitions=CAPTURE_RUNS,
)
capture_qa_reports = _asset(
    "capture_qa_reports",
    "A report and a page per capture run: against its golden set if there is one, and otherwise by itself.",
    kinds={"json", "html"},
    deps=("captures", "golden_sets"),
    partitions=CAPTURE_RUNS,
)
capture_diff_gifs = _asset(
    "capture_diff_gifs",
    "The frames of a capture run that failed against its golden set, as a GIF per camera and kind.",
    kinds={"gif"},
    deps=("capture_qa_reports",),
    partitions=CAPTURE_RUNS,
)

ASSETS = [
    *(collected_episodes, source_episodes, accepted_exports, lerobot_datasets),
    *(state_renders, action_replays, debug_views, golden_sets, qa_reports, diff_gifs),
    *(captures, capture_qa_reports, capture_diff_gifs),
]
