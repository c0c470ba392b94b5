"""Path tracing of MuJoCo's scenes, with Mitsuba 3."""
