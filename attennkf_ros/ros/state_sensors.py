"""The estimator's input as sensor_msgs, for SLAM and robot_state_publisher. Unsubscribed, they cost nothing."""

from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import Imu, JointState

from attennkf_ros.config import InputConfig
from attennkf_ros.core import sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.drivers import wire
from attennkf_ros.ros.common import OUTPUT_QOS
from attennkf_ros.ros.waitset import sender

IMU_FRAMES = {"go2": "imu"}  # as in Unitree's URDFs, where every other robot's is imu_link


class StateSensors:
    def __init__(self, node: Node, inputs: InputConfig, robot: str, base_frame: str, row: Array) -> None:
        self._topics: list[tuple[Any, Callable[[bytes], bytes]]] = []
        self.watched: list[tuple[Callable[[bytes], None], Callable[[bytes], bytes]]] = []
        gyro, accel, q, dq, tau = (row[sample.SLICES[group]].data for group in ("gyro", "accel", "q", "dq", "tau"))
        joints = wire.JointStateWriter(inputs.joint_names)
        publisher = node.create_publisher(JointState, "~/joint_states", OUTPUT_QOS)
        self._topics.append((publisher, lambda stamp: joints.write(stamp, q, dq, tau)))
        if inputs.source != "topics":  # otherwise the driver has an Imu topic already
            prefix = base_frame[: base_frame.rfind("/") + 1]
            imu = wire.ImuWriter(prefix + IMU_FRAMES.get(robot, "imu_link"))
            publisher = node.create_publisher(Imu, "~/imu", OUTPUT_QOS)
            self._topics.append((publisher, lambda stamp: imu.write(stamp, gyro, accel)))

    def count_subscribers(self) -> None:
        self.watched = [(sender(topic), write) for topic, write in self._topics if topic.get_subscription_count()]

    def publish(self, stamp: bytes) -> None:
        for send, write in self.watched:
            send(write(stamp))
