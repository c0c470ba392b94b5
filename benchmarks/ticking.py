"""Evaluates `keep_current` on the home in `SIM_ASSETS_HOME`, and prints what each tick cost as JSON.

Usage: ticking.py COUNT. It is run as a script, under the release as well, and so uses only `sim_assets.definitions`.
"""

import json
import os
import sys
import time
from pathlib import Path
from unittest import mock

import dagster as dg
import h5py

from sim_assets.definitions import defs


def main(count: int) -> None:
    sensor = defs.resolve_sensor_def("keep_current")
    cursor = None
    ticks = []
    with dg.DagsterInstance.from_config(str(Path(os.environ["SIM_ASSETS_HOME"], "dagster"))) as instance:
        for _ in range(count):
            started = time.perf_counter()
            with (
                mock.patch.object(h5py.File, "__init__", autospec=True, side_effect=h5py.File.__init__) as opening,
                dg.build_sensor_context(
                    instance, cursor, definitions=defs, resources=defs.resources, instance_ref=instance.get_ref()
                ) as context,
            ):
                result = sensor.evaluate_tick(context)
            seconds = time.perf_counter() - started
            cursor = result.cursor
            for request in result.dynamic_partitions_requests or ():  # as the daemon would
                if isinstance(request, dg.AddDynamicPartitionsRequest):
                    instance.add_dynamic_partitions(request.partitions_def_name, list(request.partition_keys))
            ticks.append({"seconds": seconds, "opened": opening.call_count, "skip_reason": result.skip_message})
    print(json.dumps(ticks))


if __name__ == "__main__":
    main(int(sys.argv[1]))
