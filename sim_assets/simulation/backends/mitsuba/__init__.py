"""Path tracing of MuJoCo's scenes and of USD stages, with Mitsuba 3."""
