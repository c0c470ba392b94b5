"""Collecting, rendering, replaying and viewing episodes. Workers import this package, so it imports nothing."""
