"""Stepping recorded actions again, and measuring how far the result strays from the recording."""
