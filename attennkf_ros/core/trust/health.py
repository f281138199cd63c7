"""Status flags for input that is frozen, stuck, late or missing, and for an InEKF that has diverged."""

from typing import Annotated

from attennkf_ros.core import flags, sample
from attennkf_ros.core.arrays import Floats
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record
from attennkf_ros.core.filter import inekf
from attennkf_ros.core.filter.body import LOST_JOINTS_S, Body
from attennkf_ros.core.filter.motion import AIRBORNE, CARRIED, FALLEN, Motion
from attennkf_ros.core.filter.rest import LEGS_MOVE_M_S, QUIET_RAD_S, TRUNK_MOVES_M_S, Rest
from attennkf_ros.core.filter.startup import MAX_TILT_COSINE
from attennkf_ros.core.intake.guard import Guard
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import vec

SETTLE_S = 0.5  # a stride or more, in which the legs correct tilt and velocity
LATE_S = 0.4  # a stride. A quarter of it clears the flag, so that the status does not flap.
LOST_CONTACT_S = 2.0  # as long as the IMU alone is of use
MAX_VELOCITY_SIGMA_M_S = 0.5  # as large as a walking speed
NETWORK_FAILED_S = 1.0  # so that /odom_status, at 1 Hz, shows it
MAX_DROP_SHARE = 0.2
MAX_DROPS_IN_A_ROW = 25  # 50 ms at 500 Hz
REPEATING_S = 0.25  # well beyond Unitree's slowest refresh of 20 ms
FROZEN_AT_REST_S = 1.0
MOVING_M_S = 0.1  # beyond a standing robot's sway
IMU_CHANNELS, CHANNELS = sample.Q - sample.GYRO, sample.DQ - sample.GYRO  # the IMU's, then the joint angles too
IMU_STUCK_S = 0.3  # a stride of a fast trot. A joint may hold still for two.
NOISY_S = 1.0
NOISY_GYRO_CHANGE = 1e-5  # a mean square of change between samples that any real IMU exceeds
NOISY_ACCEL_CHANGE = 1e-2  # likewise


class Health(Record):
    settle_s: float  # still to go
    network_failed_s: float  # for which that is still reported
    late: bool
    frozen: bool
    noisy_s: float  # for how long the IMU has shown noise; ideal synthetic input never does
    last_values: Annotated[Floats, CHANNELS]
    stuck_s: Annotated[Floats, CHANNELS]
    stuck: int  # flags


@kernel
def _is_measured(guard: Guard, body: Body) -> bool:
    """A real sensor never repeats itself for long. Hand-written input does, and has exact zeros."""
    return guard.has_varied or abs(body.gyro[0] * body.gyro[1] * body.accel[0] * body.accel[1]) > 0


@kernel
def watch_for_freeze(health: Health, guard: Guard, body: Body, ekf: inekf.Filter, dt: float) -> None:
    """A driver that has lost its robot repeats the last sample, and integrating that would run away."""
    moving = lie.norm(vec(body.gyro)) > QUIET_RAD_S or lie.norm(inekf.velocity(ekf)) > MOVING_M_S
    # The first long repeat is still integrated, because the output has already been extrapolated that far.
    health.frozen = _is_measured(guard, body) and guard.unchanged_s > (dt + 1e-6 if moving else FROZEN_AT_REST_S)


@kernel
def watch_for_stuck(health: Health, body: Body, rest: Rest, row: sample.Row, dt: float) -> None:
    if body.gyro_change > NOISY_GYRO_CHANGE or body.accel_change > NOISY_ACCEL_CHANGE:
        health.noisy_s += dt
    health.stuck = 0
    for k in range(CHANNELS):
        value, is_joint = row[sample.GYRO + k], k >= IMU_CHANNELS
        should_change = rest.leg_motion_m_s > LEGS_MOVE_M_S and (
            not is_joint or rest.trunk_motion_m_s > TRUNK_MOVES_M_S
        )
        if value != health.last_values[k]:
            health.stuck_s[k] = 0.0
        elif should_change:
            health.stuck_s[k] += dt
        health.last_values[k] = value
        if health.stuck_s[k] > (1 + is_joint) * IMU_STUCK_S and health.noisy_s > NOISY_S:
            health.stuck |= flags.JOINT_STUCK if is_joint else flags.IMU_STUCK


@kernel
def count_time(health: Health, lag_s: float, network_failed: bool, dt: float) -> None:
    health.late = lag_s > (LATE_S / 4 if health.late else LATE_S)
    health.settle_s = max(health.settle_s - dt, 0.0)
    health.network_failed_s = NETWORK_FAILED_S if network_failed else max(health.network_failed_s - dt, 0.0)


@kernel
def input_flags(guard: Guard, body: Body) -> int:
    return (
        (flags.BAD_SAMPLES if guard.drop_share > MAX_DROP_SHARE else 0)
        | (flags.NO_SAMPLES if guard.drops_in_a_row > MAX_DROPS_IN_A_ROW else 0)
        | (flags.NO_JOINTS if not body.legs_fresh and body.legs_dt > LOST_JOINTS_S else 0)
    )


@kernel
def running_flags(health: Health, guard: Guard, body: Body, ekf: inekf.Filter, motion: Motion) -> int:
    """Those that need a filter which has started."""
    uncertain = health.settle_s == 0 and inekf.velocity_variance(ekf) > MAX_VELOCITY_SIGMA_M_S**2
    return (
        health.stuck
        | (flags.SETTLING if health.settle_s > 0 else 0)
        | (flags.NO_CONTACT if motion.mode == AIRBORNE else 0)
        | (flags.CARRIED if motion.mode == CARRIED else 0)
        | (flags.LATE_SAMPLES if health.late else 0)
        | (flags.NETWORK_FAILED if health.network_failed_s > 0 else 0)
        | (flags.REPEATING if guard.unchanged_s > REPEATING_S and _is_measured(guard, body) else 0)
        | (flags.FROZEN if health.frozen else 0)
        | (flags.FALLEN if motion.mode == FALLEN else 0)
        | (flags.UPSIDE_DOWN if lie.mat(ekf.rotation)[2][2] < -MAX_TILT_COSINE else 0)
        | (flags.UNCERTAIN if motion.airborne_s > LOST_CONTACT_S or uncertain else 0)
    )
