"""The home: its layout, settings, manifests and what it remembers of the user's decisions."""
