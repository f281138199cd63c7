"""The simulator as a node, the demo, and the harness that runs nodes as processes."""
