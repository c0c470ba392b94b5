"""The built-in simulator: MuJoCo, a workcell and a scripted controller."""
