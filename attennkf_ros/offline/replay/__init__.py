"""Running the estimator over a log."""
