"""The snt-arg/unitree_ros driver with its own odometry moved aside, and the estimator.

The driver's arguments, such as wifi:=true, and the estimator's, such as rviz:=true, pass through.
"""

from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument, GroupAction, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import SetRemap

from attennkf_ros.ros.launch_actions import describe


def generate_launch_description():
    driver = Path(get_package_share_directory("unitree_ros"))
    # Both launch files have an argument called params_file.
    driver_params = DeclareLaunchArgument("driver_params_file", default_value=str(driver / "config" / "params.yaml"))
    moved_aside = GroupAction(
        [
            SetRemap("/odom", "/unitree/odom"),
            SetRemap("/tf", "/unitree/tf"),  # its transform has no off switch
            IncludeLaunchDescription(
                PythonLaunchDescriptionSource(str(driver / "launch" / "unitree_driver_launch.py")),
                launch_arguments={"params_file": LaunchConfiguration("driver_params_file")}.items(),
            ),
        ]
    )
    topics = {"imu_topic": "/imu", "joint_states_topic": "/joint_states"}  # in any namespace
    return describe([driver_params, moved_aside], ["driver_params_file", "wifi"], driver_topics=topics)
