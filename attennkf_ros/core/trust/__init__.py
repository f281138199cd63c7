"""How far an estimate can be trusted: the legs as a witness against the IMU, the bound, and the status."""
