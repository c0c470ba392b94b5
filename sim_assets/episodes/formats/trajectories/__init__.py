"""What the HDF5 formats without a `data` group of demos share: ManiSkill, RoboTwin and ALOHA."""
