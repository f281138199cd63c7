"""Metrics, baselines, calibration, benchmarks and reports."""
