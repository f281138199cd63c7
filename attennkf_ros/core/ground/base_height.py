"""Estimates the base's height above the ground, and the ground's normal in the odom frame, on every step.

The height is a complementary filter. The InEKF's vertical velocity gives its fast changes, and the distance to the
recent footholds along the normal gives its level.
"""

import math
from typing import Annotated

from attennkf_ros.core.arrays import Floats
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record
from attennkf_ros.core.filter import inekf
from attennkf_ros.core.filter.body import Body
from attennkf_ros.core.filter.feet import Feet
from attennkf_ros.core.filter.inekf import Filter
from attennkf_ros.core.ground.slope import SLOPE, Slope
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import Mat, Vec

LANDING_S, SWING_S = 0.03, 0.15  # how fast a foothold comes to count, and ceases to
GROUND_S = 0.02  # over which a foot that lands on another step moves the ground
LOWEST_FOOT_WEIGHT = 1e-3  # it decides when no foot has been down for a while
COMPLIANCE_M_S = 0.25  # how fast a planted foot may seem to rise or sink
JITTER_S = 0.01  # of the joints' stamps, which makes all feet jump together


class BaseHeight(Record):
    weights: Annotated[Floats, 4]  # of each leg's latest foothold
    false_rise_m: Annotated[Floats, 4]  # of the filter, since each foot lifted
    false_climb_m_s: float  # of the filter, as far as every planted foot shows it
    height_m: float


@kernel
def normal_world(slope: Slope, heading: Mat) -> Vec:
    upward = (-slope.x[SLOPE], -slope.x[SLOPE + 1], 1.0)
    return lie.rotate(heading, lie.scale(upward, 1 / lie.norm(upward)))


@kernel
def track_false_climb(height: BaseHeight, feet: Feet, ekf: Filter, carried: bool, dt: float) -> None:
    """After a jolt of the accelerometer the filter climbs, and takes the feet for slipping. The height must not."""
    least_m_s, most_m_s = math.inf, -math.inf
    for leg in range(4):
        if feet[leg].stance_s > 0:
            rising_m_s = feet[leg].smooth_velocity_world[2]
            least_m_s, most_m_s = min(least_m_s, rising_m_s), max(most_m_s, rising_m_s)
    if least_m_s <= most_m_s:
        seen_m_s = lie.clamp(0.0, least_m_s - COMPLIANCE_M_S, most_m_s + COMPLIANCE_M_S)
    else:  # a jolt at rest looks like a carry
        seen_m_s = inekf.velocity(ekf)[2] if carried else 0.0
    height.false_climb_m_s = lie.low_pass(height.false_climb_m_s, seen_m_s, dt, JITTER_S)
    for leg in range(4):
        height.false_rise_m[leg] = 0.0 if feet[leg].planted else height.false_rise_m[leg] + height.false_climb_m_s * dt


@kernel
def update(height: BaseHeight, seen_m: float, climb_m_s: float, dt: float) -> None:
    """The base's own rise and fall pass with no lag."""
    expected_m = height.height_m + (climb_m_s - height.false_climb_m_s) * dt if height.height_m else seen_m
    height.height_m = lie.low_pass(expected_m, seen_m, dt, GROUND_S)


@kernel
def clearance_m(
    height: BaseHeight, feet: Feet, ekf: Filter, body: Body, imu_base: Vec, normal: Vec, dt: float
) -> float:
    """From the feet's centres to the base, along the normal.

    A lifted foot's foothold still counts for a while, so this is smooth through a trot and a flight.
    """
    normal_body, imu_m = lie.unrotate(lie.mat(ekf.rotation), normal), lie.dot(inekf.position(ekf), normal)
    total_m, weight, lowest_m = 0.0, LOWEST_FOOT_WEIGHT, 0.0
    for leg in range(4):
        planted = feet[leg].planted
        height.weights[leg] = lie.low_pass(
            height.weights[leg], 1.0 if planted else 0.0, dt, LANDING_S if planted else SWING_S
        )
        foothold_m = lie.dot(lie.vec(feet[leg].last_world), normal) + height.false_rise_m[leg] * normal[2]
        total_m += height.weights[leg] * (imu_m - foothold_m)
        weight += height.weights[leg]
        lowest_m = max(lowest_m, -lie.dot(lie.vec(body.legs[leg].foot_body), normal_body))
    return (total_m + LOWEST_FOOT_WEIGHT * lowest_m) / weight - lie.dot(imu_base, normal_body)
