"""The episode model, a reader per format, the recorder and acceptance."""
