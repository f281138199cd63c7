"""For controllers that read an Odometry's twist as world-frame: /odom again, with the twist turned.

It is a topic of its own because nav_msgs/Odometry defines the twist in the child frame.
"""

from typing import Any

import numpy as np
import rclpy
from nav_msgs.msg import Odometry
from rclpy.node import Node

from attennkf_ros.core.maths.lie import from_quaternion
from attennkf_ros.ros.common import OUTPUT_QOS, Running, run_node, set_xyz


def to_world(odometry: Any) -> Any:
    q, twist = odometry.pose.pose.orientation, odometry.twist
    rotation = np.array(from_quaternion((q.x, q.y, q.z, q.w)))
    for vector in (twist.twist.linear, twist.twist.angular):
        set_xyz(vector, rotation @ (vector.x, vector.y, vector.z))
    blocks = twist.covariance.reshape(2, 3, 2, 3)
    twist.covariance = np.einsum("ij,ajbk,lk->aibl", rotation, blocks, rotation).ravel()
    odometry.child_frame_id = odometry.header.frame_id  # says truly which frame the twist is in
    return odometry


def _run(running: Running) -> None:
    node, executor = Node("world_twist"), rclpy.get_global_executor()
    publisher = node.create_publisher(Odometry, "odom_world_twist", OUTPUT_QOS)
    node.create_subscription(Odometry, "odom", lambda odometry: publisher.publish(to_world(odometry)), 1)
    executor.add_node(node)
    while running.yes:
        executor.spin_once(0.1)


def main() -> None:
    run_node(_run)


if __name__ == "__main__":
    main()
