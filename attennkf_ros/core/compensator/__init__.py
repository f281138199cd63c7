"""The compiled parts around AttenNC: its features, the gate, and applying its residual."""
