"""USD stages: writing one from a MuJoCo scene, and checking a user's own. This needs the `usd` extra."""
