"""Fitting a robot's constants to a reference or a tape measure."""
