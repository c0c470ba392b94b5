"""`make bench`: every speed and memory target, measured side by side in one run."""
