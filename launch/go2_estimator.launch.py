"""The estimator on a Go2's own /lowstate. It needs no driver, and sends the robot nothing.

`ros2 launch attennkf_ros go2_estimator.launch.py --show-args` lists the arguments.
"""

from attennkf_ros.ros.launch_actions import describe


def generate_launch_description():
    return describe(robot="go2")
