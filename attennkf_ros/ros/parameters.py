"""ROS parameters, declared from the typed settings."""

import sys
from contextlib import suppress
from dataclasses import fields
from itertools import pairwise
from pathlib import Path
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from attennkf_ros.config import RETIRED, Config
from attennkf_ros.errors import ConfigError
from attennkf_ros.fields import check_names
from attennkf_ros.robots.urdf import ROBOT_DESCRIPTION
from attennkf_ros.settings.file import names_addressed_to
from attennkf_ros.settings.names import ROS_OWN, describe_foreign, foreign_names

CHANGEABLE = ("publish_tf",)


def _addressed_to(node: Node) -> set[str]:
    """ROS does not say which section a parameter came from, so the files are read again."""
    names: set[str] = set()
    for option, path in pairwise(sys.argv):
        if option == "--params-file":
            with suppress(ConfigError, OSError):  # ROS has accepted it, and its reader is more lenient
                names |= names_addressed_to(Path(path), node.get_namespace(), node.get_name())
    return names


def open_node(name: str, *groups: Any, **options: Any) -> tuple[Node, dict[str, Any]]:
    """A node, and the values that it was given for use_sim_time and the fields of `groups`."""
    node = Node(name, automatically_declare_parameters_from_overrides=True, **options)
    given = {key: p.value for key, p in node.get_parameters_by_prefix("").items() if not key.startswith(ROS_OWN)}
    known, addressed = [item.name for group in groups for item in fields(group)] + ["use_sim_time"], _addressed_to(node)
    known += (*RETIRED, ROBOT_DESCRIPTION) if Config in groups else ()
    check_names([key for key in given if key in addressed or key.partition(".")[0] in addressed], known)
    # -p counts as offered to every node, because that is how a launch file's SetParameter arrives.
    if foreign := foreign_names(given, known):
        node.get_logger().warning(describe_foreign(foreign, known))
    return node, {key: value for key, value in given.items() if key in known}


def declare(node: Node, *groups: Any) -> None:
    """Declare each setting with its checked value, so that `ros2 param` shows what is in use."""
    for group in groups:
        for item in fields(group):
            if node.has_parameter(item.name):
                node.undeclare_parameter(item.name)
            value = getattr(group, item.name)
            descriptor = ParameterDescriptor(description=item.metadata["doc"], read_only=item.name not in CHANGEABLE)
            node.declare_parameter(item.name, list(value) if isinstance(value, tuple) else value, descriptor, True)
