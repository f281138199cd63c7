"""Recorded samples and poses: CSV, TUM files and bags."""
