"""Isaac Sim, as the release that its file VERSION names.

Paths are under `source/` in github.com/isaac-sim/IsaacSim at v5.0.0, v5.1.0 and v6.0.1, and in the 6.2.0.0 wheels.
An extension's file is named by its ending, such as simulation_manager.py. The .cpp files of physics are in
github.com/NVIDIA-Omniverse/PhysX at 107.3-omni-and-physx-5.6.1 and 110.0-omni-and-physx-5.8.0.
"""
