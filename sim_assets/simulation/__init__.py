"""The simulator protocol, render profiles, collection and re-rendering."""
