"""The `attennkf` command: arguments and progress, no logic."""
