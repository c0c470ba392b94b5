"""Running a back end in a process of its own. All but `process` also runs there: in Python 3.10 with only NumPy."""
