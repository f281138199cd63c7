"""The benchmark's peer: an ordinary rclpy node with the estimator's topics, which does no maths."""

from contextlib import suppress
from typing import Any

import rclpy
from geometry_msgs.msg import TransformStamped
from nav_msgs.msg import Odometry
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from sensor_msgs.msg import Imu, JointState
from tf2_msgs.msg import TFMessage

from attennkf_ros.drivers.unitree import DEFAULT_TOPICS, state_type
from attennkf_ros.ros.common import OUTPUT_QOS, SENSOR_QOS
from attennkf_ros.ros.sources import message_class


class ConventionalNode(Node):
    def __init__(self) -> None:
        super().__init__("conventional")
        self._odometry = [self.create_publisher(Odometry, name, OUTPUT_QOS) for name in ("odom", "odom_raw")]
        self._tf = self.create_publisher(TFMessage, "/tf", OUTPUT_QOS)
        source = self.declare_parameter("source", "topics").value
        if source == "topics":
            self.create_subscription(Imu, "imu", lambda imu: self._answer(imu.header.stamp), SENSOR_QOS)
            self.create_subscription(JointState, "joint_states", lambda _: None, SENSOR_QOS)
        else:
            kind = state_type(source, self.declare_parameter("robot", "go1").value)
            self.create_subscription(
                message_class(kind),
                DEFAULT_TOPICS[kind],
                lambda _: self._answer(self.get_clock().now().to_msg()),
                SENSOR_QOS,
            )

    def _answer(self, stamp: Any) -> None:
        messages = Odometry(), Odometry(), TransformStamped()
        for message in messages:
            message.header.stamp, message.header.frame_id, message.child_frame_id = stamp, "odom", "base_link"
        for publisher, message in zip(self._odometry, messages, strict=False):
            publisher.publish(message)
        self._tf.publish(TFMessage(transforms=[messages[2]]))


if __name__ == "__main__":
    rclpy.init()
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(ConventionalNode())
    rclpy.try_shutdown()
