"""The ground under the robot, as its stance feet show it. Vectors are in the heading frame.

Feet that sink make the filter climb, but leave the plane through them level. That tells drift from stairs and hills.
"""

import math

from attennkf_ros.core.compiler.jit import Array, Record, kernel, layout
from attennkf_ros.core.ground import slope
from attennkf_ros.core.ground.slope import OFFSET, SLOPE
from attennkf_ros.core.ground.stance import Stance
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import follow, sub, vec

FEATURES = [
    *("plane_x", "plane_y"),  # the slope through the stance feet: the ground's, plus the robot's own offset
    *("ground_slope_x", "ground_slope_y", "plane_offset_x", "plane_offset_y", "plane_offset_sigma", "log_roughness"),
    *("slope_climb", "offset_climb"),  # what each part implies at the present velocity
    *("climb_fast", "climb_slow"),  # of the ground, according to the filter
    *("climb_gap_fast", "climb_gap_slow"),  # the plane's climb, less that
]
SLOPE_SIGMA, OFFSET_SIGMAS = 0.3, (0.015, 0.025)
LEVEL_SLOPE = 0.008  # a smaller one is more likely the sensors' than the ground's, even after many turns
GENTLE_SLOPE, SMOOTH_M = 0.08, 0.01
MIN_SPREAD_M2_S = 5e-4  # of the stance feet along the way; a trot has 0.03
HOLD_S = 0.5

GROUND = layout(
    moments=5,  # xx, xy, yy, xz, yz of the stance feet about their centre
    slope=slope.Slope.dtype,
    floor_z=float,  # the plane's height under the trunk, which is negative
    velocity=3,
    climbs=(2, 2),  # the filter's and the gap, each fast and slow
    drift_m_s=float,  # the correction that the filter's height needs, going by the plane alone
    gentle=float,  # 1 where that is better than the network's guess; 0 on stairs and steep slopes
    hold_s=float,  # while the filter recovers from trouble, its motion says nothing of drift
    started=bool,
)


@kernel
def _fit_plane(g: Record, stance: Stance, dt: float) -> tuple[float, float, float, float]:
    """Its slope, its height under the trunk, and from 0 to 1 how well the feet show the slope along the way."""
    centre, weight = lie.ZERO, 1e-9
    for leg in range(4):
        centre = lie.add_scaled(centre, vec(stance.feet[leg].position, 0), stance.feet[leg].share)
        weight += stance.feet[leg].share
    centre = lie.scale(centre, 1 / weight)
    for k in range(5):
        g.moments[k] *= 1 - min(dt / 0.5, 1.0) * min(weight / 2, 1.0)
    for leg in range(4):
        x, y, z = sub(vec(stance.feet[leg].position, 0), centre)
        moments = (x * x, x * y, y * y, x * z, y * z)
        for k in range(5):
            g.moments[k] += stance.feet[leg].share * dt * moments[k]
    xx, xy, yy, xz, yz = g.moments[0] + 2e-5, g.moments[1], g.moments[2] + 2e-5, g.moments[3], g.moments[4]
    slope_x, slope_y = (yy * xz - xy * yz) / (xx * yy - xy * xy), (xx * yz - xy * xz) / (xx * yy - xy * xy)
    floor_z = centre[2] - slope_x * centre[0] - slope_y * centre[1] if weight > 0.9 else g.floor_z
    x, y, _ = vec(g.velocity, 0)
    narrowness = (yy * x * x - 2 * xy * x * y + xx * y * y) / (xx * yy - xy * xy) / (x * x + y * y + 1e-4)
    return slope_x, slope_y, floor_z, 1 / (1 + (MIN_SPREAD_M2_S * narrowness) ** 2)


@kernel
def _judge_drift(g: Record, slope_climb: float, offset_climb: float, seen: float) -> None:
    """A slope that the offset's own uncertainty explains is taken as level. A larger one is kept whole."""
    x, y, _ = vec(g.velocity, 0)
    doubt = x * x * (g.slope.P[OFFSET, OFFSET] + LEVEL_SLOPE**2) + y * y * (
        g.slope.P[OFFSET + 1, OFFSET + 1] + LEVEL_SLOPE**2
    )
    level = 1 / (1 + (slope_climb**2 / (doubt + 1e-12)) ** 3)
    g.drift_m_s = g.climbs[1, 0] - seen * (offset_climb + level * slope_climb)
    steep = (g.slope.x[SLOPE] ** 2 + g.slope.x[SLOPE + 1] ** 2) / GENTLE_SLOPE**2
    g.gentle = (g.hold_s == 0) / (1 + steep**3 + (g.slope.roughness_m2 / SMOOTH_M**2) ** 3)


@kernel
def update(g: Record, stance: Stance, out: Array) -> None:
    """Take one frame, and write FEATURES."""
    velocity, dt = vec(stance.velocity, 0), stance.span_s
    plane_x, plane_y, floor_z, seen = _fit_plane(g, stance, dt)
    if not g.started:
        g.started, g.floor_z = floor_z != 0, floor_z
        slope.begin(g.slope, SLOPE_SIGMA, *OFFSET_SIGMAS)
    held, g.hold_s = g.hold_s > 0, max(g.hold_s - dt, 0.0)
    slope.update(g.slope, stance, SLOPE_SIGMA * held)
    # Neither the trunk's bounce nor a change of ride height moves the ground.
    climb, g.floor_z = velocity[2] + (floor_z - g.floor_z) / dt, floor_z
    climbs = (climb, seen * (plane_x * velocity[0] + plane_y * velocity[1] - climb))
    for k in range(2):
        g.climbs[k, 0] = follow(g.climbs[k, 0], climbs[k], dt, 0.4) * (not held)
        g.climbs[k, 1] = follow(g.climbs[k, 1], g.climbs[k, 0], dt, 1.5) * (not held)
    lie.follow_vec(g.velocity, velocity, dt, 0.2)
    slope_climb = g.slope.x[SLOPE] * g.velocity[0] + g.slope.x[SLOPE + 1] * g.velocity[1]
    offset_climb = g.slope.x[OFFSET] * g.velocity[0] + g.slope.x[OFFSET + 1] * g.velocity[1]
    _judge_drift(g, slope_climb, offset_climb, seen)
    values = (
        plane_x,
        plane_y,
        g.slope.x[SLOPE],
        g.slope.x[SLOPE + 1],
        g.slope.x[OFFSET],
        g.slope.x[OFFSET + 1],
        math.sqrt(g.slope.P[OFFSET, OFFSET]),
        math.log(g.slope.roughness_m2 + 1e-6),
        slope_climb,
        offset_climb,
        g.climbs[0, 0],
        g.climbs[0, 1],
        g.climbs[1, 0],
        g.climbs[1, 1],
    )
    for k in range(len(values)):
        out[k] = values[k]
