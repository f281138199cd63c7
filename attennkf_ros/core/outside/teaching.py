"""Easing what an outside pose has taught into the running filter. learning.py sets the targets, and bounds them."""

from typing import Annotated

from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Floats, Record
from attennkf_ros.core.filter import inekf
from attennkf_ros.core.filter.inekf import Filter
from attennkf_ros.core.maths import lie
from attennkf_ros.core.params import Params

# Corrections: to the foot's radius (m), the gyro's scale (a share), its yaw bias (rad/s) and the IMU's pitch (rad).
RADIUS, GAIN, BIAS, PITCH, CONSTANTS = range(5)
FASTEST_PER_S = (0.003, 0.005, 0.001, 0.005)
UPRIGHT = 0.9  # cosine. Gravity hides the scale of the gyro's other axes.

Corrections = Annotated[Floats, CONSTANTS]


class Teaching(Record):
    target: Corrections
    applied: Corrections


@kernel
def _ease(teaching: Teaching, which: int, dt: float) -> float:
    limit = FASTEST_PER_S[which] * dt
    change = lie.clamp(teaching.target[which] - teaching.applied[which], -limit, limit)
    teaching.applied[which] += change
    return change


@kernel
def apply(teaching: Teaching, params: Params, ekf: Filter, at_rest: bool, dt: float) -> None:
    if at_rest:  # nothing may move, and the filter measures the bias better itself
        teaching.target[BIAS] = teaching.applied[BIAS] = 0.0
        return
    params.geometry.foot_radius += _ease(teaching, RADIUS, dt)
    ekf.x[inekf.GYRO_BIAS + inekf.YAW] += _ease(teaching, BIAS, dt)
    gain = _ease(teaching, GAIN, dt)
    if gain:
        for k in range(3):
            if abs(params.imu_rotation[6 + k]) > UPRIGHT:
                params.gyro_scale[k] *= 1 + gain / (1 + teaching.applied[GAIN] - gain)
    pitch_rad = _ease(teaching, PITCH, dt)
    if pitch_rad:  # the IMU keeps its attitude in the world, or the filter would take the change for a bias
        turn = lie.exp((0.0, pitch_rad, 0.0))
        lie.put_mat(params.imu_rotation, lie.compose(turn, lie.mat(params.imu_rotation)))
        lie.put_mat(ekf.rotation, lie.compose(lie.mat(ekf.rotation), lie.transpose(turn)))
