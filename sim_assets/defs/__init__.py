"""The Dagster layer: each asset resolves its partition, calls the pipeline and reports the result."""

import warnings

# The features in preview or beta that this project relies on, at a pinned Dagster version.
for _feature in (
    "MultiToSingleDimensionPartitionMapping",
    "partitions_def on an AssetCheckSpec",
    "expected_writer_count",
):
    warnings.filterwarnings("ignore", message=f".*{_feature}.*")
