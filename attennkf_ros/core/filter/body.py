"""One sample, brought into the body frame: calibrated IMU values and where the feet are."""

import math

from attennkf_ros.core import sample
from attennkf_ros.core.compiler.jit import Array, Record, kernel, layout
from attennkf_ros.core.filter import recent
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.kinematics import calf_rotation, foot_and_jacobian, foot_force
from attennkf_ros.core.maths.lie import add, add_scaled, cross, put, rotate, scale, sub, unrotate, vec

MAX_JOINT_HOLD_S = 0.025  # angles unchanged for longer than this are a still leg, not a held sample
MAX_JOINT_AGE_S = 0.06

BODY = layout(
    gyro=3,
    accel=3,
    mean_gyro=3,  # over the interval that ends at this sample
    mean_accel=3,
    gyro_change=float,  # mean square of the change between samples
    accel_change=float,
    legs_fresh=bool,
    legs_known=bool,  # the sample before this one had joints too
    legs_dt=float,  # since the joints were last fresh
    legs_interval_s=float,  # between the last two fresh joint samples
    joint_t=float,
    joint_age_s=float,
    recent=recent.Recent.dtype,
    q=12,
    foot=12,
    foot_velocity=12,  # relative to the body's origin, including the body's rotation
    calf_turn=12,  # against the trunk, since the joints were last fresh
    torque_force=12,  # the ground's force on each foot according to the joint torques, N
    knee_arc=12,  # each foot's motion per radian of its knee
)


@kernel
def read_imu(b: Record, params: Record, row: Array, dt: float) -> None:
    """dt is zero for the first sample after a gap."""
    mount, raw, gain = lie.mat(params.imu_rotation), vec(row, sample.GYRO), vec(params.gyro_scale, 0)
    gyro = rotate(mount, (raw[0] * gain[0], raw[1] * gain[1], raw[2] * gain[2]))
    accel = rotate(mount, vec(row, sample.ACCEL))
    gyro_step, accel_step = sub(gyro, vec(b.gyro, 0)), sub(accel, vec(b.accel, 0))
    put(b.mean_gyro, 0, add_scaled(gyro, gyro_step, -0.5))
    put(b.mean_accel, 0, add_scaled(accel, accel_step, -0.5))
    b.gyro_change = lie.follow(b.gyro_change, lie.dot(gyro_step, gyro_step) / 3, dt, 0.01)
    b.accel_change = lie.follow(b.accel_change, lie.dot(accel_step, accel_step) / 3, dt, 0.01)
    put(b.gyro, 0, gyro)
    put(b.accel, 0, accel)


@kernel
def read_legs(b: Record, params: Record, row: Array, dt: float, usable: bool, changed: bool) -> None:
    """Run the kinematics if the joints are new."""
    recent.add_sample(b.recent, row[sample.T], dt)
    b.legs_dt = dt if b.legs_fresh else b.legs_dt + dt
    joint_t = row[sample.JOINT_T] if math.isfinite(row[sample.JOINT_T]) else row[sample.T]
    held = not changed and (b.legs_dt < MAX_JOINT_HOLD_S or joint_t == b.joint_t)
    b.legs_fresh = usable and not held
    if not b.legs_fresh:
        return
    age_s = recent.age_of(b.recent, joint_t)
    b.legs_fresh = abs(age_s) < MAX_JOINT_AGE_S
    if not b.legs_fresh:
        return
    age_s += params.joint_delay
    interval = max(b.legs_dt + b.joint_age_s - age_s, 0.25 * b.legs_dt)
    b.legs_known = 0 < interval < 0.13
    b.legs_interval_s, b.joint_t, b.joint_age_s = b.legs_dt, joint_t, age_s
    for leg in range(4):
        start = 3 * leg
        q = vec(row, sample.Q + start)
        moved = sub(q, vec(b.q, start)) if b.legs_known else lie.ZERO
        put(b.q, start, q)
        foot, jacobian, knee_axis = foot_and_jacobian(params.geometry, leg, q)
        foot = sub(foot, vec(params.imu_position, 0))
        put(b.foot, start, foot)
        dq = scale(moved, 1 / interval) if b.legs_known else lie.ZERO
        put(b.foot_velocity, start, add(unrotate(jacobian, dq), cross(vec(b.gyro, 0), foot)))
        put(b.calf_turn, start, calf_rotation(knee_axis, moved))
        put(b.torque_force, start, foot_force(jacobian, vec(row, sample.TAU + start)))
        put(b.knee_arc, start, jacobian[2])


@kernel
def carry_feet(b: Record) -> None:
    """Bring fresh feet from the joints' instant to the IMU's."""
    if b.joint_age_s:
        turned, moved = recent.motion_since(b.recent, b.joint_age_s)
        for leg in range(4):
            put(b.foot, 3 * leg, recent.carried(vec(b.foot, 3 * leg), turned, moved))
