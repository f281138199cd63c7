"""The nodes and launch logic that run on a robot."""
