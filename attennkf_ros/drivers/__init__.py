"""From a driver's messages to samples: bytes, joint names, pairing and Unitree's states."""
