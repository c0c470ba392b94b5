"""MuJoCo, the built-in simulator."""
