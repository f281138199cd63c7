"""The ground under the robot, as its stance feet show it. Vectors are in the heading frame.

Feet that sink make the filter climb, but leave the plane through them level. That tells drift from stairs and hills.
"""

import math

from attennkf_ros.filter import lie
from attennkf_ros.filter.inekf import WOBBLE_RAD
from attennkf_ros.filter.lie import Vec, follow, sub, vec
from attennkf_ros.jit import Array, Record, kernel, layout

FEATURES = [
    *("plane_x", "plane_y"),  # the slope through the stance feet: the ground's, plus the robot's own offset
    *("ground_slope_x", "ground_slope_y", "plane_offset_x", "plane_offset_y", "plane_offset_sigma", "log_roughness"),
    *("slope_climb", "offset_climb"),  # what each part implies at the present velocity
    *("climb_fast", "climb_slow"),  # of the ground, according to the filter
    *("climb_gap_fast", "climb_gap_slow"),  # the plane's climb, less that
]
SLOPE, OFFSET = 0, 2
PRIOR_VARIANCE = (0.3**2, 0.3**2, 0.015**2, 0.025**2)
SLOPE_VARIANCE_PER_M = 0.005**2
OFFSET_VARIANCE_PER_RAD = 0.002**2
LEVEL_SLOPE = 0.008  # a smaller one is more likely the sensors' than the ground's, even after many turns
GENTLE_SLOPE, SMOOTH_M = 0.08, 0.01
MIN_SPREAD_M2_S = 5e-4  # of the stance feet along the way; a trot has 0.03
HOLD_S = 0.5
STEP_S = 0.25  # a foot's height error lasts about this long

GROUND = layout(
    contact=4,  # the caller's: each foot's share of the frame in stance, and its mean position
    foot=12,
    moments=5,  # xx, xy, yy, xz, yz of the stance feet about their centre
    x=4,  # slope and offset
    P=(4, 4),
    gain=4,
    roughness_m2=float,
    wobble_rad=float,
    floor_z=float,  # the plane's height under the trunk, which is negative
    velocity=3,
    climbs=(2, 2),  # the filter's and the gap, each fast and slow
    drift_m_s=float,  # the correction that the filter's height needs, going by the plane alone
    gentle=float,  # 1 where that is better than the network's guess; 0 on stairs and steep slopes
    hold_s=float,  # while the filter recovers from trouble, its motion says nothing of drift
    started=bool,
)


@kernel
def _fit_plane(g: Record, dt: float) -> tuple[float, float, float, float]:
    """Its slope, its height under the trunk, and from 0 to 1 how well the feet show the slope along the way."""
    centre, weight = lie.ZERO, 1e-9
    for leg in range(4):
        centre = lie.add_scaled(centre, vec(g.foot, 3 * leg), g.contact[leg])
        weight += g.contact[leg]
    centre = lie.scale(centre, 1 / weight)
    for k in range(5):
        g.moments[k] *= 1 - min(dt / 0.5, 1.0) * min(weight / 2, 1.0)
    for leg in range(4):
        x, y, z = sub(vec(g.foot, 3 * leg), centre)
        moments = (x * x, x * y, y * y, x * z, y * z)
        for k in range(5):
            g.moments[k] += g.contact[leg] * dt * moments[k]
    xx, xy, yy, xz, yz = g.moments[0] + 2e-5, g.moments[1], g.moments[2] + 2e-5, g.moments[3], g.moments[4]
    slope_x, slope_y = (yy * xz - xy * yz) / (xx * yy - xy * xy), (xx * yz - xy * xz) / (xx * yy - xy * xy)
    floor_z = centre[2] - slope_x * centre[0] - slope_y * centre[1] if weight > 0.9 else g.floor_z
    x, y, _ = vec(g.velocity, 0)
    narrowness = (yy * x * x - 2 * xy * x * y + xx * y * y) / (xx * yy - xy * xy) / (x * x + y * y + 1e-4)
    return slope_x, slope_y, floor_z, 1 / (1 + (MIN_SPREAD_M2_S * narrowness) ** 2)


@kernel
def _turn(pair: Array, cos: float, sin: float) -> None:
    pair[0], pair[1] = cos * pair[0] + sin * pair[1], cos * pair[1] - sin * pair[0]


@kernel
def _separate_offset(g: Record, turn_rad: float, travel_m: float, dt: float) -> None:
    """A Kalman filter. A slope stays put when the robot turns; the tilt from wrong joint zeros turns with it."""
    turn_rad += g.wobble_rad
    g.wobble_rad = lie.clamp(turn_rad, -WOBBLE_RAD, WOBBLE_RAD)
    turn_rad -= g.wobble_rad
    cos, sin = math.cos(turn_rad), math.sin(turn_rad)
    _turn(g.x, cos, sin)
    for k in range(4):
        _turn(g.P[k], cos, sin)
    for k in range(4):
        _turn(g.P[:, k], cos, sin)
    for k in range(2):
        g.P[SLOPE + k, SLOPE + k] += (SLOPE_VARIANCE_PER_M + 2 * g.roughness_m2) * travel_m
        # The offset may change only while it can be seen, or on a straight it would collect part of every hill.
        g.P[OFFSET + k, OFFSET + k] += OFFSET_VARIANCE_PER_RAD * abs(turn_rad)
    for i in range(4):
        for j in range(i):
            if min(g.contact[i], g.contact[j]) < 0.99:
                continue
            x, y, z = sub(vec(g.foot, 3 * i), vec(g.foot, 3 * j))
            surprise_m = z - x * (g.x[0] + g.x[2]) - y * (g.x[1] + g.x[3])
            g.roughness_m2 = follow(g.roughness_m2, surprise_m**2, dt, 1.0)
            for k in range(4):
                g.gain[k] = x * (g.P[k, 0] + g.P[k, 2]) + y * (g.P[k, 1] + g.P[k, 3])
            variance = x * (g.gain[0] + g.gain[2]) + y * (g.gain[1] + g.gain[3])
            variance += (g.roughness_m2 + 0.002**2) * STEP_S / dt
            for k in range(4):
                g.x[k] += g.gain[k] * surprise_m / variance
                for m in range(4):
                    g.P[k, m] -= g.gain[k] * g.gain[m] / variance


@kernel
def _judge_drift(g: Record, slope_climb: float, offset_climb: float, seen: float) -> None:
    """A slope that the offset's own uncertainty explains is taken as level. A larger one is kept whole."""
    x, y, _ = vec(g.velocity, 0)
    doubt = x * x * (g.P[OFFSET, OFFSET] + LEVEL_SLOPE**2) + y * y * (g.P[OFFSET + 1, OFFSET + 1] + LEVEL_SLOPE**2)
    level = 1 / (1 + (slope_climb**2 / (doubt + 1e-12)) ** 3)
    g.drift_m_s = g.climbs[1, 0] - seen * (offset_climb + level * slope_climb)
    steep = (g.x[SLOPE] ** 2 + g.x[SLOPE + 1] ** 2) / GENTLE_SLOPE**2
    g.gentle = (g.hold_s == 0) / (1 + steep**3 + (g.roughness_m2 / SMOOTH_M**2) ** 3)


@kernel
def update(g: Record, velocity: Vec, turn_rad: float, dt: float, out: Array) -> None:
    """Take one frame, over which the filter's position moved at `velocity`, and write FEATURES."""
    plane_x, plane_y, floor_z, seen = _fit_plane(g, dt)
    if not g.started:
        g.started, g.floor_z = floor_z != 0, floor_z
        for k in range(4):
            g.P[k, k] = PRIOR_VARIANCE[k]
    held, g.hold_s = g.hold_s > 0, max(g.hold_s - dt, 0.0)
    if held:  # the robot may have been moved to other ground
        for k in range(2):
            g.P[SLOPE + k, SLOPE + k] = max(g.P[SLOPE + k, SLOPE + k], PRIOR_VARIANCE[SLOPE + k])
    _separate_offset(g, turn_rad, math.hypot(velocity[0], velocity[1]) * dt, dt)
    # Neither the trunk's bounce nor a change of ride height moves the ground.
    climb, g.floor_z = velocity[2] + (floor_z - g.floor_z) / dt, floor_z
    climbs = (climb, seen * (plane_x * velocity[0] + plane_y * velocity[1] - climb))
    for k in range(2):
        g.climbs[k, 0] = follow(g.climbs[k, 0], climbs[k], dt, 0.4) * (not held)
        g.climbs[k, 1] = follow(g.climbs[k, 1], g.climbs[k, 0], dt, 1.5) * (not held)
    lie.follow_vec(g.velocity, velocity, dt, 0.2)
    slope_climb = g.x[SLOPE] * g.velocity[0] + g.x[SLOPE + 1] * g.velocity[1]
    offset_climb = g.x[OFFSET] * g.velocity[0] + g.x[OFFSET + 1] * g.velocity[1]
    _judge_drift(g, slope_climb, offset_climb, seen)
    values = (
        plane_x,
        plane_y,
        g.x[SLOPE],
        g.x[SLOPE + 1],
        g.x[OFFSET],
        g.x[OFFSET + 1],
        math.sqrt(g.P[OFFSET, OFFSET]),
        math.log(g.roughness_m2 + 1e-6),
        slope_climb,
        offset_climb,
        g.climbs[0, 0],
        g.climbs[0, 1],
        g.climbs[1, 0],
        g.climbs[1, 1],
    )
    for k in range(len(values)):
        out[k] = values[k]
