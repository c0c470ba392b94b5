"""ManiSkill 3 recordings."""
