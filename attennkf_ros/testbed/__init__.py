"""Test rigs: the simulator as a node, the demo, the closed loop and benchmarks."""
