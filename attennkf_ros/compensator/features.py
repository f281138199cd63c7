"""AttenNC's input: averages over its own 50 Hz clock, so that they mean the same at any input rate.

Vectors are in the heading frame (level, x under the nose). Nothing shows absolute position or yaw.
"""

import math

import numpy as np

from attennkf_ros.filter import inekf, lie
from attennkf_ros.filter.kinematics import LEGS
from attennkf_ros.filter.lie import Mat, accumulate, add, cross, sub, unrotate, vec
from attennkf_ros.jit import Record, kernel, layout


def _xyz(*names: str) -> list[str]:
    return [f"{name}_{axis}" for name in names for axis in "xyz"]


RATE_HZ = 50
FILTER_FEATURES = [
    *_xyz("body_up", "velocity", "angular_velocity", "acceleration", "accel_bias"),
    *_xyz("rotation_update", "velocity_update", "position_update"),  # posterior minus prior, per second
    "ground_slope_x",
    "ground_slope_y",
    "climb_gap_fast",  # the climb that the ground's slope implies, less the filter's
    "climb_gap_slow",
    "mean_climb",
    "mean_slope_x",
    "log_accel_change",
    "log_gyro_change",
    "log_sample_period",
    "log_joint_period",
    "force_in_use",
    *_xyz("recent_update", "older_update"),  # fading sums; the velocity less these is what the IMU alone says
    *(f"{leg}_{name}" for leg in LEGS for name in ("contact", *_xyz("position"))),
]
SLIP_FEATURES = [
    f"{leg}_{name}" for leg in LEGS for name in ("slip_level", "trust", *_xyz("velocity", "trusted_velocity"))
]
FEATURES = FILTER_FEATURES + SLIP_FEATURES
WIDTH = len(FEATURES)
UPDATE_TIMES_S = (0.06, 0.3)
_VELOCITY, _VELOCITY_UPDATE, _POSITION_UPDATE, _SCALARS, _UPDATES, _POSTURE, _SLIP = map(
    FEATURES.index,
    (
        "velocity_x",
        "velocity_update_x",
        "position_update_x",
        "ground_slope_x",
        "recent_update_x",
        "FR_contact",
        "FR_slip_level",
    ),
)

FRAMES = layout(
    frame=np.dtype(("f4", WIDTH)),  # the network's input
    sums=WIDTH,
    summed_s=float,
    due_s=float,
    plane=5,  # moments xx, xy, yy, xz, yz of the stance feet about their centre
    updates=(2, 3),
    climb_gap=2,
    mean_climb=float,
    mean_slope_x=float,
    age_s=float,
)


@kernel
def _ground_slope(c: Record, dt: float) -> tuple[float, float]:
    """Fit a plane to feet that are down together. Unlike the filter's height, it does not drift when they sink."""
    centre, weight = lie.ZERO, 1e-9
    for leg in range(4):
        centre = lie.add_scaled(centre, vec(c.sums, _POSTURE + 4 * leg + 1), c.sums[_POSTURE + 4 * leg] / dt**2)
        weight += c.sums[_POSTURE + 4 * leg] / dt
    for k in range(5):
        c.plane[k] *= 1 - min(dt / 0.5, 1.0) * min(weight / 2, 1.0)
    for leg in range(4):
        x, y, z = sub(lie.scale(vec(c.sums, _POSTURE + 4 * leg + 1), 1 / dt), lie.scale(centre, 1 / weight))
        moments = (x * x, x * y, y * y, x * z, y * z)
        for k in range(5):
            c.plane[k] += c.sums[_POSTURE + 4 * leg] * moments[k]
    xx, xy, yy = c.plane[0] + 2e-5, c.plane[1], c.plane[2] + 2e-5
    determinant = xx * yy - xy * xy
    return (yy * c.plane[3] - xy * c.plane[4]) / determinant, (xx * c.plane[4] - xy * c.plane[3]) / determinant


@kernel
def _close_frame(c: Record, b: Record, force_in_use: float, dt: float) -> None:
    span = c.summed_s
    c.age_s += span
    slope_x, slope_y = _ground_slope(c, span)
    velocity = lie.scale(vec(c.sums, _VELOCITY), 1 / span)
    climb = velocity[2] + c.sums[_POSITION_UPDATE + 2] / span
    gap = slope_x * velocity[0] + slope_y * velocity[1] - climb
    # Two low-pass stages, to see through the trunk's bounce.
    c.climb_gap[0] = lie.follow(c.climb_gap[0], gap, span, 0.4)
    c.climb_gap[1] = lie.follow(c.climb_gap[1], c.climb_gap[0], span, 1.5)
    c.mean_climb = lie.follow(c.mean_climb, climb, span, 1.5)
    c.mean_slope_x = lie.follow(c.mean_slope_x, slope_x, span, min(c.age_s, 3.0))
    scalars = (
        slope_x,
        slope_y,
        c.climb_gap[0],
        c.climb_gap[1],
        c.mean_climb,
        c.mean_slope_x,
        math.log(b.accel_change + 0.01),
        math.log(b.gyro_change + 1e-4),
        math.log(max(dt, 1e-3)),
        math.log(lie.clamp(b.legs_interval_s, 1e-3, 0.1)),
        force_in_use,
    )
    for i in range(2):
        for k in range(3):
            c.updates[i, k] = c.updates[i, k] * math.exp(-span / UPDATE_TIMES_S[i]) + c.sums[_VELOCITY_UPDATE + k]
            c.sums[_UPDATES + 3 * i + k] = c.updates[i, k] * span
    for k in range(WIDTH):
        c.frame[k] = c.sums[k] / span
        c.sums[k] = 0.0
    for k in range(len(scalars)):
        c.frame[_SCALARS + k] = scalars[k]
    c.summed_s = 0.0


@kernel
def add_to_frame(c: Record, f: Record, b: Record, feet: Record, force_in_use: float, dt: float) -> bool:
    """Average in one filter step; true when `frame` is new."""
    rotation = lie.mat(f.rotation)
    level: Mat = lie.heading(rotation)
    tilt = lie.compose(lie.transpose(level), rotation)
    velocity, turn = vec(f.x, inekf.VELOCITY), vec(f.correction, inekf.ROTATION)
    accel = lie.rotate(tilt, sub(vec(b.mean_accel, 0), vec(f.x, inekf.ACCEL_BIAS)))
    amounts = (  # in the order of FILTER_FEATURES
        lie.scale(lie.transpose(tilt)[2], dt),
        lie.scale(unrotate(level, velocity), dt),
        lie.scale(sub(vec(b.mean_gyro, 0), vec(f.x, inekf.GYRO_BIAS)), dt),
        lie.scale(lie.add_scaled(accel, lie.UP, -lie.GRAVITY_M_S2), dt),
        lie.scale(vec(f.x, inekf.ACCEL_BIAS), dt),
        unrotate(level, turn),
        unrotate(level, add(vec(f.correction, inekf.VELOCITY), cross(turn, velocity))),
        unrotate(level, add(vec(f.correction, inekf.POSITION), cross(turn, vec(f.x, inekf.POSITION)))),
    )
    for k in range(len(amounts)):
        accumulate(c.sums, 3 * k, amounts[k], 1.0)
    for leg in range(4):
        posture, slip = _POSTURE + 4 * leg, _SLIP + 8 * leg
        accumulate(c.sums, posture + 1, lie.rotate(tilt, vec(b.foot, 3 * leg)), dt)
        if feet.planted[leg]:
            foot_velocity = unrotate(level, vec(feet.velocity, 3 * leg))
            c.sums[posture] += dt
            c.sums[slip] += dt * feet.slip[leg]
            c.sums[slip + 1] += dt * feet.trust[leg]
            accumulate(c.sums, slip + 2, foot_velocity, dt)
            accumulate(c.sums, slip + 5, foot_velocity, dt * feet.trust[leg])
    c.summed_s += dt
    c.due_s += dt
    if c.due_s < 1 / RATE_HZ - dt / 2:
        return False
    c.due_s = min(c.due_s - 1 / RATE_HZ, 0.5 / RATE_HZ)
    _close_frame(c, b, force_in_use, dt)
    return True
