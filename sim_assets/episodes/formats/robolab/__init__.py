"""RoboLab's output: an Isaac Lab file, with its configuration, results and videos beside it."""
