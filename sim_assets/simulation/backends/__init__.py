"""The back ends: a package each, with its class in `backend` and the code of its process in `worker`.

A worker imports the `__init__` of this package and of its own, so those import nothing.
"""
