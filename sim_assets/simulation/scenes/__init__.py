"""The scenes that back ends open: MJCF files and USD stages."""
