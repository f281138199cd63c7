"""A Unitree state's sensors as sensor_msgs, for SLAM and robot_state_publisher. Unsubscribed, they cost nothing."""

from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import Imu, JointState

from attennkf_ros.config import InputConfig
from attennkf_ros.core.compiler.jit import Array
from attennkf_ros.inputs import wire
from attennkf_ros.ros.common import OUTPUT_QOS
from attennkf_ros.ros.driver import blank_messages, fill_messages

IMU_FRAMES = {"go2": "imu"}  # as in Unitree's URDFs, where every other robot's is imu_link


class StateSensors:
    def __init__(self, node: Node, inputs: InputConfig, robot: str, row: Array) -> None:
        self._row, (self._imu, self._joints) = row, blank_messages()
        self._imu.header.frame_id, self._joints.name = IMU_FRAMES.get(robot, "imu_link"), list(inputs.joint_names)
        self._topics = [
            (node.create_publisher(Imu, "~/imu", OUTPUT_QOS), self._imu),
            (node.create_publisher(JointState, "~/joint_states", OUTPUT_QOS), self._joints),
        ]
        self.watched: list[tuple[Any, Any]] = []

    def count_subscribers(self) -> None:
        self.watched = [topic for topic in self._topics if topic[0].get_subscription_count()]

    def publish(self, stamp: bytes) -> None:
        fill_messages(self._imu, self._joints, self._row, 0.0)
        for publisher, message in self.watched:
            message.header.stamp.sec, message.header.stamp.nanosec = wire.stamp_fields(stamp)
            publisher.publish(message)
