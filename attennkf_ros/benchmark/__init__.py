"""Timing the step and the node beside their peers."""
