"""The workers of the RTX back ends. They need only NumPy, Python 3.10 and the vendor's own packages.

None of them has run on RTX hardware yet; docs/backends.md says what has been verified.
"""
