"""The estimate as walking controllers read it: velocity in the world frame, and z above the ground."""

import math
import struct
from array import array

import numpy as np

from attennkf_ros.config import NodeConfig
from attennkf_ros.core import output, sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.core.maths import lie
from attennkf_ros.drivers import wire
from attennkf_ros.status import Status

HEIGHT_SIGMA_M = 0.01  # about the error of `height` on level ground
_POSE = output.CORRECTED
_ERROR_CODES = [struct.pack("<I", status) for status in Status]
_FORCES = struct.Struct("<4h")
_MODES = (0.0,) * 4  # the IMU's temperature with mode, progress, gait_type and foot_raise_height: all zero bytes
_OBSTACLES = (0.0,) * 4


class SportStateWriter:
    """unitree_go/SportModeState, in its ROS form. `row` and `out` are the estimator's own sample and estimate."""

    def __init__(self, config: NodeConfig, row: Array, out: Array) -> None:
        velocity = output.VELOCITY_WORLD if config.sport_state_velocity == "world" else output.VELOCITY_BODY
        self._pose, self._velocity = out[_POSE:][:7].data, out[_POSE + velocity :][:3].data
        self._gyro, self._height = out[_POSE + output.ANGULAR :][:3].data, out[output.HEIGHT :].data
        self._feet = out[output.FOOT_POSITION :][:12].data, out[output.FOOT_VELOCITY :][:12].data
        self._accel, self._force = (row[sample.SLICES[name]].data for name in ("accel", "force"))
        self._stamp = self._fields = b""

    def write(self, stamp: bytes, status: Status) -> bytes:
        (px, py, _, x, y, z, w), height = self._pose, self._height[0]
        roll = math.atan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y))
        pitch = math.asin(max(min(2 * (w * y - z * x), 1.0), -1.0))
        yaw = math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
        imu = w, x, y, z, *self._gyro, *self._accel, roll, pitch, yaw
        trunk = array("f", (*imu, *_MODES, px, py, height, height, *self._velocity, self._gyro[2], *_OBSTACLES))
        forces = _FORCES.pack(*[int(force) if abs(force) < 2**15 else 0 for force in self._force])
        self._stamp, self._fields = stamp, b"".join((trunk, forces, array("f", (*self._feet[0], *self._feet[1]))))
        return self.repeat(status)

    def repeat(self, status: Status) -> bytes:
        """The last message, with this status."""
        return b"".join((wire.PREFIX, self._stamp, _ERROR_CODES[status], self._fields))


class WorldTwistWriter:
    """nav_msgs/Odometry. Its child frame is the odom frame, which says truly what frame the twist is in."""

    def __init__(self, config: NodeConfig, out: Array) -> None:
        self._writer, self._out = wire.OdometryWriter(config.odom_frame, config.odom_frame), out
        self._source = out[_POSE : _POSE + output.VELOCITY_WORLD]
        self._block, self._turn = np.zeros(output.VELOCITY_WORLD), np.zeros((6, 6))
        self._pose_covariance = self._block[output.POSE_COVARIANCE :][:36].reshape(6, 6)
        self._twist = self._block[output.VELOCITY_BODY :][:6]
        self._twist_covariance = self._block[output.TWIST_COVARIANCE :].reshape(6, 6)

    def write(self, stamp: bytes) -> bytes:
        block, turn = self._block, self._turn
        block[:] = self._source
        block[2] = self._out[output.HEIGHT]
        self._pose_covariance[2] = self._pose_covariance[:, 2] = 0
        self._pose_covariance[2, 2] = HEIGHT_SIGMA_M**2
        turn[:3, :3] = turn[3:, 3:] = lie.from_quaternion(tuple(block[output.XYZW : output.POSE_COVARIANCE].tolist()))
        self._twist[:] = turn.dot(self._twist)
        self._twist_covariance[:] = turn.dot(self._twist_covariance).dot(turn.T)
        return self._writer.odometry(stamp, block.data)
