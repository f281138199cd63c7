"""Initialises the InEKF: roll and pitch from the accelerometer's mean, zero yaw, and height from the lowest foot."""

import math

from attennkf_ros.core import flags
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record, Vec3
from attennkf_ros.core.filter import inekf
from attennkf_ros.core.filter.body import Body
from attennkf_ros.core.filter.inekf import Filter
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import put, rotate, scale, vec
from attennkf_ros.core.params import Params

WINDOW_S = 0.45  # about one stride, over which a trot's acceleration averages out
MAX_TILT_COSINE = 0.5  # 60 degrees, more than any gait or stair needs
IN_G, GRAVITY_RANGE_M_S2 = (0.7, 1.4), (6.0, 14.0)  # wide enough for the mean over one stride
# Sigmas of tilt (rad) and velocity (m/s).
AT_REST, MOVING, AFTER_GAP = (0.003, 0.01), (0.08, 1.0), (0.05, 0.7)
LOST_TILT_RAD, LOST_M_S = 0.2, 0.5  # more than a vehicle's acceleration or a sensor's bias explains
GYRO_BIAS_RAD_S = 3e-3  # about the level axes, as a MEMS gyro has it after its own start-up calibration
LEAST_VERTICAL_BIAS_M_S2 = 0.1


class Startup(Record):
    elapsed_s: float
    accel_sum_body: Vec3
    refusal: int  # the flag that says why the last window was no good
    done: bool


@kernel
def _refusal(mean_accel: lie.Vec) -> int:
    size = lie.norm(mean_accel)
    if IN_G[0] < size < IN_G[1]:
        return flags.ACCEL_IN_G
    if not GRAVITY_RANGE_M_S2[0] < size < GRAVITY_RANGE_M_S2[1]:
        return flags.NO_GRAVITY
    if mean_accel[2] < -MAX_TILT_COSINE * size:
        return flags.UPSIDE_DOWN
    return flags.FALLEN if mean_accel[2] < MAX_TILT_COSINE * size else 0


@kernel
def loosen(ekf: Filter, sigmas: tuple[float, float]) -> None:
    tilt_rad, speed_m_s = sigmas
    inekf.add_noise(ekf, inekf.ROTATION, tilt_rad**2, 0.0)
    inekf.add_noise(ekf, inekf.VELOCITY, speed_m_s**2, speed_m_s**2)


@kernel
def _first_covariance(ekf: Filter, params: Params, at_rest: bool) -> None:
    bias_variance = params.accel_bias_sigma**2
    loosen(ekf, AT_REST if at_rest else MOVING)
    inekf.add_noise(ekf, inekf.GYRO_BIAS, GYRO_BIAS_RAD_S**2, 0.0)
    inekf.add_noise(ekf, inekf.ACCEL_BIAS, bias_variance, max(bias_variance, LEAST_VERTICAL_BIAS_M_S2**2))


@kernel
def _start(ekf: Filter, body: Body, params: Params, up_body: lie.Vec, at_rest: bool) -> None:
    x, y, z = up_body
    pitch, roll = math.atan2(-x, math.hypot(y, z)), math.atan2(y, z)
    rotation = lie.compose(lie.exp((0.0, pitch, 0.0)), lie.exp((roll, 0.0, 0.0)))
    lie.put_mat(ekf.rotation, rotation)
    lowest_m = 0.0
    for index in range(4):
        lowest_m = min(lowest_m, rotate(rotation, vec(body.legs[index].foot_body))[2])
    imu_world = rotate(rotation, vec(params.imu_position))
    put(ekf.origin_odom, (imu_world[0], imu_world[1], params.ball_radius - lowest_m))
    _first_covariance(ekf, params, at_rest)
    bias_variance = params.accel_bias_sigma**2
    if at_rest and z > MAX_TILT_COSINE * lie.norm(up_body):
        # Gravity cannot tell tilt from accelerometer bias, so their errors start out tied.
        for k in range(2):
            tied = (1 - 2 * k) * bias_variance / lie.GRAVITY_M_S2
            ekf.P[1 - k, inekf.ACCEL_BIAS + k] = ekf.P[inekf.ACCEL_BIAS + k, 1 - k] = tied
            ekf.P[k, k] += bias_variance / lie.GRAVITY_M_S2**2


@kernel
def has_lost_gravity(ekf: Filter, resting_accel: lie.Vec) -> bool:
    """For a robot at rest: whether the filter is too far off for the legs to bring it back."""
    up_world = rotate(lie.mat(ekf.rotation), scale(resting_accel, 1 / lie.norm(resting_accel)))
    return not (up_world[2] > math.cos(LOST_TILT_RAD) and lie.norm(inekf.velocity(ekf)) < LOST_M_S)


@kernel
def admit_gyro_bias(ekf: Filter, resting_gyro: lie.Vec, rested_s: float, gyro_noise: float) -> None:
    """A bias about a level axis that rest contradicts is less certain than its variance says, so widen that."""
    for k in range(2):
        index, gap_rad_s = inekf.GYRO_BIAS + k, resting_gyro[k] - ekf.x[inekf.GYRO_BIAS + k]
        if gap_rad_s**2 > 9 * (ekf.P[index, index] + gyro_noise**2 / rested_s) + GYRO_BIAS_RAD_S**2:
            ekf.P[index, index] = gap_rad_s**2


@kernel
def level_again(ekf: Filter, params: Params, resting_accel: lie.Vec) -> float:
    """Start a filter that has just been reanchored from rest, keeping its place and heading. Returns the turn, rad."""
    x, y, z = rotate(lie.mat(ekf.rotation), resting_accel)
    across = math.hypot(x, y)
    angle_rad, axis = math.atan2(across, z), (y / across, -x / across, 0.0) if across > 1e-9 else (1.0, 0.0, 0.0)
    lie.put_mat(ekf.rotation, lie.compose(lie.exp(scale(axis, angle_rad)), lie.mat(ekf.rotation)))
    for i in range(inekf.PADDED):
        if not inekf.GYRO_BIAS <= i < inekf.ACCEL_BIAS:
            ekf.x[i] = 0.0
        for j in range(inekf.PADDED):
            ekf.P[i, j] = 0.0
    _first_covariance(ekf, params, False)
    return angle_rad


@kernel
def try_start(startup: Startup, ekf: Filter, body: Body, params: Params, at_rest: bool, dt: float) -> None:
    total = startup.accel_sum_body
    if not at_rest:  # keep the sum in the present body frame
        put(total, lie.unrotate(lie.exp(scale(vec(body.mean_gyro), dt)), vec(total)))
    lie.accumulate(total, vec(body.mean_accel), dt)
    startup.elapsed_s += dt
    if body.legs_fresh and body.legs_known and startup.elapsed_s >= WINDOW_S:
        mean_accel = scale(vec(total), 1 / startup.elapsed_s)
        startup.refusal, startup.elapsed_s = _refusal(mean_accel), 0.0
        put(total, lie.ZERO)
        # A recovery policy needs gravity in any posture. The status says that the robot has fallen.
        if not startup.refusal or (at_rest and startup.refusal in (flags.FALLEN, flags.UPSIDE_DOWN)):
            _start(ekf, body, params, mean_accel, at_rest)
            startup.done = True
