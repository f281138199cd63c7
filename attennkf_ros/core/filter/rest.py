"""Detects rest from the IMU and the joint angles, by comparing each with its own low-passed value.

Still joints and a still IMU mean that the robot is at rest. Still joints and a moving IMU mean that it is carried.
A lean on planted feet moves the joints, so it is neither.
"""

from collections.abc import Sequence
from typing import Annotated

from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record, Vec3
from attennkf_ros.core.filter import inekf
from attennkf_ros.core.filter.body import Body
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import low_pass, low_pass_vec, norm, sub, vec

QUIET_FOR_S = 0.2  # longer than any pause within a stride
GYRO_TIME_S, ACCEL_TIME_S, JOINT_TIME_S = 0.03, 0.05, 0.02  # of the smoothing that removes noise
MEAN_GYRO_TIME_S, MEAN_ACCEL_TIME_S = 10.0, 1.0  # short enough to follow warming and a sagging trunk
SAG_TIME_S, JOINT_BAND_RAD = 2.0, 0.004  # sagging over minutes is still rest
STILL_TIME_S, STILL_BAND_RAD = 0.3, 0.015  # a lift's start loads the legs by about this much
# 3.4 deg/s covers an uncalibrated MEMS gyro; the others, its smoothed noise.
MAX_GYRO_BIAS_RAD_S, STEADY_RAD_S, LEARNT_RAD_S = 0.06, 0.018, 0.01
QUIET_M_S2, GRAVITY_BAND_M_S2 = 0.35, 0.8  # above the noise and the bias of a standing robot's accelerometer
BIAS_SIGMAS, LEAST_BIAS_RAD_S = 3.0, 1e-3  # the latter keeps a long rest from reacting to its own noise

# The trunk's and the legs' motion, in rough m/s. The legs' fades more slowly, so that a stop is not taken for a carry.
TRUNK_RADIUS_M, SWAY_S, SWAY_TIME_S, TRUNK_TIME_S = 0.25, 0.2, 0.25, 0.15
LINK_M, MAX_JOINT_RAD_S, LEG_TIME_S = 0.2, 3.0, 0.35
TRUNK_MOVES_M_S, LEGS_MOVE_M_S = 0.07, 0.15
LIMP_SHARE, LIMP_M_S, FRESH_JOINTS_S = 0.2, 0.1, 0.1


class Joint(Record):
    """Its angle, smoothed over three spans."""

    smooth_rad: float
    still_rad: float
    sagged_rad: float


class Rest(Record):
    joints: Annotated[Sequence[Joint], 12]  # in the order of a sample
    gyro: Vec3
    accel: Vec3
    mean_gyro: Vec3  # since the quiet began
    mean_accel: Vec3
    settled_accel: Vec3
    quiet_s: float
    trunk_motion_m_s: float
    leg_motion_m_s: float
    legs_still: bool
    at_rest: bool
    carried: bool
    bias_learnt: bool
    warm: bool  # the first sample fills the filters


@kernel
def _imu_is_quiet(rest: Rest, body: Body, bias_rad_s: lie.Vec, dt: float) -> bool:
    low_pass_vec(rest.gyro, vec(body.gyro), dt, GYRO_TIME_S if rest.warm else 0.0)
    low_pass_vec(rest.accel, vec(body.accel), dt, ACCEL_TIME_S if rest.warm else 0.0)
    low_pass_vec(rest.mean_gyro, vec(body.gyro), dt, min(rest.quiet_s, MEAN_GYRO_TIME_S))
    low_pass_vec(rest.mean_accel, vec(body.accel), dt, min(rest.quiet_s, MEAN_ACCEL_TIME_S))
    gyro, accel = vec(rest.gyro), vec(rest.accel)
    # Until the bias is known, a larger reading may be it, if it is steady.
    steady = not rest.bias_learnt and norm(sub(gyro, vec(rest.mean_gyro))) < STEADY_RAD_S
    return (
        min(norm(gyro), norm(sub(gyro, bias_rad_s))) < (2 * MAX_GYRO_BIAS_RAD_S if steady else MAX_GYRO_BIAS_RAD_S)
        and norm(sub(accel, vec(rest.mean_accel))) < QUIET_M_S2
        and abs(norm(accel) - lie.GRAVITY_M_S2) < GRAVITY_BAND_M_S2
    )


@kernel
def _legs_are_quiet(rest: Rest, body: Body, dt: float) -> bool:
    quiet, fastest_rad_s, rest.legs_still = True, 0.0, True
    for j in range(12):
        joint, angle_rad = rest.joints[j], body.legs[j // 3].q[j % 3]
        fastest_rad_s = max(fastest_rad_s, abs(angle_rad - joint.smooth_rad) / (JOINT_TIME_S + dt))
        joint.smooth_rad = low_pass(joint.smooth_rad, angle_rad, dt, JOINT_TIME_S if rest.warm else 0.0)
        joint.sagged_rad = low_pass(joint.sagged_rad, joint.smooth_rad, dt, SAG_TIME_S if rest.quiet_s > 0 else 0.0)
        joint.still_rad = low_pass(joint.still_rad, joint.smooth_rad, dt, STILL_TIME_S if rest.warm else 0.0)
        quiet &= abs(joint.smooth_rad - joint.sagged_rad) < JOINT_BAND_RAD
        rest.legs_still &= abs(joint.smooth_rad - joint.still_rad) < STILL_BAND_RAD
    motion_m_s = LINK_M * min(fastest_rad_s, MAX_JOINT_RAD_S) if rest.warm else 0.0
    rest.leg_motion_m_s = low_pass(rest.leg_motion_m_s, motion_m_s, dt, LEG_TIME_S)
    return quiet


@kernel
def watch(rest: Rest, body: Body, bias_rad_s: lie.Vec, dt: float) -> None:
    quiet = _imu_is_quiet(rest, body, bias_rad_s, dt) & _legs_are_quiet(rest, body, dt)
    rest.quiet_s = rest.quiet_s + dt if quiet else 0.0
    rest.at_rest = rest.quiet_s >= QUIET_FOR_S
    rest.bias_learnt |= rest.at_rest and norm(sub(vec(rest.mean_gyro), bias_rad_s)) < LEARNT_RAD_S

    low_pass_vec(rest.settled_accel, vec(body.accel), dt, SWAY_TIME_S if rest.warm else 0.0)
    motion_m_s = TRUNK_RADIUS_M * norm(vec(rest.gyro)) + SWAY_S * norm(sub(vec(rest.accel), vec(rest.settled_accel)))
    rest.trunk_motion_m_s = low_pass(rest.trunk_motion_m_s, motion_m_s, dt, TRUNK_TIME_S)
    limp = rest.leg_motion_m_s < min(LIMP_SHARE * rest.trunk_motion_m_s, LIMP_M_S) and body.legs_dt < FRESH_JOINTS_S
    rest.carried, rest.warm = limp and rest.trunk_motion_m_s > TRUNK_MOVES_M_S, True


@kernel
def interrupt(rest: Rest) -> None:
    rest.quiet_s, rest.at_rest = 0.0, False


@kernel
def admit_gyro_bias(rest: Rest, ekf: inekf.Filter, gyro_noise: float) -> None:
    """A bias that rest contradicts is less certain than its variance says, so widen that."""
    for k in range(3):
        index = inekf.GYRO_BIAS + k
        gap_rad_s = rest.mean_gyro[k] - ekf.x[index]
        variance = ekf.P[index, index] + gyro_noise**2 / min(rest.quiet_s, MEAN_GYRO_TIME_S)
        if gap_rad_s**2 > BIAS_SIGMAS**2 * variance + LEAST_BIAS_RAD_S**2:
            ekf.P[index, index] = gap_rad_s**2
