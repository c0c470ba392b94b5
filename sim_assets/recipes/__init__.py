"""Recipes: turning an episode into the rows, pictures and features that a team trains on."""
