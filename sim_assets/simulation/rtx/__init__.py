"""What the RTX back ends share. Their workers import `cards` and `programs`, which need only Python 3.10.

None of them has run on RTX hardware yet; docs/reference/backends.md says what has been verified.
"""
