"""Estimates the InEKF's vertical drift from a least-squares plane through the stance feet, in the heading frame.

A robot that walks at velocity v on ground of slope s climbs at s . v. Whatever the InEKF climbs beyond that is drift.
Feet that sink make the InEKF climb but leave their plane level, which tells drift from stairs and hills.
"""

import math
from typing import Annotated, NamedTuple

from attennkf_ros.core.arrays import Floats
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record, Vec3
from attennkf_ros.core.ground import slope
from attennkf_ros.core.ground.slope import OFFSET, SLOPE
from attennkf_ros.core.ground.stance import Stance
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import low_pass, sub, vec

FEATURES = [
    *("plane_x", "plane_y"),  # the slope through the stance feet: the ground's, plus the robot's own offset
    *("ground_slope_x", "ground_slope_y", "plane_offset_x", "plane_offset_y", "plane_offset_sigma", "log_roughness"),
    *("slope_climb", "offset_climb"),  # what each part implies at the present velocity
    *("climb_fast", "climb_slow"),  # of the ground, according to the filter
    *("climb_gap_fast", "climb_gap_slow"),  # the plane's climb, less that
]
# Priors: a 17 degree slope, and joint zeros about a degree off.
SLOPE_SIGMA, FORWARD_OFFSET_SIGMA, LEFT_OFFSET_SIGMA = 0.3, 0.015, 0.025
LEVEL_SLOPE = 0.008  # a smaller one is more likely the sensors' than the ground's, even after many turns
# Beyond the first two, the ground may be stairs, which a plane does not fit.
GENTLE_SLOPE, SMOOTH_M, LEAST_ROUGHNESS_M = 0.08, 0.016, 0.001
MIN_SPREAD_M2_S = 5e-4  # of the stance feet along the way; a trot has 0.03
LEVEL_PRIOR_M2_S, STANDING_M_S = 2e-5, 0.01  # these only keep a division finite
ENOUGH_FEET = 0.9  # one foot for nearly the whole window
# About one stride, half of one, one, and three.
MOMENTS_TIME_S, VELOCITY_TIME_S, FAST_TIME_S, SLOW_TIME_S = 0.5, 0.2, 0.4, 1.5
HOLD_S = 0.5  # as long as the filter takes to settle, health.SETTLE_S


class Climb(Record):
    fast_m_s: float
    slow_m_s: float


class Plane(Record):
    moments: Annotated[Floats, 5]  # xx, xy, yy, xz, yz of the stance feet about their centre
    slope: slope.Slope
    floor_z: float  # the plane's height under the trunk, which is negative
    velocity: Vec3
    climb: Climb  # of the ground, according to the filter
    gap: Climb  # the plane's, less that
    drift_m_s: float  # the correction that the filter's height needs, going by the plane alone
    gentle: float  # 1 where that is better than the network's guess; 0 on stairs and steep slopes
    hold_s: float  # while the filter recovers from trouble, its motion says nothing of drift
    started: bool
    features: Annotated[Floats, len(FEATURES)]


class Fit(NamedTuple):
    slope_x: float
    slope_y: float
    floor_z: float
    seen: float  # from 0 to 1: how well the feet show the slope along the way


@kernel
def _fit(plane: Plane, stance: Stance) -> Fit:
    dt, moments, centre, weight = stance.span_s, plane.moments, lie.ZERO, 1e-9
    for leg in range(4):
        centre = lie.add_scaled(centre, vec(stance.feet[leg].position), stance.feet[leg].share)
        weight += stance.feet[leg].share
    centre = lie.scale(centre, 1 / weight)
    for k in range(5):
        moments[k] *= 1 - min(dt / MOMENTS_TIME_S, 1.0) * min(weight / 2, 1.0)
    for leg in range(4):
        x, y, z = sub(vec(stance.feet[leg].position), centre)
        products = (x * x, x * y, y * y, x * z, y * z)
        for k in range(5):
            moments[k] += stance.feet[leg].share * dt * products[k]
    xx, xy, yy, xz, yz = (
        moments[0] + LEVEL_PRIOR_M2_S,
        moments[1],
        moments[2] + LEVEL_PRIOR_M2_S,
        moments[3],
        moments[4],
    )
    slope_x, slope_y = (yy * xz - xy * yz) / (xx * yy - xy * xy), (xx * yz - xy * xz) / (xx * yy - xy * xy)
    floor_z = centre[2] - slope_x * centre[0] - slope_y * centre[1]
    if weight <= ENOUGH_FEET:  # in flight the ground stays where it was, and the trunk moves
        floor_z = plane.floor_z - stance.velocity[2] * dt if plane.started else 0.0
    x, y, _ = vec(plane.velocity)
    narrowness = (yy * x * x - 2 * xy * x * y + xx * y * y) / (xx * yy - xy * xy) / (x * x + y * y + STANDING_M_S**2)
    return Fit(slope_x, slope_y, floor_z, 1 / (1 + (MIN_SPREAD_M2_S * narrowness) ** 2))


@kernel
def _smooth_climb(climb: Climb, climb_m_s: float, held: bool, dt: float) -> None:
    climb.fast_m_s = 0.0 if held else low_pass(climb.fast_m_s, climb_m_s, dt, FAST_TIME_S)
    climb.slow_m_s = 0.0 if held else low_pass(climb.slow_m_s, climb.fast_m_s, dt, SLOW_TIME_S)


@kernel
def _judge_drift(plane: Plane, slope_climb_m_s: float, offset_climb_m_s: float, seen: float, tilt_rad2: float) -> None:
    """A slope within the uncertainty of the offset and the tilt is taken as level. A larger one is kept whole."""
    (x, y, _), state, P = vec(plane.velocity), plane.slope.x, plane.slope.P
    unsure = max(LEVEL_SLOPE**2, tilt_rad2)
    variance = x * x * (P[OFFSET, OFFSET] + unsure) + y * y * (P[OFFSET + 1, OFFSET + 1] + unsure)
    level = 1 / (1 + (slope_climb_m_s**2 / (variance + 1e-12)) ** 3)
    plane.drift_m_s = plane.gap.fast_m_s - seen * (offset_climb_m_s + level * slope_climb_m_s)
    steep = (state[SLOPE] ** 2 + state[SLOPE + 1] ** 2) / GENTLE_SLOPE**2
    plane.gentle = 0.0 if plane.hold_s else 1 / (1 + steep**3 + (plane.slope.roughness_m2 / SMOOTH_M**2) ** 3)


@kernel
def hold(plane: Plane) -> None:
    plane.hold_s = HOLD_S


@kernel
def update(plane: Plane, stance: Stance, tilt_rad2: float, at_rest: bool) -> None:
    """Take one window and the variance of the filter's tilt, and write `features`."""
    velocity, dt, state, fit = vec(stance.velocity), stance.span_s, plane.slope.x, _fit(plane, stance)
    if not plane.started:
        plane.started, plane.floor_z = fit.floor_z != 0, fit.floor_z
        slope.begin(plane.slope, SLOPE_SIGMA, FORWARD_OFFSET_SIGMA, LEFT_OFFSET_SIGMA)
    held, plane.hold_s = plane.hold_s > 0, max(plane.hold_s - dt, 0.0)
    slope.update(plane.slope, stance, SLOPE_SIGMA if held else 0.0)
    # Neither the trunk's bounce nor a change of ride height moves the ground.
    climb_m_s, plane.floor_z = velocity[2] + (fit.floor_z - plane.floor_z) / dt, fit.floor_z
    if not at_rest:  # no correction is applied at rest, so what is still owed must wait
        gap_m_s = fit.seen * (fit.slope_x * velocity[0] + fit.slope_y * velocity[1] - climb_m_s)
        _smooth_climb(plane.climb, climb_m_s, held, dt)
        _smooth_climb(plane.gap, gap_m_s, held, dt)
    lie.low_pass_vec(plane.velocity, velocity, dt, VELOCITY_TIME_S)
    slope_climb_m_s = state[SLOPE] * plane.velocity[0] + state[SLOPE + 1] * plane.velocity[1]
    offset_climb_m_s = state[OFFSET] * plane.velocity[0] + state[OFFSET + 1] * plane.velocity[1]
    _judge_drift(plane, slope_climb_m_s, offset_climb_m_s, fit.seen, tilt_rad2)
    values = (
        fit.slope_x,
        fit.slope_y,
        state[SLOPE],
        state[SLOPE + 1],
        state[OFFSET],
        state[OFFSET + 1],
        math.sqrt(plane.slope.P[OFFSET, OFFSET]),
        math.log(plane.slope.roughness_m2 + LEAST_ROUGHNESS_M**2),
        slope_climb_m_s,
        offset_climb_m_s,
        plane.climb.fast_m_s,
        plane.climb.slow_m_s,
        plane.gap.fast_m_s,
        plane.gap.slow_m_s,
    )
    for k in range(len(values)):
        plane.features[k] = values[k]
