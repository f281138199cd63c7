"""The robots that are known by name."""
