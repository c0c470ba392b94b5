"""A world as a `Description`, for the path tracer and for USD."""
