"""AttenNC's input: averages over its own 50 Hz clock, so that they mean the same at any input rate.

Vectors are in the heading frame (level, x under the nose). Nothing shows absolute position or yaw.
"""

import math

import numpy as np

from attennkf_ros.core.compiler.jit import Record, kernel, layout
from attennkf_ros.core.filter import inekf
from attennkf_ros.core.ground import plane as ground
from attennkf_ros.core.ground.stance import Stance
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.kinematics import LEGS
from attennkf_ros.core.maths.lie import Mat, accumulate, add, cross, sub, unrotate, vec


def _xyz(*names: str) -> list[str]:
    return [f"{name}_{axis}" for name in names for axis in "xyz"]


RATE_HZ = 50
FILTER_FEATURES = [
    *_xyz("body_up", "velocity", "angular_velocity", "acceleration", "accel_bias"),
    *_xyz("rotation_update", "velocity_update", "position_update"),  # posterior minus prior, per second
    *ground.FEATURES,
    "log_accel_change",
    "log_gyro_change",
    "log_sample_period",
    "log_joint_period",
    "force_in_use",
    *_xyz("recent_update", "older_update"),  # fading sums; the velocity less these is what the IMU alone says
    *(f"{leg}_{name}" for leg in LEGS for name in ("contact", *_xyz("position"))),
]
SLIP_NAMES = ("slip_level", "trust", *_xyz("velocity", "trusted_velocity", "give_velocity"))
FEATURES = FILTER_FEATURES + [f"{leg}_{name}" for leg in LEGS for name in SLIP_NAMES]
WIDTH, _SLIP_WIDTH = len(FEATURES), len(SLIP_NAMES)
UPDATE_TIMES_S = (0.06, 0.3)
_VELOCITY, _SPIN, _VELOCITY_UPDATE, _POSITION_UPDATE, _UPDATES = (
    FEATURES.index(f"{name}_x")
    for name in ("velocity", "angular_velocity", "velocity_update", "position_update", "recent_update")
)
_GROUND, _SCALARS, _POSTURE, _SLIP = map(FEATURES.index, ("plane_x", "log_accel_change", "FR_contact", "FR_slip_level"))

FRAMES = layout(
    frame=np.dtype(("f4", WIDTH)),  # the network's input
    sums=WIDTH,
    summed_s=float,
    due_s=float,
    updates=(2, 3),
    stance=Stance.dtype,
    ground=ground.GROUND,
)


@kernel
def _close_frame(c: Record, b: Record, feet: Record, force_in_use: float, dt: float) -> None:
    span, stance = c.summed_s, c.stance
    for leg in range(4):
        foot = stance.feet[leg]
        foot.share, foot.stance_s = c.sums[_POSTURE + 4 * leg] / span, feet.stance_s[leg]
        lie.put(foot.position, 0, lie.scale(vec(c.sums, _POSTURE + 4 * leg + 1), 1 / span))
        lie.put(foot.velocity, 0, lie.scale(vec(c.sums, _SLIP + _SLIP_WIDTH * leg + 2), 1 / span))
    lie.put(stance.velocity, 0, lie.scale(add(vec(c.sums, _VELOCITY), vec(c.sums, _POSITION_UPDATE)), 1 / span))
    lie.put(stance.spin, 0, lie.scale(vec(c.sums, _SPIN), 1 / span))
    stance.turn_rad, stance.span_s = c.sums[_SPIN + 2], span
    scalars = (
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
    ground.update(c.ground, stance, c.frame[_GROUND:])
    c.summed_s = 0.0


@kernel
def add_to_frame(c: Record, f: Record, b: Record, feet: Record, force_in_use: float, dt: float, busy: bool) -> bool:
    """Average in one filter step; true when `frame` is new. At high rates that waits for a step which is not `busy`."""
    rotation = lie.mat(f.rotation)
    level: Mat = lie.heading(rotation)
    tilt = lie.compose(lie.transpose(level), rotation)
    velocity, turn = vec(f.x, inekf.VELOCITY), vec(f.correction, inekf.ROTATION)
    accel = lie.rotate(tilt, sub(vec(b.mean_accel, 0), vec(f.x, inekf.ACCEL_BIAS)))
    amounts = (  # in the order of FILTER_FEATURES
        lie.scale(lie.transpose(tilt)[2], dt),
        lie.scale(unrotate(level, velocity), dt),
        lie.scale(lie.rotate(tilt, sub(vec(b.mean_gyro, 0), vec(f.x, inekf.GYRO_BIAS))), dt),
        lie.scale(lie.add_scaled(accel, lie.UP, -lie.GRAVITY_M_S2), dt),
        lie.scale(vec(f.x, inekf.ACCEL_BIAS), dt),
        unrotate(level, turn),
        unrotate(level, add(vec(f.correction, inekf.VELOCITY), cross(turn, velocity))),
        unrotate(level, add(vec(f.correction, inekf.POSITION), cross(turn, vec(f.x, inekf.POSITION)))),
    )
    for k in range(len(amounts)):
        accumulate(c.sums, 3 * k, amounts[k], 1.0)
    for leg in range(4):
        posture, slip = _POSTURE + 4 * leg, _SLIP + _SLIP_WIDTH * leg
        accumulate(
            c.sums, posture + 1, lie.rotate(tilt, sub(vec(b.foot, 3 * leg), vec(feet.give.legs[leg].sag, 0))), dt
        )
        if feet.planted[leg]:
            foot_velocity = unrotate(level, vec(feet.velocity, 3 * leg))
            c.sums[posture] += dt
            c.sums[slip] += dt * feet.slip[leg]
            c.sums[slip + 1] += dt * feet.trust[leg]
            accumulate(c.sums, slip + 2, foot_velocity, dt)
            accumulate(c.sums, slip + 5, foot_velocity, dt * feet.trust[leg])
            sagged = lie.rotate(tilt, vec(feet.give.legs[leg].step, 0))
            accumulate(c.sums, slip + 8, sagged, dt / max(b.legs_interval_s, dt))
    c.summed_s += dt
    c.due_s += dt
    if c.due_s < 1 / RATE_HZ - dt / 2 or (busy and dt < 0.003):
        return False
    c.due_s = min(c.due_s - 1 / RATE_HZ, 0.5 / RATE_HZ)
    _close_frame(c, b, feet, force_in_use, dt)
    return True
