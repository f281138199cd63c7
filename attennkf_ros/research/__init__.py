"""Research: baselines, ablations, tuning and the tables. Nothing that runs on a robot imports it."""
