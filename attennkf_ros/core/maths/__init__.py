"""Rotations and leg kinematics."""
