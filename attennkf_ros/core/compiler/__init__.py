"""How the core is compiled: typed records, numba's options, and its cache."""
