"""Demo files of Isaac Lab, of Mimic and of Arena. RoboLab's are read with the same parts."""
