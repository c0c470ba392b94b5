"""The episode model, discovery and acceptance. Whatever is particular to a format is in `formats`."""
