"""All that runs in one estimator step, compiled by numba. It knows nothing of files, ROS or settings."""
