"""From launch arguments to the processes to start. Nothing here needs the launch package."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from attennkf_ros.config import GROUPS, NodeConfig, make_configs
from attennkf_ros.drivers.unitree import refuse_go1_geometry
from attennkf_ros.errors import ConfigError
from attennkf_ros.fields import checked
from attennkf_ros.robots.display_model import display_model
from attennkf_ros.robots.urdf import ROBOT_DESCRIPTION
from attennkf_ros.ros.view.rviz_view import prepare_view
from attennkf_ros.settings.file import NoSectionError, read_settings, typed_setting, user_folder
from attennkf_ros.settings.names import meant_by
from attennkf_ros.system.loopback import MAX_DOMAIN_ID, exports, loopback_environment

PACKAGE = "attennkf_ros"
MODEL_RATE_HZ = 50.0  # robot_state_publisher's own 20 Hz shows a trot in jerks
ARGUMENTS = {
    # Empty means "as in the parameter file", so that these never override it unasked.
    "params_file": ("", "Parameter file; config/go1.yaml and go2.yaml list the settings."),
    "source": ("", "topics (the default for a Go1), low_state (for a Go2) or high_state."),
    "imu_topic": ("", "sensor_msgs/Imu; /imu by default."),
    "joint_states_topic": ("", "sensor_msgs/JointState; /joint_states by default."),
    "state_topic": ("", "LowState or HighState; /low_state, /high_state or a Go2's /lowstate by default."),
    "force_topic": ("", "Optional array of four foot forces."),
    "contact_topic": ("", "Optional array of four contact flags."),
    "use_sim_time": ("", "Follow /clock, as when playing a bag."),
    "robot": ("", "Geometry profile, such as a1 or b2."),
    "publish_tf": ("", "Broadcast the transform; true by default."),
    "namespace": ("", "Of the nodes, their topics, and their /tf and /tf_static, as in Nav2."),
    "shared_tf": ("false", "With namespace, stay on the global /tf; give each robot its own frame names."),
    "rviz": ("false", "Open RViz."),
    "robot_model": ("", "A URDF file. robot_state_publisher then puts its links in TF, and RViz shows it."),
    "world_twist": ("false", "No effect: /odom_world_twist is sent whenever it has a reader."),
    "sim": ("false", "Start a simulated robot, with all DDS traffic kept on this machine."),
    "controller": ("true", "With sim, walk a waypoint course; if false, send /cmd_vel yourself."),
    "sim_domain_id": ("77", "With sim, the ROS_DOMAIN_ID to use."),
}
TEXT_PARAMETERS = [name for name in ARGUMENTS if name in ("source", "robot") or name.endswith("_topic")]
OTHER_SETTINGS = {item.name: item for group in GROUPS for item in fields(group) if item.name not in ARGUMENTS}
ARGUMENTS |= {name: ("", item.metadata["doc"]) for name, item in OTHER_SETTINGS.items()}
# Other packages use these names for other things, so an including file's command line does not reach them.
ONLY_IF_PASSED = ("robot", "publish_tf", "namespace", "robot_model", *OTHER_SETTINGS)


@dataclass
class Process:
    executable: str
    parameters: dict[str, Any] = field(default_factory=dict)
    arguments: list[str] = field(default_factory=list)
    package: str = PACKAGE
    essential: bool = False  # the plan's other processes stop with it
    outlives: bool = False  # it stays even so, to show what happened
    remappings: list[tuple[str, str]] = field(default_factory=list)


@dataclass
class Plan:
    processes: list[Process] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)  # for these processes alone
    notes: list[str] = field(default_factory=list)
    namespace: str = ""  # within that of the including file


def _flag(given: Mapping[str, str], name: str) -> bool:
    if given[name].lower() not in ("true", "false", "1", "0"):
        raise ConfigError(f"{name} must be true or false, not {given[name]!r}")
    return given[name].lower() in ("true", "1")


def _within(outer: str, inner: str) -> str:
    if not re.fullmatch(r"/?([A-Za-z_]\w*(/|$))*", inner, re.ASCII):
        raise ConfigError(f"namespace must be a ROS name, such as dog1, not {inner!r}")
    return "/" + "/".join(filter(None, (inner if inner.startswith("/") else f"{outer}/{inner}").split("/")))


def _relative(topics: Iterable[str]) -> list[tuple[str, str]]:
    return [(topic, topic.lstrip("/")) for topic in topics]


def _other_settings(given: Mapping[str, str]) -> dict[str, Any]:
    """Checked, and of the types that ROS declares them with."""
    found = {}
    for name, item in OTHER_SETTINGS.items():
        if given[name]:
            value = checked(item, typed_setting(name, given[name])[name], name)
            found[name] = list(value) if isinstance(value, tuple) else value
    return found


def _unknown_arguments(names: Iterable[str]) -> list[str]:
    """A note for each. A likely misspelling is an error instead."""
    unknown = [name for name in names if name not in ARGUMENTS]
    for name in unknown:
        if meant := meant_by(name, ARGUMENTS):
            raise ConfigError(f"unknown launch argument {name}; did you mean {meant}?")
    return [f"the estimator has no argument {name}; --show-args lists those that it has" for name in unknown]


def _only(settings: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: settings[name] for name in names if name in settings}


def _frames_and_joints(settings: Mapping[str, Any]) -> tuple[NodeConfig, tuple[str, ...]]:
    """As the node will name them, as far as is known before it has heard a robot_description."""
    known = {name: value for name, value in settings.items() if (name, value) != ("urdf", ROBOT_DESCRIPTION)}
    _, inputs, node = make_configs(known)
    return node, inputs.joint_names


def _add_simulator(plan: Plan, given: Mapping[str, str], settings: Mapping[str, Any], robot: str) -> None:
    domain = given["sim_domain_id"]
    if not (domain.isdecimal() and int(domain) <= MAX_DOMAIN_ID):
        raise ConfigError(f"sim_domain_id must be from 0 to {MAX_DOMAIN_ID}, not {domain!r}")
    plan.environment = loopback_environment(int(domain))
    plan.notes.append(f"Simulating on loopback. To join from another terminal: {exports(plan.environment)}")
    plan.processes.append(
        Process("sim_node", _only(settings, "use_sim_time", "odom_frame") | {"robot": robot}, essential=True)
    )
    if _flag(given, "controller"):
        plan.processes.append(Process("waypoint_controller", remappings=[("odom", settings.get("odom_topic", "odom"))]))


def _state_publisher(urdf: Path, settings: Mapping[str, Any]) -> Process:
    frames, joint_names = _frames_and_joints(settings)
    others = frames.odom_frame, frames.footprint_frame, frames.map_frame
    model = display_model(urdf, frames.base_link_frame, joint_names, others)
    parameters = _only(settings, "use_sim_time") | {ROBOT_DESCRIPTION: model, "publish_frequency": MODEL_RATE_HZ}
    name = "robot_state_publisher"
    return Process(name, parameters, package=name, remappings=[("joint_states", "attennkf/joint_states")])


def _rviz(plan: Plan, shipped: Path, namespace: str, settings: Mapping[str, Any]) -> Process:
    """A view that cannot be read or written is no reason to go without odometry."""
    frames = _frames_and_joints(settings)[0]
    try:
        view = prepare_view(shipped, user_folder(), namespace, frames.odom_frame, frames.base_link_frame)
    except (ConfigError, OSError) as error:
        plan.notes.append(f"RViz opens the usual view, and not your copy: {error}")
        view = shipped
    arguments = ["-d", str(view), "-f", frames.odom_frame]
    return Process("rviz2", _only(settings, "use_sim_time"), arguments, package="rviz2", outlives=True)


def make_plan(
    passed: Mapping[str, str],
    command_line: Mapping[str, str],
    namespace: str,
    config: Path,
    robot: str = "go1",
    driver_topics: Mapping[str, str] | None = None,
) -> Plan:
    """`passed` was addressed to our launch file. `command_line` may be that of a file which includes ours.

    `driver_topics` are the settings for a driver whose topics do not follow a namespace.
    """
    command_line = {name: value for name, value in command_line.items() if name not in ONLY_IF_PASSED}
    given = {name: default for name, (default, _) in ARGUMENTS.items()} | {**command_line, **passed}
    namespace = _within(namespace, given["namespace"])
    plan = Plan(namespace=given["namespace"].rstrip("/") or given["namespace"], notes=_unknown_arguments(passed))
    # launch_ros would only warn about a missing file, and ROS ignores a section under another node's name.
    try:
        path = Path(os.path.expanduser(given["params_file"] or config / "go1.yaml"))
        settings = read_settings(path, namespace, plan.notes.append) if given["params_file"] or robot == "go1" else {}
    except NoSectionError:
        if "params_file" in passed:
            raise
        plan.notes.append(f"{path} has no section for the estimator, which keeps its defaults")
        settings = {}
    settings |= {name: given[name] for name in TEXT_PARAMETERS if given[name]}
    settings |= {name: _flag(given, name) for name in ("use_sim_time", "publish_tf") if given[name]}
    settings |= _other_settings(given)
    if namespace != "/":
        settings = {**(driver_topics or {}), **settings}
    if robot == "go2":
        settings = {"robot": robot, "source": "low_state"} | settings
        culprit = "robot:=go1" if given["robot"] else path
        refuse_go1_geometry(settings["robot"], f"{culprit} was given to the Go2's launch file")
    if _flag(given, "sim"):
        if given["robot"].lower() not in ("", robot):
            raise ConfigError(f"sim:=true simulates this launch file's {robot}, not robot:={given['robot']}")
        settings.setdefault("use_sim_time", False)  # whatever an including file sets for all nodes
        _add_simulator(plan, given, settings, robot)
    if given["robot_model"]:
        plan.processes.append(_state_publisher(Path(given["robot_model"]).expanduser(), settings))
    if _flag(given, "rviz"):
        plan.processes.append(_rviz(plan, config / "go1.rviz", namespace, settings))
    plan.processes.append(Process("estimator_node", settings, essential=True))
    if plan.namespace and not _flag(given, "shared_tf"):
        for process in plan.processes:
            process.remappings += _relative(("/tf", "/tf_static"))
    return plan
