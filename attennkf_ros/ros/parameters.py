"""ROS parameters, declared from the typed settings."""

from dataclasses import fields
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

CHANGEABLE = ("publish_tf",)


def open_node(name: str, **options: Any) -> tuple[Node, dict[str, Any]]:
    """A node, and every parameter that it was given, misspelt ones too."""
    node = Node(name, automatically_declare_parameters_from_overrides=True, **options)
    given = {key: p.value for key, p in node.get_parameters_by_prefix("").items()}
    return node, {key: value for key, value in given.items() if not key.startswith(("qos_overrides.", "start_type_"))}


def declare(node: Node, *groups: Any) -> None:
    """Declare each setting with its checked value, so that `ros2 param` shows what is in use."""
    for group in groups:
        for item in fields(group):
            if node.has_parameter(item.name):
                node.undeclare_parameter(item.name)
            value = getattr(group, item.name)
            descriptor = ParameterDescriptor(description=item.metadata["doc"], read_only=item.name not in CHANGEABLE)
            node.declare_parameter(item.name, list(value) if isinstance(value, tuple) else value, descriptor, True)
