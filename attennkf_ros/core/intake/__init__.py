"""What a sample goes through first: checks on its values and stamp, and the recovery of its instant."""
