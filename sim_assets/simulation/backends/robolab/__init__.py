"""The replay script that comes with RoboLab."""
