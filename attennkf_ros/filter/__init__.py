"""Lie maths, leg kinematics, contact and the invariant EKF."""
