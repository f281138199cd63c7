"""Brings one sample into the body frame, which has the base's axes and the IMU's origin.

The IMU's values are scaled and rotated by its calibration. Forward kinematics give each foot's position f(q) and its
velocity J(q) dq + w x f(q), where dq is the change of the joint angles over their own interval.
"""

import math
from collections.abc import Sequence
from typing import Annotated

from attennkf_ros.core import sample
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record, Vec3
from attennkf_ros.core.filter import inekf, recent
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.kinematics import calf_rotation, foot_and_jacobian, foot_force
from attennkf_ros.core.maths.lie import add, add_scaled, cross, put, rotate, scale, sub, unrotate, vec, vec_at
from attennkf_ros.core.params import Params

MAX_JOINT_HOLD_S = 0.025  # angles unchanged for longer than this are a still leg, not a held sample
MAX_JOINT_AGE_S = 0.06  # three samples of the slowest stream, at 50 Hz
MAX_JOINT_INTERVAL_S = 0.13  # just over the longest interval that is integrated, guard.MAX_STEP_S
LEAST_INTERVAL_SHARE = 0.25  # of the IMU's, however the joints' own stamps bunch
LOST_JOINTS_S = 0.15  # half a stride, in which any foot may have been lifted
ROUGHNESS_TIME_S = 0.01  # about as long as the shock of a touchdown
GLITCH_M_S2, LONGEST_GLITCH_S = 3.0, 0.07  # more than any lift or vehicle gives at once; three samples at 50 Hz
LEAST_GYRO_RAD_S = 0.003  # of one sample: under any MEMS gyro's, and more than an ideal simulator's
WILD_JOINT_RAD_S = 100.0  # over three times the no-load speed of a Go1's motors
AGREEMENT_TIME_S = 1.0  # two strides or more
MAX_VELOCITY_RATIO = 1.5  # wider than a driver's smoothing and delay explain, and narrower than any wrong unit


class Leg(Record):
    q: Vec3  # hip, thigh and calf angles, rad
    foot_body: Vec3
    swing_velocity_body: Vec3  # from the joints alone, for a controller
    given_power: float  # mean square of the driver's joint velocity
    common_power: float  # mean product of that and the angles' rate of change
    foot_velocity_body: Vec3  # relative to the body's origin, including the body's rotation
    calf_turn_body: Vec3  # against the trunk, since the joints were last fresh
    torque_force_n: Vec3  # the ground's force on the foot according to the joint torques
    knee_arc_body: Vec3  # the foot's motion per radian of the knee


class Body(Record):
    gyro: Vec3
    accel: Vec3
    mean_gyro: Vec3  # over the interval that ends at this sample
    mean_accel: Vec3
    gyro_change: float  # mean square of the change between samples
    accel_change: float
    glitch_s: float  # since the accelerometer of a robot at rest went wild
    withheld_m_s: Vec3  # the velocity that it has implied meanwhile
    released_m_s: Vec3  # that, in the one step at which it proves real
    legs: Annotated[Sequence[Leg], 4]
    legs_fresh: bool
    legs_known: bool  # the sample before this one had joints too
    legs_dt: float  # since the joints were last fresh
    legs_interval_s: float  # between the last two fresh joint samples
    joint_stamp_s: float  # infinite after a gap
    joint_age_s: float  # how long before the IMU's sample the joints were measured
    recent: recent.Recent


@kernel
def forget_joints(body: Body) -> None:
    body.joint_stamp_s, body.legs_dt, body.legs_fresh = math.inf, 0.0, True


@kernel
def _without_glitch(body: Body, accel: lie.Vec, at_rest: bool, resting_accel: lie.Vec, dt: float) -> lie.Vec:
    """A jolt at rest is held back. It was real if it lasts, or if the joints or the gyro soon end the rest."""
    jolted = at_rest and lie.norm(sub(accel, resting_accel)) > GLITCH_M_S2
    body.glitch_s += dt if jolted or body.glitch_s else 0.0
    put(body.released_m_s, lie.ZERO)
    if body.glitch_s >= LONGEST_GLITCH_S or not at_rest:
        put(body.released_m_s, vec(body.withheld_m_s) if jolted or not at_rest else lie.ZERO)
        put(body.withheld_m_s, lie.ZERO)
        body.glitch_s *= jolted
    elif jolted:
        lie.accumulate(body.withheld_m_s, sub(accel, resting_accel), dt)
        return resting_accel
    return accel


@kernel
def read_imu(body: Body, params: Params, row: sample.Row, dt: float, at_rest: bool, resting_accel: lie.Vec) -> None:
    """dt is zero for the first sample after a gap."""
    mount, raw, gain = lie.mat(params.imu_rotation), vec_at(row, sample.GYRO), vec(params.gyro_scale)
    gyro = rotate(mount, (raw[0] * gain[0], raw[1] * gain[1], raw[2] * gain[2]))
    accel = rotate(mount, vec_at(row, sample.ACCEL))
    accel = _without_glitch(body, accel, at_rest, resting_accel, dt)
    gyro_step, accel_step = sub(gyro, vec(body.gyro)), sub(accel, vec(body.accel))
    put(body.mean_gyro, add_scaled(gyro, gyro_step, -0.5))
    put(body.mean_accel, add_scaled(accel, accel_step, -0.5))
    body.gyro_change = lie.low_pass(body.gyro_change, lie.dot(gyro_step, gyro_step) / 3, dt, ROUGHNESS_TIME_S)
    body.accel_change = lie.low_pass(body.accel_change, lie.dot(accel_step, accel_step) / 3, dt, ROUGHNESS_TIME_S)
    put(body.gyro, gyro)
    put(body.accel, accel)


@kernel
def gyro_noise_rad2_s(body: Body, dt: float) -> float:
    """The density of the gyro's white noise, as its samples show it while the trunk is still."""
    return (0.5 * body.gyro_change + LEAST_GYRO_RAD_S**2) * dt


@kernel
def imu_noise(body: Body, params: Params, dt: float) -> inekf.Noise:
    """Motion between samples goes unseen; the rougher the signal and the longer the step, the more so."""
    return inekf.Noise(
        params.gyro_noise**2 + params.gyro_roughness**2 * body.gyro_change * dt,
        params.accel_noise**2 + params.accel_roughness**2 * body.accel_change * dt,
        params.gyro_bias_walk**2,
        params.accel_bias_walk**2,
    )


@kernel
def read_legs(body: Body, params: Params, row: sample.Row, dt: float, usable: bool, changed: bool) -> None:
    """Run the kinematics if the joints are new."""
    recent.add_sample(body.recent, row[sample.T], dt)
    body.legs_dt = dt if body.legs_fresh else body.legs_dt + dt
    stamp_s = row[sample.JOINT_T] if math.isfinite(row[sample.JOINT_T]) else row[sample.T]
    held = not changed and (body.legs_dt < MAX_JOINT_HOLD_S or stamp_s == body.joint_stamp_s)
    age_s = recent.age_of(body.recent, stamp_s) if usable and not held else math.inf
    body.legs_fresh = abs(age_s) < MAX_JOINT_AGE_S
    if not body.legs_fresh:
        return
    age_s += params.joint_delay
    interval_s = max(body.legs_dt + body.joint_age_s - age_s, LEAST_INTERVAL_SHARE * body.legs_dt)
    body.legs_known = math.isfinite(body.joint_stamp_s) and 0 < interval_s < MAX_JOINT_INTERVAL_S
    body.legs_interval_s, body.joint_stamp_s, body.joint_age_s = body.legs_dt, stamp_s, age_s
    for index in range(4):
        leg, q = body.legs[index], sample.of_leg(row, sample.Q, index)
        moved = sub(q, vec(leg.q)) if body.legs_known else lie.ZERO
        dq = scale(moved, 1 / interval_s) if body.legs_known else lie.ZERO
        foot_base, jacobian, axes = foot_and_jacobian(params.geometry, index, q)
        foot_body = sub(foot_base, vec(params.imu_position))
        put(leg.q, q)
        put(leg.foot_body, foot_body)
        given = sample.of_leg(row, sample.DQ, index)
        put(leg.swing_velocity_body, unrotate(jacobian, _joint_velocity(leg, given, dq, body.legs_dt)))
        put(leg.foot_velocity_body, add(unrotate(jacobian, dq), cross(vec(body.gyro), foot_body)))
        put(leg.calf_turn_body, calf_rotation(axes, moved))
        put(leg.torque_force_n, foot_force(jacobian, sample.of_leg(row, sample.TAU, index)))
        put(leg.knee_arc_body, jacobian[2])


@kernel
def _joint_velocity(leg: Leg, given: lie.Vec, differenced: lie.Vec, dt: float) -> lie.Vec:
    """The driver's, unless the angles have shown it to be zeros or of another unit, sign or order."""
    if not lie.norm(given) < WILD_JOINT_RAD_S:
        return differenced
    leg.given_power = lie.low_pass(leg.given_power, lie.dot(given, given), dt, AGREEMENT_TIME_S)
    leg.common_power = lie.low_pass(leg.common_power, lie.dot(given, differenced), dt, AGREEMENT_TIME_S)
    agrees = leg.given_power / MAX_VELOCITY_RATIO < leg.common_power < leg.given_power * MAX_VELOCITY_RATIO
    return given if agrees else differenced


@kernel
def retime_feet(body: Body) -> None:
    """Bring fresh feet from the joints' instant to the IMU's."""
    if body.joint_age_s:
        turned_body, moved_body = recent.motion_since(body.recent, body.joint_age_s)
        for index in range(4):
            foot_body = body.legs[index].foot_body
            put(foot_body, recent.after_motion(vec(foot_body), turned_body, moved_body))
