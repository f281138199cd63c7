"""A simulated Go1: the only importer of mujoco."""
