"""Publishing samples as a driver does: Imu and JointState with one stamp."""

from array import array

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import Imu, JointState

from attennkf_ros.config import InputConfig
from attennkf_ros.core import sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.ros.common import OUTPUT_QOS, set_stamp, set_xyz


def fill_messages(imu: Imu, joints: JointState, row: Array, t: float) -> None:
    set_stamp(imu.header, t)
    set_stamp(joints.header, t)
    set_xyz(imu.angular_velocity, row[sample.SLICES["gyro"]])
    set_xyz(imu.linear_acceleration, row[sample.SLICES["accel"]])
    for field, group in (("position", "q"), ("velocity", "dq"), ("effort", "tau")):
        values = row[sample.SLICES[group]]
        setattr(joints, field, array("d", b"" if np.isnan(values).all() else values.tobytes()))


def blank_messages() -> tuple[Imu, JointState]:
    imu, joints = Imu(), JointState(name=list(InputConfig.joint_names))
    imu.header.frame_id = "imu_link"
    imu.orientation_covariance[0] = -1.0  # no orientation
    return imu, joints


class Driver:
    def __init__(self, node: Node) -> None:
        self._imu, self._joints = blank_messages()
        self.imu_publisher = node.create_publisher(Imu, "imu", OUTPUT_QOS)
        self.joint_publisher = node.create_publisher(JointState, "joint_states", OUTPUT_QOS)

    def publish(self, row: Array, t: float) -> None:
        fill_messages(self._imu, self._joints, row, t)
        self.joint_publisher.publish(self._joints)
        self.imu_publisher.publish(self._imu)
