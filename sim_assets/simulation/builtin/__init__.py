"""The built-in simulator. It runs in a worker, so it needs only MuJoCo, PyOpenGL, NumPy and Python 3.10."""
