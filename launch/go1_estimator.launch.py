"""The estimator; optionally with RViz, a simulated Go1 and a controller that walks it."""

from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction, SetEnvironmentVariable, Shutdown
from launch_ros.actions import Node

from attennkf_ros.config_file import read_settings
from attennkf_ros.loopback import loopback_environment
from launch import LaunchDescription

PACKAGE = "attennkf_ros"
CONFIG = Path(get_package_share_directory(PACKAGE)) / "config"
ARGUMENTS = {
    "params_file": (str(CONFIG / "go1.yaml"), "Parameter file."),
    # Empty means "as in the parameter file", so that these never override it unasked.
    "source": ("", "topics (the default), low_state or high_state."),
    "imu_topic": ("", "sensor_msgs/Imu; /imu by default."),
    "joint_states_topic": ("", "sensor_msgs/JointState; /joint_states by default."),
    "state_topic": ("", "LowState or HighState; /low_state or /high_state by default."),
    "force_topic": ("", "Optional array of four foot forces."),
    "contact_topic": ("", "Optional array of four contact flags."),
    "use_sim_time": ("", "Follow /clock, as when playing a bag."),
    "rviz": ("false", "Open RViz."),
    "world_twist": ("false", "Also publish /odom_world_twist."),
    "sim": ("false", "Start a simulated Go1, with all DDS traffic kept on this machine."),
    "controller": ("true", "With sim, walk a waypoint course; if false, send /cmd_vel yourself."),
    "sim_domain_id": ("77", "With sim, the ROS_DOMAIN_ID to use."),
}
TEXT_PARAMETERS = [name for name in ARGUMENTS if name == "source" or name.endswith("_topic")]


def start(context):
    given = context.launch_configurations

    def flag(name):
        if given[name].lower() not in ("true", "false", "1", "0"):
            raise ValueError(f"{name} must be true or false, not {given[name]!r}")
        return given[name].lower() in ("true", "1")

    # launch_ros would only warn about a missing file, and ROS ignores a section under another node's name.
    settings = read_settings(Path(given["params_file"]).expanduser())
    settings |= {name: given[name] for name in TEXT_PARAMETERS if given[name]}
    clock = {"use_sim_time": flag("use_sim_time") if given["use_sim_time"] else settings.get("use_sim_time", False)}

    actions = []
    if flag("sim"):
        environment = loopback_environment(int(given["sim_domain_id"]))
        exports = " ".join(f"{name}={value}" for name, value in environment.items())
        actions += [SetEnvironmentVariable(name, value) for name, value in environment.items()]
        actions += [LogInfo(msg=f"Simulating on loopback. To join from another terminal: export {exports}")]
        actions += [
            Node(package=PACKAGE, executable="sim_node", parameters=[clock], output="screen", on_exit=Shutdown())
        ]
        if flag("controller"):
            actions += [Node(package=PACKAGE, executable="waypoint_controller", output="screen")]
    if flag("rviz"):
        view = ["-d", str(CONFIG / "go1.rviz"), "-f", settings.get("odom_frame", "odom")]
        actions += [Node(package="rviz2", executable="rviz2", arguments=view, parameters=[clock])]
    if flag("world_twist"):
        actions += [Node(package=PACKAGE, executable="world_twist_node", output="screen")]
    estimator = Node(
        package=PACKAGE, executable="estimator_node", parameters=[settings | clock], output="screen", on_exit=Shutdown()
    )
    return [*actions, estimator]


def generate_launch_description():
    arguments = [
        DeclareLaunchArgument(name, default_value=value, description=doc) for name, (value, doc) in ARGUMENTS.items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=start)])
