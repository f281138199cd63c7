"""Errors against a reference, and tables of them."""
