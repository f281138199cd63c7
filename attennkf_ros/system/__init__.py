"""Files, processes and loopback: plumbing that knows nothing of robots."""
