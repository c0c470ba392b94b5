"""The `traj_*` export and its single pass over the frames."""
