"""LeRobot datasets: writing, statistics, versions and lineage."""
