"""HDF5 files that keep their episodes in `data/demo_<n>`: a reader per flavour, and what they share."""
