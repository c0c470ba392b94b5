"""The recordings of RoboTwin 2.0 and its relatives."""
