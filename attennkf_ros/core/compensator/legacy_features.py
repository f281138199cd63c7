"""The features that only models of formats 1 to 3, and the ablations, read. They are computed if a model asks for one.

Among them is a least-squares plane through the stance feet, and how far the filter's climb is from that plane's.
"""

import math
from collections.abc import Sequence
from typing import Annotated

from attennkf_ros.core.arrays import Floats, Floats32
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record, Vec3
from attennkf_ros.core.ground.slope import OFFSET, SLOPE, Slope
from attennkf_ros.core.ground.stance import Stance
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.kinematics import LEGS
from attennkf_ros.core.maths.lie import low_pass, sub, vec


def _axes(axes: str, *names: str) -> list[str]:
    return [f"{name}_{axis}" for name in names for axis in axes]


TRUNK_FEATURES = [
    *_axes("xyz", "body_up", "accel_bias", "rotation_update", "velocity", "angular_velocity"),
    *_axes("xy", "acceleration", "velocity_update", "position_update"),
    *_axes("xyz", "recent_update", "older_update"),  # fading sums; the velocity less these is what the IMU alone says
    *_axes("xy", "plane", "ground_slope", "plane_offset"),  # the first is the sum of the others
    *("plane_offset_sigma", "log_roughness"),
    *("slope_climb", "offset_climb"),  # what each part implies at the present velocity
    *("climb_fast", "climb_slow"),  # of the ground, according to the filter
    *("climb_gap_fast", "climb_gap_slow"),  # the plane's climb, less that
]
LEG_FEATURES = ["contact", "slip_level", *_axes("xyz", "position", "velocity")]
LEG_FEATURES += _axes("xy", "trusted_velocity", "give_velocity")
FEATURES = TRUNK_FEATURES + [f"{leg}_{name}" for leg in LEGS for name in LEG_FEATURES]

# Stored models were trained with these, so they never change.
RECENT_TIME_S = 0.06
OLDER_TIME_S = 0.3
MOMENTS_TIME_S = 0.5
VELOCITY_TIME_S = 0.2
FAST_TIME_S = 0.4
SLOW_TIME_S = 1.5
LEAST_ROUGHNESS_M = 0.001
MIN_SPREAD_M2_S = 5e-4  # of the stance feet along the way; a trot has 0.03
LEVEL_PRIOR_M2_S = 2e-5
STANDING_M_S = 0.01
ENOUGH_FEET = 0.9  # one foot for nearly the whole window


class LegSums(Record):
    """Integrals over the window. All but the position count only while the foot is planted."""

    contact: float
    position: Vec3
    slip_level: float
    trust: float
    velocity: Vec3
    trusted_velocity: Vec3
    deflection_velocity: Vec3


class Sums(Record):
    """Integrals over the window, in the heading frame. features.py keeps them."""

    body_up: Vec3
    accel_bias: Vec3
    rotation_update: Vec3  # updates are the posterior less the prior
    velocity: Vec3
    angular_velocity: Vec3
    acceleration: Vec3
    velocity_update: Vec3
    position_update: Vec3
    legs: Annotated[Sequence[LegSums], 4]


class Legacy(Record):
    wanted: bool
    recent_update: Vec3
    older_update: Vec3
    moments: Annotated[Floats, 5]  # xx, xy, yy, xz, yz of the stance feet about their centre
    floor_z: float  # the plane's height under the trunk, which is negative
    velocity: Vec3
    climbs_m_s: Annotated[Floats, 2, 2]  # the ground's and the gap; each fast, then slow


@kernel
def _fit(state: Legacy, stance: Stance) -> tuple[float, float, float, float]:
    """The plane's two slopes, its height, and from 0 to 1 how well the feet show the slope along the way."""
    dt, moments, centre, weight = stance.span_s, state.moments, lie.ZERO, 1e-9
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
    xx, yy = moments[0] + LEVEL_PRIOR_M2_S, moments[2] + LEVEL_PRIOR_M2_S
    xy, xz, yz = moments[1], moments[3], moments[4]
    slope_x, slope_y = (yy * xz - xy * yz) / (xx * yy - xy * xy), (xx * yz - xy * xz) / (xx * yy - xy * xy)
    floor_z = centre[2] - slope_x * centre[0] - slope_y * centre[1]
    if weight <= ENOUGH_FEET:  # in flight the ground stays where it was, and the trunk moves
        floor_z = state.floor_z - stance.velocity[2] * dt if state.floor_z else 0.0
    x, y, _ = vec(state.velocity)
    narrowness = (yy * x * x - 2 * xy * x * y + xx * y * y) / (xx * yy - xy * xy) / (x * x + y * y + STANDING_M_S**2)
    return slope_x, slope_y, floor_z, 1 / (1 + (MIN_SPREAD_M2_S * narrowness) ** 2)


@kernel
def _follow_plane(state: Legacy, stance: Stance, held: bool, at_rest: bool) -> tuple[float, float]:
    (slope_x, slope_y, floor_z, seen), velocity, dt = _fit(state, stance), vec(stance.velocity), stance.span_s
    climb_m_s, state.floor_z = velocity[2] + ((floor_z - state.floor_z) / dt if state.floor_z else 0.0), floor_z
    latest_m_s = climb_m_s, seen * (slope_x * velocity[0] + slope_y * velocity[1] - climb_m_s)
    for k in range(0 if at_rest else 2):
        smooth = state.climbs_m_s[k]
        smooth[0] = 0.0 if held else low_pass(smooth[0], latest_m_s[k], dt, FAST_TIME_S)
        smooth[1] = 0.0 if held else low_pass(smooth[1], smooth[0], dt, SLOW_TIME_S)
    lie.low_pass_vec(state.velocity, velocity, dt, VELOCITY_TIME_S)
    return slope_x, slope_y


@kernel
def _write(values: Floats32, at: int, total: Floats, axes: int, span_s: float) -> int:
    for k in range(axes):
        values[at + k] = total[k] / span_s
    return at + axes


@kernel
def write(
    state: Legacy, sums: Sums, stance: Stance, slope: Slope, values: Floats32, at: int, held: bool, at_rest: bool
) -> None:
    """Write FEATURES from `at` on."""
    span_s, (slope_x, slope_y), x = stance.span_s, _follow_plane(state, stance, held, at_rest), slope.x
    for total in (sums.body_up, sums.accel_bias, sums.rotation_update, sums.velocity, sums.angular_velocity):
        at = _write(values, at, total, 3, span_s)
    for total in (sums.acceleration, sums.velocity_update, sums.position_update):
        at = _write(values, at, total, 2, span_s)
    for fading, time_s in ((state.recent_update, RECENT_TIME_S), (state.older_update, OLDER_TIME_S)):
        lie.put(fading, lie.add_scaled(vec(sums.velocity_update), vec(fading), math.exp(-span_s / time_s)))
        at = _write(values, at, fading, 3, 1.0)
    values[at], values[at + 1] = slope_x, slope_y
    at = _write(values, at + 2, x, 4, 1.0)
    for value in (
        math.sqrt(slope.P[OFFSET, OFFSET]),
        math.log(slope.roughness_m2 + LEAST_ROUGHNESS_M**2),
        x[SLOPE] * state.velocity[0] + x[SLOPE + 1] * state.velocity[1],
        x[OFFSET] * state.velocity[0] + x[OFFSET + 1] * state.velocity[1],
    ):
        values[at], at = value, at + 1
    for k in range(2):
        at = _write(values, at, state.climbs_m_s[k], 2, 1.0)
    for index in range(4):
        leg = sums.legs[index]
        values[at], values[at + 1], at = leg.contact / span_s, leg.slip_level / span_s, at + 2
        for total, axes in (
            (leg.position, 3),
            (leg.velocity, 3),
            (leg.trusted_velocity, 2),
            (leg.deflection_velocity, 2),
        ):
            at = _write(values, at, total, axes, span_s)
