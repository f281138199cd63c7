"""The URDF that a robot's bring-up already shares, as the parameter or the latched topic robot_description."""

import time
from typing import Any

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from std_msgs.msg import String

from attennkf_ros.errors import ConfigError
from attennkf_ros.robots.urdf import ROBOT_DESCRIPTION, is_xml
from attennkf_ros.ros.common import LATCHED_QOS, Running, Stopped

POLL_S, FIRST_REMINDER_S, REMINDER_S = 0.1, 2.0, 10.0  # a bring-up usually shares its URDF within 2 s


def _await_topic(node: Node, running: Running) -> str:
    heard: list[str] = []
    subscription = node.create_subscription(String, ROBOT_DESCRIPTION, lambda m: heard.append(m.data), LATCHED_QOS)
    executor, remind_at = SingleThreadedExecutor(), time.monotonic() + FIRST_REMINDER_S
    executor.add_node(node)
    while running.yes and not heard:
        executor.spin_once(POLL_S)
        if time.monotonic() > remind_at:
            remind_at += REMINDER_S
            node.get_logger().warning(f"waiting for a URDF on {subscription.topic_name}, as a latched std_msgs/String")
    executor.remove_node(node)
    node.destroy_subscription(subscription)
    if not heard:
        raise Stopped
    return heard[0]


def with_description(node: Node, given: dict[str, Any], running: Running) -> dict[str, Any]:
    """The settings, with the XML in `urdf` if that asks for it.

    It must be asked for: launch files offer robot_description to every node, and it may be an arm's.
    """
    settings = dict(given)
    offered = settings.pop(ROBOT_DESCRIPTION, None)
    if settings.get("urdf") != ROBOT_DESCRIPTION:
        if offered and not settings.get("urdf"):
            node.get_logger().warning(f"{ROBOT_DESCRIPTION} is ignored; to use it, set urdf to {ROBOT_DESCRIPTION}")
        return settings
    text = str(offered or _await_topic(node, running))
    if not is_xml(text):
        raise ConfigError(f"{ROBOT_DESCRIPTION} must hold a URDF's XML, not {text[:60]!r}")
    return settings | {"urdf": text}
