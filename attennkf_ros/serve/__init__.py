"""`attennkf serve`: the estimator on Unitree's DDS, with no ROS."""
