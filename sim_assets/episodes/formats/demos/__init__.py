"""What the formats share that keep their episodes in an HDF5 file's `data/demo_<n>`. It is no format itself."""
