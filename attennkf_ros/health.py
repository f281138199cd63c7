"""Judging the estimate after each step, and keeping the pose still when there is nothing to move it by."""

import math

from attennkf_ros import sample, status
from attennkf_ros.filter import feet, inekf, lie, rest, startup
from attennkf_ros.filter.lie import vec
from attennkf_ros.jit import Record, kernel, layout

SETTLE_S = 0.5
LANDING_S = 0.04  # a landing foot is fast on any ground
MAX_SPEED_M_S = 5.0
HEALTH = layout(
    settle_s=float,
    airborne_s=float,
    foot_speed=float,
    network_failed_s=float,
    frozen=bool,
    noisy_s=float,  # for how long the gyro has shown noise; ideal synthetic input never does
    last_imu=6,
    stuck_s=6,
)


@kernel
def _is_measured(s: Record) -> bool:
    """A real sensor never repeats itself for long. Hand-written input does, and has exact zeros."""
    return s.guard.has_varied or abs(s.body.gyro[0] * s.body.gyro[1] * s.body.accel[0] * s.body.accel[1]) > 0


@kernel
def watch_for_freeze(s: Record) -> None:
    """A driver that has lost its robot repeats the last sample, and integrating that would run away."""
    b, unchanged_s = s.body, s.guard.unchanged_s
    moving = lie.norm(vec(b.gyro, 0)) > rest.MAX_GYRO_BIAS_RAD_S or lie.norm(vec(s.filter.x, inekf.VELOCITY)) > 0.1
    # The first long repeat is still integrated, because the output has already been extrapolated that far.
    s.health.frozen = _is_measured(s) and unchanged_s > (s.dt + 1e-6 if moving else 1.0)


@kernel
def observe(s: Record, networks_sound: bool) -> None:
    h, dt, foot_speed = s.health, s.dt, feet.slowest_speed(s.feet, LANDING_S)
    h.airborne_s = h.airborne_s + dt if feet.slowest_speed(s.feet, 0.0) < 0 else 0.0
    h.foot_speed = lie.follow(h.foot_speed, foot_speed, dt, 1.0) if foot_speed >= 0 else h.foot_speed
    h.settle_s = max(h.settle_s - dt, 0.0)
    h.network_failed_s = max(h.network_failed_s - dt, 0.0) if networks_sound else 1.0
    h.noisy_s += dt * (s.body.gyro_change > 1e-5)
    for k in range(6):
        value = s.sample[sample.GYRO + k]
        h.stuck_s[k] = h.stuck_s[k] + dt * (s.rest.leg_motion > 0.15) if value == h.last_imu[k] else 0.0
        h.last_imu[k] = value
    feet.compare_turning(s.turning, s.feet, s.body, s.filter, dt)


@kernel
def flags(s: Record) -> int:
    g, h, P = s.guard, s.health, s.filter.P
    found = (
        status.BAD_SAMPLES * (g.drop_share > 0.2)
        | status.NO_SAMPLES * (g.drops_in_a_row > 25)
        | status.NO_JOINTS * (not s.body.legs_fresh and s.body.legs_dt > 0.15)
    )
    if not s.startup.done:
        return found | status.STARTING | s.startup.refusal
    for k in range(6):
        found |= status.IMU_STUCK * (h.stuck_s[k] > 0.3 and h.noisy_s > 1)
    return (
        found
        | status.SETTLING * (h.settle_s > 0)
        | status.NO_CONTACT * (h.airborne_s > 0.3)
        | status.LEGS_DISAGREE * (h.foot_speed > 0.3 or s.turning.misfit > 0.5)
        | status.MODEL_MISMATCH * (h.foot_speed > 0.55 or s.turning.misfit > 0.7)
        | status.NETWORK_FAILED * (h.network_failed_s > 0)
        | status.REPEATING * (g.unchanged_s > 0.25 and _is_measured(s))
        | status.FROZEN * h.frozen
        | status.FALLEN * (s.filter.rotation[8] < startup.MAX_TILT_COSINE)
        | status.UNCERTAIN * (h.airborne_s > 2 or (h.settle_s == 0 and P[3, 3] + P[4, 4] + P[5, 5] > 0.5**2))
    )


@kernel
def add_doubt(s: Record, distance_m: float, yaw_rad: float) -> None:
    """Widen the pose's covariance for motion that the pose does not show."""
    s.residual.raw_drift_sigma += distance_m
    for k in range(2):
        s.residual.drift_sigma[k] += distance_m
    s.filter.anchor_covariance[5, 5] = (math.sqrt(s.filter.anchor_covariance[5, 5]) + yaw_rad) ** 2


@kernel
def restrain(s: Record, before: lie.Vec, found: int) -> None:
    """Move the origin against any jump since `before`, and against all motion while the filter is lost."""
    f = s.filter
    moved = lie.sub(vec(f.x, inekf.POSITION), before)
    lost = found & (status.UNCERTAIN | status.FALLEN | status.IMU_STUCK)
    allowed_m = 0.0 if lost else 0.01 + min(lie.norm(vec(f.x, inekf.VELOCITY)) + 1, MAX_SPEED_M_S) * s.dt
    excess_m = lie.norm(moved) - allowed_m
    if excess_m > 0:
        lie.accumulate(f.origin, 0, moved, -excess_m / lie.norm(moved))
        add_doubt(s, min(excess_m, 1.0), 0.0)
