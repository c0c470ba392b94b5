"""Reusable Dagster definitions, made from the stages' declarations with Dagster's public API alone."""

import warnings

# The features in preview or beta that this project relies on. Both ends of the supported range are tested with them.
for _feature in ("partitions_def on an AssetCheckSpec", "expected_writer_count"):
    warnings.filterwarnings("ignore", message=f".*{_feature}.*")
