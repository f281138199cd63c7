"""Reading a reference trajectory, and aligning it with a log."""
