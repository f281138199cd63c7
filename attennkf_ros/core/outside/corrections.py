"""Easing what an outside pose has shown into the running estimator. outside/learning.py sets the targets."""

from collections.abc import Sequence
from typing import Annotated

from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Floats, Record
from attennkf_ros.core.filter import inekf
from attennkf_ros.core.filter.inekf import Filter
from attennkf_ros.core.maths import lie
from attennkf_ros.core.params import Params

# To the stride and to the gyro's scale, as shares, and to its yaw bias in rad/s.
STRIDE, GAIN, BIAS, CONSTANTS = range(4)
FASTEST_PER_S = (0.01, 0.005, 0.001)  # too slow for a controller to feel
UPRIGHT = 0.99  # cosine: an axis within 8 degrees of the vertical has 98 % of the yaw rate's scale

Values = Annotated[Floats, CONSTANTS]


class Corrections(Record):
    target: Values
    applied: Values


@kernel
def shows_yaw_scale(upward: Sequence[float], axis: int) -> bool:
    """Whether turning shows this gyro axis's scale. If none is upright it cannot tell them apart, and all share one."""
    return abs(upward[axis]) > UPRIGHT or max(abs(upward[0]), abs(upward[1]), abs(upward[2])) <= UPRIGHT


@kernel
def _ease(corrections: Corrections, which: int, dt: float) -> float:
    limit = FASTEST_PER_S[which] * dt
    change = lie.clamp(corrections.target[which] - corrections.applied[which], -limit, limit)
    corrections.applied[which] += change
    return change


@kernel
def _ease_factor(corrections: Corrections, which: int, dt: float) -> float:
    before = 1 + corrections.applied[which]
    return 1 + _ease(corrections, which, dt) / before


@kernel
def apply(corrections: Corrections, params: Params, ekf: Filter, at_rest: bool, dt: float) -> None:
    if at_rest:  # nothing may move, and the filter measures the bias better itself
        corrections.target[BIAS] = corrections.applied[BIAS] = 0.0
        return
    params.stride_scale *= _ease_factor(corrections, STRIDE, dt)
    ekf.x[inekf.GYRO_BIAS + inekf.YAW] += _ease(corrections, BIAS, dt)
    factor = _ease_factor(corrections, GAIN, dt)
    if factor != 1:
        for k in range(3):
            if shows_yaw_scale(lie.vec_at(params.imu_rotation, 6), k):
                params.gyro_scale[k] *= factor
