"""Settings as users store them: ROS parameter files."""
