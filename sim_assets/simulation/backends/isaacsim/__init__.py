"""Isaac Sim 5.0, 5.1 and 6.x, on a USD stage."""
