"""How far an estimate can be trusted: the legs as a witness against the IMU, and the bound on the error."""
