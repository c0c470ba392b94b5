"""What users can set of reading and recording episodes."""

DEFAULT_MAX_BYTES = 5 << 30
