# Settings of the Dagster instance. A new home gets its own copy, in its dagster/ folder.
telemetry:
  enabled: false

nux:
  enabled: false

concurrency:
  # Each run already uses every core.
  runs:
    max_concurrent_runs: 2
  # The `gpu` pool is the only one, so this is the number of simulators that may run at once.
  pools:
    granularity: op
    default_limit: 1

run_monitoring:
  enabled: true
  poll_interval_seconds: 30
  free_slots_after_run_end_seconds: 30
