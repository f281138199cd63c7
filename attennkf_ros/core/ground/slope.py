"""A Kalman filter that splits the tilt of the stance feet's plane into the ground's slope and the robot's own offset.

For two stance feet that are (x, y, z) apart in the heading frame, z = (slope + offset) . (x, y). The slope stays put
when the robot turns. The offset, from wrong joint zeros or a tilted IMU, turns with it.
"""

import math
from typing import Annotated

from attennkf_ros.core.arrays import Floats
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record
from attennkf_ros.core.filter.inekf import WOBBLE_RAD
from attennkf_ros.core.ground.stance import WHOLE_WINDOW, Stance
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import low_pass, sub, vec

SLOPE, OFFSET = 0, 2  # where each pair starts in the state
SLOPE_VARIANCE_PER_M = 0.005**2  # of smooth ground; measured roughness adds to it
OFFSET_VARIANCE_PER_RAD = 0.002**2  # lets the offset follow a change of load within a few turns
FOOT_HEIGHT_M = 0.002  # a foot's error on smooth ground
STEP_S = 0.25  # that error lasts about this long
ROUGHNESS_TIME_S = 1.0  # two strides
LEVEL_SLOPE = 0.008  # a smaller one is more likely the sensors' than the ground's, even after many turns
LEVEL_SIGMAS = 1.2


class Slope(Record):
    x: Annotated[Floats, 4]  # rise per metre forward and left: the ground's, then the offset
    P: Annotated[Floats, 4, 4]
    gain: Annotated[Floats, 4]
    roughness_m2: float
    wobble_rad: float


@kernel
def begin(slope: Slope, slope_sigma: float, forward_offset_sigma: float, left_offset_sigma: float) -> None:
    sigmas = (slope_sigma, slope_sigma, forward_offset_sigma, left_offset_sigma)
    for k in range(4):
        slope.P[k, k] = sigmas[k] ** 2


@kernel
def _turn(pair: Floats, cos: float, sin: float) -> None:
    pair[0], pair[1] = cos * pair[0] + sin * pair[1], cos * pair[1] - sin * pair[0]


@kernel
def _predict(slope: Slope, turn_rad: float, travel_m: float) -> None:
    turn_rad += slope.wobble_rad
    slope.wobble_rad = lie.clamp(turn_rad, -WOBBLE_RAD, WOBBLE_RAD)
    turn_rad -= slope.wobble_rad
    cos, sin = math.cos(turn_rad), math.sin(turn_rad)
    _turn(slope.x, cos, sin)
    for k in range(4):
        _turn(slope.P[k], cos, sin)
    for k in range(4):
        _turn(slope.P[:, k], cos, sin)
    for k in range(2):
        slope.P[SLOPE + k, SLOPE + k] += (SLOPE_VARIANCE_PER_M + 2 * slope.roughness_m2) * travel_m
        # The offset may change only while it can be seen, or on a straight it would collect part of every hill.
        slope.P[OFFSET + k, OFFSET + k] += OFFSET_VARIANCE_PER_RAD * abs(turn_rad)


@kernel
def _observe(slope: Slope, between_feet: lie.Vec, dt: float) -> None:
    (x, y, z), state, P, gain = between_feet, slope.x, slope.P, slope.gain
    innovation_m = z - x * (state[SLOPE] + state[OFFSET]) - y * (state[SLOPE + 1] + state[OFFSET + 1])
    slope.roughness_m2 = low_pass(slope.roughness_m2, innovation_m**2, dt, ROUGHNESS_TIME_S)
    for k in range(4):
        gain[k] = x * (P[k, SLOPE] + P[k, OFFSET]) + y * (P[k, SLOPE + 1] + P[k, OFFSET + 1])
    variance = x * (gain[SLOPE] + gain[OFFSET]) + y * (gain[SLOPE + 1] + gain[OFFSET + 1])
    variance += (slope.roughness_m2 + FOOT_HEIGHT_M**2) * STEP_S / dt
    for i in range(4):
        state[i] += gain[i] * innovation_m / variance
        for j in range(4):
            P[i, j] -= gain[i] * gain[j] / variance


@kernel
def update(slope: Slope, stance: Stance, least_slope_sigma: float) -> None:
    """Take one window. Give a `least_slope_sigma` if the robot may have been put on other ground."""
    for k in range(2):
        slope.P[SLOPE + k, SLOPE + k] = max(slope.P[SLOPE + k, SLOPE + k], least_slope_sigma**2)
    _predict(slope, stance.turn_rad, math.hypot(stance.velocity[0], stance.velocity[1]) * stance.span_s)
    for leg in range(4):
        for other in range(leg):
            if min(stance.feet[leg].share, stance.feet[other].share) > WHOLE_WINDOW:
                between_feet = sub(vec(stance.feet[leg].position), vec(stance.feet[other].position))
                _observe(slope, between_feet, stance.span_s)


@kernel
def levelness(slope: Slope, tilt_rad2: float) -> float:
    """1 for a slope that the uncertainty of the offset and of the filter's tilt explains, and 0 for a larger one."""
    squared = 0.0
    for k in range(2):
        squared += slope.x[SLOPE + k] ** 2 / (slope.P[OFFSET + k, OFFSET + k] + max(LEVEL_SLOPE**2, tilt_rad2))
    return 1 / (1 + (squared / LEVEL_SIGMAS**2) ** 3)


@kernel
def offset_and_variance(slope: Slope) -> tuple[float, float]:
    offset = math.hypot(slope.x[OFFSET], slope.x[OFFSET + 1])
    return offset, max(slope.P[OFFSET, OFFSET], slope.P[OFFSET + 1, OFFSET + 1])
