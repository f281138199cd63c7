"""Writes an estimate: the base's pose and twist in the odom frame, and their covariances, as one row of floats.

The InEKF estimates the IMU's motion. With r the IMU's place in the base frame, the base has the position p - R r and
the velocity v - R (w x r). /odom_raw is that, with its horizontal part times `stride_scale`. /odom adds the residual.
"""

import math
from typing import Annotated

from attennkf_ros.core.arrays import Floats
from attennkf_ros.core.compensator.residual import Residual
from attennkf_ros.core.compensator.vertical import Vertical
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record, Vec3
from attennkf_ros.core.filter import inekf
from attennkf_ros.core.filter.body import Body
from attennkf_ros.core.filter.inekf import Filter
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import Mat, Vec, add, add_scaled, cross, put_at, rotate, sub, unrotate, vec, vec_at
from attennkf_ros.core.params import Params
from attennkf_ros.core.slow import errors as slow
from attennkf_ros.core.slow import history, kalman
from attennkf_ros.core.slow.errors import SlowErrors

# An estimate is one row of float64: shared values, the corrected block, the raw one, the state for a controller,
# and the block in the map, which is zero until there is an outside pose.
T, FLAGS, ACCEPTED, CONFIDENCE, CONTACT, SLIP, CORRECTED = 0, 1, 2, 3, 4, 8, 12
# Offsets in a block. Up to VELOCITY_WORLD it is laid out as the body of a nav_msgs/Odometry.
POSITION, XYZW, POSE_COVARIANCE, VELOCITY_BODY, ANGULAR, TWIST_COVARIANCE, VELOCITY_WORLD = 0, 3, 7, 43, 46, 49, 85
BLOCK = 88
RAW = CORRECTED + BLOCK
FOOT_POSITION, FOOT_VELOCITY, HEIGHT, GROUND_NORMAL, GYRO_BIAS, ACCEL_BIAS, CONTACT_LOGIT, MAP = (
    RAW + BLOCK + offset for offset in (0, 12, 24, 25, 28, 31, 34, 38)
)
WIDTH = MAP + BLOCK
DIAGONAL = 7  # the stride of a flat 6 x 6 matrix's diagonal
CONTACTS, SLIPS = slice(CONTACT, CONTACT + 4), slice(SLIP, SLIP + 4)

MIN_VARIANCE = 1e-10  # ROS reads a zero covariance as unknown
MAX_SPEED_M_S, SPEED_MARGIN_M_S, MAX_JUMP_M = 5.0, 1.0, 0.01  # how fast the pose may move
AHEAD_M_S2, MAX_AHEAD_M_S, LEG_M = 4.0, 0.3, 0.3  # how a walking trunk strays from its last twist
SPEED_SIGMA = 0.05  # of the speed: the filter's systematic error
UNLEARNT_M_S = 0.009  # what a robot unlike the simulator adds to the network's sigma: tilt and timing
WOBBLE_SIGMA_M = 0.005  # the error within a stride
WOBBLE_SIGMA_RAD = 0.003
IMU_LATENCY_S = 0.003  # that a driver's low-pass filter may add: three sigmas are one at 20 Hz
GYRO_SIGMA_RAD_S = 0.007  # one sample's noise, of the order of the default gyro_noise at 500 Hz

Row = Annotated[Floats, WIDTH]


class Output(Record):
    row: Row
    withheld_odom: Vec3  # motion of the filter that the pose does not follow


@kernel
def origin_odom(output: Output, ekf: Filter) -> Vec:
    return sub(vec(ekf.origin_odom), vec(output.withheld_odom))


@kernel
def _strided(motion: Vec, stride_scale: float) -> Vec:
    return stride_scale * motion[0], stride_scale * motion[1], motion[2]


@kernel
def limit(output: Output, moved_world: Vec, stride_scale: float, speed_m_s: float, lost: bool, dt: float) -> float:
    """Scale this step's stride. Withhold any jump, and all motion while the filter is lost; returns how much, m."""
    allowed_m = 0.0 if lost else MAX_JUMP_M + min(speed_m_s + SPEED_MARGIN_M_S, MAX_SPEED_M_S) * dt
    followed = lie.shortened(_strided(moved_world, stride_scale), allowed_m)
    excess_m = lie.norm(moved_world) - allowed_m
    if math.isnan(excess_m) or (excess_m <= 0 and stride_scale == 1):
        return 0.0
    lie.accumulate(output.withheld_odom, sub(moved_world, followed), 1.0)
    return lie.clamp(excess_m, 0.0, MAX_SPEED_M_S * dt + MAX_JUMP_M)


def set_pose(output: Output) -> None:
    lie.put(output.withheld_odom, lie.ZERO)


@kernel
def rotation_of(row: Row) -> Mat:
    """/odom's."""
    first = CORRECTED + XYZW
    return lie.from_quaternion((row[first], row[first + 1], row[first + 2], row[first + 3]))


@kernel
def write_block(row: Row, block: int, rotation: Mat, position: Vec, velocity: Vec, spin: Vec) -> None:
    put_at(row, block + POSITION, position)
    xyzw, start = lie.quaternion_xyzw(rotation), block + XYZW
    # Keep the sign continuous, for those who plot or filter the components.
    sign = 1.0 if lie.dot((xyzw[0], xyzw[1], xyzw[2]), vec_at(row, start)) + xyzw[3] * row[start + 3] >= 0 else -1.0
    for k in range(4):
        row[start + k] = sign * xyzw[k]
    put_at(row, block + VELOCITY_WORLD, velocity)
    put_at(row, block + VELOCITY_BODY, unrotate(rotation, velocity))
    put_at(row, block + ANGULAR, spin)


@kernel
def write_motion(output: Output, ekf: Filter, residual: Residual, gyro: Vec, params: Params, ahead_s: float) -> None:
    """The base's pose and twist, `ahead_s` after the filter's last step."""
    spin, rotation, imu_base = inekf.unbiased(ekf, gyro), lie.mat(ekf.rotation), vec(params.imu_position)
    velocity = sub(_strided(inekf.velocity(ekf), params.stride_scale), rotate(rotation, cross(spin, imu_base)))
    position = sub(add(origin_odom(output, ekf), inekf.position(ekf)), rotate(rotation, imu_base))
    if ahead_s > 0:
        position = add_scaled(position, velocity, ahead_s)
        rotation = lie.compose(rotation, lie.exp(lie.scale(spin, ahead_s)))
    write_block(output.row, RAW, rotation, position, velocity, spin)
    rotation = lie.compose(lie.exp(rotate(lie.heading(rotation), vec(residual.tilt_heading))), rotation)
    position, velocity = add(position, vec(residual.position_world)), add(velocity, vec(residual.velocity_world))
    write_block(output.row, CORRECTED, rotation, position, velocity, spin)


@kernel
def write_controller_state(output: Output, ekf: Filter, body: Body, imu_base: Vec, height: float, normal: Vec) -> None:
    row = output.row
    for leg in range(4):
        put_at(row, FOOT_POSITION + 3 * leg, add(vec(body.legs[leg].foot_body), imu_base))
        put_at(row, FOOT_VELOCITY + 3 * leg, vec(body.legs[leg].swing_velocity_body))
    row[HEIGHT] = height
    put_at(row, GROUND_NORMAL, normal)
    put_at(row, GYRO_BIAS, vec_at(ekf.x, inekf.GYRO_BIAS))
    put_at(row, ACCEL_BIAS, vec_at(ekf.x, inekf.ACCEL_BIAS))


@kernel
def _strayed_m_s(ahead_s: float) -> float:
    return min(AHEAD_M_S2 * ahead_s, MAX_AHEAD_M_S)


@kernel
def write_pose_covariance(
    output: Output, ekf: Filter, errors: SlowErrors, height: Vertical, false_climb_m: float, ahead_s: float
) -> None:
    """x, y and yaw are the slow-error filter's, and roll and pitch the InEKF's."""
    row, now, filtered, strayed_m = (
        output.row,
        errors.history.now,
        errors.history.filtered,
        _strayed_m_s(ahead_s) * ahead_s,
    )
    wobble_m2, strayed_rad2 = WOBBLE_SIGMA_M**2 + strayed_m**2, (strayed_m / LEG_M) ** 2 + MIN_VARIANCE
    planar_m2 = wobble_m2 + now[history.NOISE_M2] - filtered[history.NOISE_M2]
    height_m2 = wobble_m2 + inekf.height_variance(ekf) + errors.unseen_height_m2 + false_climb_m**2
    yaw_rad2 = WOBBLE_SIGMA_RAD**2 + strayed_rad2 + now[history.NOISE_RAD2] - filtered[history.NOISE_RAD2]
    nose_up = ekf.rotation[6] ** 2  # near upright, a tilt swings the nose's heading
    yaw_rad2 += min(inekf.tilt_variance(ekf) * nose_up / (1 - nose_up + MIN_VARIANCE), slow.ANY_YAW_RAD**2)
    for block, drift_m2, sigma_m in ((RAW, errors.raw_drift_m2, height.raw_sigma_m), (CORRECTED, 0.0, height.sigma_m)):
        first = block + POSE_COVARIANCE
        for i, i_place in enumerate((0, 1, 5)):
            for j, j_place in enumerate((0, 1, 5)):
                row[first + 6 * i_place + j_place] = errors.covariance[i, j]
        for i in range(2):
            for j in range(2):
                row[first + 6 * (3 + i) + 3 + j] = ekf.P[i, j]
            row[first + DIAGONAL * i] += planar_m2 + drift_m2
            row[first + DIAGONAL * (3 + i)] += strayed_rad2
        row[first + DIAGONAL * 2] = height_m2 + sigma_m**2
        row[first + DIAGONAL * 5] += yaw_rad2


@kernel
def add_systematic_twist_variance(output: Output, errors: SlowErrors, ekf: Filter, accel: Vec) -> None:
    """What the InEKF's covariance does not hold: the calibration constants, and the IMU's latency."""
    row, P, up_body = output.row, slow.published(errors).P, lie.mat(ekf.rotation)[2]
    scaled = P[kalman.GYRO_SCALE, kalman.GYRO_SCALE] * row[RAW + ANGULAR + 2] ** 2
    stride, velocity = row[CONFIDENCE] * P[kalman.STRIDE, kalman.STRIDE], vec_at(row, CORRECTED + VELOCITY_BODY)
    for i in range(3):  # where AttenNC's sigma has replaced SPEED_SIGMA
        for j in range(3):
            row[CORRECTED + TWIST_COVARIANCE + 6 * i + j] += stride * velocity[i] * velocity[j]
    for block in (RAW, CORRECTED):
        row[block + TWIST_COVARIANCE + 5 * DIAGONAL] += P[kalman.YAW_BIAS, kalman.YAW_BIAS] + scaled
        for k in range(3):
            row[block + TWIST_COVARIANCE + k * DIAGONAL] += (
                IMU_LATENCY_S * (accel[k] - lie.GRAVITY_M_S2 * up_body[k])
            ) ** 2


@kernel
def write_twist_covariance(
    output: Output, ekf: Filter, residual: Residual, gyro_change: float, sigma_m_s: float, ahead_s: float
) -> None:
    """`sigma_m_s` is an error of speed that neither the filter nor the network knows of."""
    row, P, rotation, strayed_m_s = output.row, ekf.P, lie.mat(ekf.rotation), _strayed_m_s(ahead_s)
    # The invariant velocity error, turned into the body frame, is exactly the error of the body velocity.
    first = inekf.VELOCITY
    world = (vec_at(P[first], first), vec_at(P[first + 1], first), vec_at(P[first + 2], first))
    raw = lie.compose(lie.transpose(rotation), lie.compose(world, rotation))
    systematic = (SPEED_SIGMA * lie.norm(inekf.velocity(ekf))) ** 2 + MIN_VARIANCE
    tilt, sigma = lie.compose(lie.transpose(lie.heading(rotation)), rotation), vec(residual.velocity_sigma_heading)
    root = (lie.scale(tilt[0], sigma[0]), lie.scale(tilt[1], sigma[1]), lie.scale(tilt[2], sigma[2]))
    learned = lie.compose(lie.transpose(root), root)
    gyro_variance = GYRO_SIGMA_RAD_S**2 + 0.5 * gyro_change + (strayed_m_s / LEG_M) ** 2
    for i in range(3):
        for j in range(3):
            index = TWIST_COVARIANCE + 6 * i + j
            row[RAW + index] = raw[i][j] + (systematic if i == j else 0.0)
            row[CORRECTED + index] = learned[i][j] + (1 - residual.confidence) * row[RAW + index]
        index, unknown = TWIST_COVARIANCE + DIAGONAL * i, sigma_m_s**2 + strayed_m_s**2
        row[RAW + index] += unknown
        row[CORRECTED + index] += unknown + residual.confidence * UNLEARNT_M_S**2
        index, bias = TWIST_COVARIANCE + DIAGONAL * (i + 3), inekf.GYRO_BIAS + i
        row[RAW + index] = row[CORRECTED + index] = gyro_variance + P[bias, bias]
