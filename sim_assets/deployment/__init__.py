"""What only `run`, `ui` and `worker` need: the instance, the launcher, recovery and the cluster."""
