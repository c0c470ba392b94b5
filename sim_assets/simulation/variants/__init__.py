"""A recipe's pictures, rendered from the recorded states: as the scene is, and under seeded looks."""
