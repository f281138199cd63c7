"""The compiled parts around AttenNC: its features, its answer, and applying that."""
