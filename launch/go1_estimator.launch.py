"""The estimator; optionally with RViz, a simulated Go1 and a controller that walks it.

`ros2 launch attennkf_ros go1_estimator.launch.py --show-args` lists the arguments.
"""

from attennkf_ros.ros.launch_actions import describe


def generate_launch_description():
    return describe()
