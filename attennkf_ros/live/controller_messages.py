"""The estimate as walking controllers read it: velocity in the world frame, and z above the ground."""

import math

import numpy as np

from attennkf_ros.config import NodeConfig
from attennkf_ros.core import output, sample
from attennkf_ros.core.arrays import Array
from attennkf_ros.core.maths import lie
from attennkf_ros.inputs import wire
from attennkf_ros.status import Status

_POSE, _XYZ = output.CORRECTED, np.arange(3)
_PLACE = [_POSE + output.POSITION, _POSE + output.POSITION + 1, output.HEIGHT]
HEIGHT_SIGMA_M = 0.01  # above the errors of `height` that docs/results.md gives

_IMU_STATE = [("wxyz", "<f4", 4), ("gyro", "<f4", 3), ("accel", "<f4", 3), ("rpy", "<f4", 3), ("temperature", "u1")]
# Its fields are at most four bytes wide, so native alignment is CDR's.
SPORT_STATE_LAYOUT = np.dtype(
    [
        ("prefix", "V4"),
        ("stamp", "<u4", 2),
        ("error_code", "<u4"),
        *_IMU_STATE,
        ("mode", "u1"),
        ("progress", "<f4"),
        ("gait_type", "u1"),
        ("foot_raise_height", "<f4"),
        ("position", "<f4", 3),
        ("body_height", "<f4"),
        ("velocity", "<f4", 3),
        ("yaw_speed", "<f4"),
        ("range_obstacle", "<f4", 4),
        ("foot_force", "<i2", 4),
        ("foot_position_body", "<f4", 12),
        ("foot_speed_body", "<f4", 12),
    ],
    align=True,
)


class SportStateWriter:
    """unitree_go/SportModeState. `row` and `out` are the estimator's own sample and estimate."""

    def __init__(self, config: NodeConfig, row: Array, out: Array) -> None:
        velocity = output.VELOCITY_WORLD if config.sport_state_velocity == "world" else output.VELOCITY_BODY
        columns = {
            "wxyz": _POSE + output.XYZW + np.array([3, 0, 1, 2]),
            "gyro": _POSE + output.ANGULAR + _XYZ,
            "position": _PLACE,
            "body_height": [output.HEIGHT],
            "velocity": _POSE + velocity + _XYZ,
            "yaw_speed": [_POSE + output.ANGULAR + 2],
            "foot_position_body": output.FOOT_POSITION + np.arange(12),
            "foot_speed_body": output.FOOT_VELOCITY + np.arange(12),
        }
        self._message = np.zeros(1, SPORT_STATE_LAYOUT)
        self._message["prefix"] = wire.PREFIX
        self._floats, self._bytes = self._message.view("<f4"), self._message.view("u1").data
        offsets = {name: field[1] // 4 for name, field in (SPORT_STATE_LAYOUT.fields or {}).items()}
        self._to = np.concatenate([offsets[name] + np.arange(len(run)) for name, run in columns.items()])
        self._from = np.concatenate([*columns.values()])
        self._out, self._xyzw = out, out[_POSE + output.XYZW :][:4].data
        self._accel, self._force = (row[sample.SLICES[name]].data for name in ("accel", "force"))
        self._accel_and_rpy, self._foot_force = self._floats[offsets["accel"] :][:6], self._message["foot_force"][0]
        self._error_code = self._message["error_code"]

    def write(self, stamp: bytes, status: Status) -> bytes:
        self._bytes[wire.STAMP] = stamp
        self._floats[self._to] = self._out[self._from]
        x, y, z, w = self._xyzw
        roll = math.atan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y))
        pitch = math.asin(max(min(2 * (w * y - z * x), 1.0), -1.0))
        self._accel_and_rpy[:] = *self._accel, roll, pitch, math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
        self._foot_force[:] = [force if abs(force) < 2**15 else 0 for force in self._force]
        return self.repeat(status)

    def repeat(self, status: Status) -> bytes:
        """The last message, with this status."""
        self._error_code[0] = int(status)
        return self._bytes.tobytes()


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
