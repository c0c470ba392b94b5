"""The home's layout, manifests, fingerprints and atomic publishing."""
