"""Getting samples from logs and drivers to the estimator."""
