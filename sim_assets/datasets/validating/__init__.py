"""Checking any LeRobot dataset against what its loader does with it."""
