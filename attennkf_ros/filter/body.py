"""One sample, brought into the body frame: calibrated IMU values and where the feet are."""

import math

from attennkf_ros import sample
from attennkf_ros.filter import lie
from attennkf_ros.filter.kinematics import calf_rotation, foot_and_jacobian, foot_force
from attennkf_ros.filter.lie import add, add_scaled, cross, put, rotate, scale, sub, unrotate, vec
from attennkf_ros.jit import Array, Record, kernel, layout

MAX_JOINT_HOLD_S = 0.025  # angles unchanged for longer than this are a still leg, not a held sample
MAX_JOINT_AGE_S = 0.06
MAX_JOINT_SPEED_RAD_S = 50.0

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
    """Run the kinematics if the joints are new, after carrying them to the IMU's instant."""
    b.legs_dt = dt if b.legs_fresh else b.legs_dt + dt
    t = row[sample.T]
    joint_t = row[sample.JOINT_T] if math.isfinite(row[sample.JOINT_T]) else t
    held = not changed and (b.legs_dt < MAX_JOINT_HOLD_S or joint_t == b.joint_t)
    b.legs_fresh = usable and not held and abs(t - joint_t) < MAX_JOINT_AGE_S
    if not b.legs_fresh:
        return
    interval = joint_t - b.joint_t
    b.legs_known = b.legs_dt > 0 and 0 < interval < 0.13
    b.legs_interval_s = b.legs_dt
    b.joint_t, lag_s = joint_t, t - joint_t + params.joint_delay
    for leg in range(4):
        start = 3 * leg
        q = vec(row, sample.Q + start)
        dq = scale(sub(q, vec(b.q, start)), 1 / interval) if b.legs_known else lie.ZERO
        put(b.q, start, q)
        # A reported velocity is fresher than a difference, but is used only if the two agree.
        reported = vec(row, sample.DQ + start)
        trusted = lie.norm(sub(reported, dq)) < 0.5 * lie.norm(dq)
        rate = reported if trusted else scale(dq, min(1.0, MAX_JOINT_SPEED_RAD_S / (lie.norm(dq) + 1e-9)))
        foot, jacobian, knee_axis = foot_and_jacobian(params.geometry, leg, add_scaled(q, rate, lag_s))
        foot = sub(foot, vec(params.imu_position, 0))
        put(b.foot, start, foot)
        put(b.foot_velocity, start, add(unrotate(jacobian, dq), cross(vec(b.gyro, 0), foot)))
        put(b.calf_turn, start, scale(calf_rotation(knee_axis, dq), b.legs_dt))
        put(b.torque_force, start, foot_force(jacobian, vec(row, sample.TAU + start)))
        put(b.knee_arc, start, jacobian[2])
