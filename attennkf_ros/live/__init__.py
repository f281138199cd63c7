"""The estimator on a live stream: what the ROS node and `attennkf serve` share. Nothing here needs ROS."""
