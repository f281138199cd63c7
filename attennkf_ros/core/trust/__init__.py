"""How far an estimate can be trusted: consistency checks, the error bound, and the status."""
