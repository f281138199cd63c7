"""Judging the estimate after each step, and keeping the pose still when there is nothing to move it by."""

from attennkf_ros import status
from attennkf_ros.core import sample
from attennkf_ros.core.compiler.jit import Record, kernel, layout
from attennkf_ros.core.filter import inekf, rest, startup
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import vec
from attennkf_ros.core.trust import bound, witness

SETTLE_S = 0.5
LATE_S = 0.4
STUCK_S = 0.3
CHANNELS = 18  # the IMU's six, then the joint angles
MAX_SPEED_M_S = 5.0
HEALTH = layout(
    settle_s=float,
    airborne_s=float,
    late=bool,
    stuck=int,
    network_failed_s=float,
    frozen=bool,
    noisy_s=float,  # for how long the gyro has shown noise; ideal synthetic input never does
    last_values=CHANNELS,
    stuck_s=CHANNELS,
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
    h, dt, planted = s.health, s.dt, s.feet.planted
    h.airborne_s = 0.0 if planted[0] + planted[1] + planted[2] + planted[3] else h.airborne_s + dt
    h.late = s.guard.clock.lag_s > (LATE_S / 4 if h.late else LATE_S)
    h.settle_s = max(h.settle_s - dt, 0.0)
    h.network_failed_s = max(h.network_failed_s - dt, 0.0) if networks_sound else 1.0
    h.noisy_s += dt * (s.body.gyro_change > 1e-5 or s.body.accel_change > 1e-2)
    legs_move, h.stuck = s.rest.leg_motion > 0.15, 0
    for k in range(CHANNELS):
        value, is_joint = s.sample[sample.GYRO + k], k >= 6
        should_change = legs_move and (not is_joint or s.rest.trunk_motion > 0.07)
        h.stuck_s[k] = h.stuck_s[k] + dt * should_change if value == h.last_values[k] else 0.0
        h.last_values[k] = value
        if h.stuck_s[k] > STUCK_S * (1 + is_joint) and h.noisy_s > 1:
            h.stuck |= status.JOINT_STUCK if is_joint else status.IMU_STUCK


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
    return (
        found
        | status.SETTLING * (h.settle_s > 0)
        | status.NO_CONTACT * (h.airborne_s > 0.3)
        | h.stuck
        | witness.verdict(s.witness)
        | status.LATE_SAMPLES * h.late
        | status.RIDING * (s.ride.speed_m_s > 0)
        | status.NETWORK_FAILED * (h.network_failed_s > 0)
        | status.REPEATING * (g.unchanged_s > 0.25 and _is_measured(s))
        | status.FROZEN * h.frozen
        | status.FALLEN * (s.filter.rotation[8] < startup.MAX_TILT_COSINE)
        | status.UNCERTAIN * (h.airborne_s > 2 or (h.settle_s == 0 and P[3, 3] + P[4, 4] + P[5, 5] > 0.5**2))
    )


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
        bound.add_unseen(s.bound, min(excess_m, 1.0), 0.0)
