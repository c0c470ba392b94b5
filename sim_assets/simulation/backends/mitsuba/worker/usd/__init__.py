"""A USD stage as a `Description`, posed by recorded states. It needs `usd-core`.

Matrices here are 4 × 4 and multiply columns. They lead to the world of a recording: metres, with z up.
"""
