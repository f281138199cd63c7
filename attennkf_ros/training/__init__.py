"""Training data, networks and export: the only importer of torch."""
