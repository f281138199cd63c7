"""Plumbing that knows nothing of robots."""
