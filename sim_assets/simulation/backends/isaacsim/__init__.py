"""Isaac Sim 6, on a USD stage."""
