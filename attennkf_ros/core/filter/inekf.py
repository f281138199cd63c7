"""The contact-aided right-invariant EKF (Hartley et al., IJRR 2020), with its structure written out.

The state is the IMU's rotation R, velocity v and position p, four footholds d, and the two IMU biases. The error is
defined by X_true = Exp(xi) X. The "body" frame has the base's axes and the IMU's origin. docs/derivation.md has the
equations.
"""

from typing import Annotated, NamedTuple

import numpy as np

from attennkf_ros.core.arrays import Floats
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Mat3, Record, Vec3
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import Mat, Vec, add, add_scaled, cross, put_at, rotate, sub, vec, vec_at

# Offsets into the error, and (but for ROTATION) into `x`. Those before GYRO_BIAS are vectors of the world frame.
ROTATION, VELOCITY, POSITION, FEET, GYRO_BIAS, ACCEL_BIAS, SIZE = 0, 3, 6, 9, 21, 24, 27
YAW = 2
YAW_BIAS = GYRO_BIAS + YAW  # the slow-error filter owns it, so its variance here is zero
PADDED = -(-SIZE // 4) * 4  # a whole number of SIMD lanes
WOBBLE_RAD = 0.12  # smaller turns are the gait's own, and would only mislead


class Filter(Record):
    P: Annotated[Floats, PADDED, PADDED]  # covariance of the error
    work: Annotated[Floats, 4, PADDED]
    coupling: Annotated[Floats, 3, PADDED]  # how a turn about each body axis moves the state
    x: Annotated[Floats, PADDED]
    correction: Annotated[Floats, PADDED]  # the error that this step's measurements found
    rotation: Mat3  # body to world
    wobble_body: Vec3  # the latest turning, up to WOBBLE_RAD
    origin_odom: Vec3  # where x's zero lies
    origin_height_m2: float  # the variance of its z
    anchor_age_s: float


class Noise(NamedTuple):
    """Variances per second."""

    gyro: float
    accel: float
    gyro_bias: float
    accel_bias: float


class Turn(NamedTuple):
    """The body's rotation over one interval."""

    angle_body: Vec
    midway: Mat
    after: Mat


@kernel
def foothold(leg: int) -> int:
    """Where a leg's foothold starts in the state."""
    return FEET + 3 * leg


@kernel
def velocity(ekf: Filter) -> Vec:
    return vec_at(ekf.x, VELOCITY)


@kernel
def position(ekf: Filter) -> Vec:
    return vec_at(ekf.x, POSITION)


@kernel
def unbiased(ekf: Filter, gyro: Vec) -> Vec:
    return sub(gyro, vec_at(ekf.x, GYRO_BIAS))


@kernel
def velocity_variance(ekf: Filter) -> float:
    """Summed over the axes."""
    return ekf.P[VELOCITY, VELOCITY] + ekf.P[VELOCITY + 1, VELOCITY + 1] + ekf.P[VELOCITY + 2, VELOCITY + 2]


@kernel
def tilt_variance(ekf: Filter) -> float:
    """About one level axis."""
    return 0.5 * (ekf.P[ROTATION, ROTATION] + ekf.P[ROTATION + 1, ROTATION + 1])


@kernel
def add_noise(ekf: Filter, start: int, horizontal_variance: float, vertical_variance: float) -> None:
    ekf.P[start, start] += horizontal_variance
    ekf.P[start + 1, start + 1] += horizontal_variance
    ekf.P[start + 2, start + 2] += vertical_variance


@kernel
def _integrate_rows(ekf: Filter, rotation: Mat, dt: float) -> None:
    """P <- F P, for the part of the transition that does not involve the gyro's bias."""
    P, gravity = ekf.P, lie.GRAVITY_M_S2
    for j in range(PADDED):
        bias = (P[ACCEL_BIAS, j], P[ACCEL_BIAS + 1, j], P[ACCEL_BIAS + 2, j])
        accel = sub((gravity * P[ROTATION + 1, j], -gravity * P[ROTATION, j], 0.0), rotate(rotation, bias))
        for k in range(3):
            P[POSITION + k, j] += dt * (P[VELOCITY + k, j] + 0.5 * dt * accel[k])
            P[VELOCITY + k, j] += dt * accel[k]


@kernel
def _mirror_motion_rows(ekf: Filter) -> None:
    """After F P, only the velocity and position rows differ from P: swap them with their columns."""
    P = ekf.P
    for i in range(VELOCITY, FEET):
        for j in range(SIZE):
            if not VELOCITY <= j <= i:
                P[i, j], P[j, i] = P[j, i], P[i, j]


@kernel
def _couple_gyro(ekf: Filter, rotation: Mat, dt: float, gyro_variance: float) -> None:
    """The gyro's bias and noise turn the whole state about the body.

    With G = -Ad_X's rotation columns, E the bias rows and M = E P dt + (P_bb dt^2 + Q dt) G^T / 2,
    (I + G E dt) P (I + G E dt)^T + G Q G^T dt = P + G M + M^T G^T.
    """
    P, G, M = ekf.P, ekf.coupling, ekf.work
    for k in range(3):
        axis = (-rotation[0][k], -rotation[1][k], -rotation[2][k])
        put_at(G[k], ROTATION, axis)
        for start in range(VELOCITY, GYRO_BIAS, 3):
            put_at(G[k], start, cross(vec_at(ekf.x, start), axis))
    for k in range(3):
        half = lie.scale(vec_at(P[GYRO_BIAS + k], GYRO_BIAS), 0.5 * dt * dt)
        for j in range(PADDED):
            spread = half[0] * G[0, j] + half[1] * G[1, j] + half[2] * G[2, j]
            M[k, j] = dt * (P[GYRO_BIAS + k, j] + 0.5 * gyro_variance * G[k, j]) + spread
    for i in range(SIZE):
        g0, g1, g2, m0, m1, m2 = G[0, i], G[1, i], G[2, i], M[0, i], M[1, i], M[2, i]
        for j in range(PADDED):
            P[i, j] += (g0 * M[0, j] + g1 * M[1, j] + g2 * M[2, j]) + (m0 * G[0, j] + m1 * G[1, j] + m2 * G[2, j])


@kernel
def turn_over(ekf: Filter, gyro: Vec, dt: float) -> Turn:
    angle_body = lie.scale(unbiased(ekf, gyro), dt)
    half_turn = lie.exp(lie.scale(angle_body, 0.5))
    midway = lie.compose(lie.mat(ekf.rotation), half_turn)
    return Turn(angle_body, midway, lie.compose(midway, half_turn))


@kernel
def without_wobble(ekf: Filter, turn: Turn) -> Mat:
    """A rotation that follows the body's only once that is WOBBLE_RAD away.

    Only turning tells the accelerometer's bias from tilt. The legs' errors keep time with the trunk's wobble, so
    a filter that counts wobble as turning learns a false bias, and its tilt creeps by degrees on a straight.
    """
    wobble_body = lie.shortened(add(vec(ekf.wobble_body), turn.angle_body), WOBBLE_RAD)
    lie.put(ekf.wobble_body, wobble_body)
    return lie.compose(turn.after, lie.exp(lie.scale(wobble_body, -1.0)))


@kernel
def predict(ekf: Filter, turn: Turn, bias_rotation: Mat, accel: Vec, noise: Noise, dt: float) -> None:
    """Integrate the IMU over dt. In the covariance, the accelerometer's bias acts through `bias_rotation`."""
    _couple_gyro(ekf, turn.midway, dt, noise.gyro)
    _integrate_rows(ekf, bias_rotation, dt)
    _mirror_motion_rows(ekf)
    _integrate_rows(ekf, bias_rotation, dt)
    add_noise(ekf, VELOCITY, noise.accel * dt, noise.accel * dt)
    add_noise(ekf, GYRO_BIAS, noise.gyro_bias * dt, 0.0)
    add_noise(ekf, ACCEL_BIAS, noise.accel_bias * dt, noise.accel_bias * dt)

    accel_world = add_scaled(rotate(turn.midway, sub(accel, vec_at(ekf.x, ACCEL_BIAS))), lie.UP, -lie.GRAVITY_M_S2)
    lie.accumulate_at(ekf.x, POSITION, add_scaled(velocity(ekf), accel_world, 0.5 * dt), dt)
    lie.accumulate_at(ekf.x, VELOCITY, accel_world, dt)
    lie.put_mat(ekf.rotation, turn.after)
    for j in range(PADDED):
        ekf.correction[j] = 0.0


@kernel
def foot_world(ekf: Filter, foot_body: Vec) -> Vec:
    return add(position(ekf), rotate(lie.mat(ekf.rotation), foot_body))


@kernel
def plant(ekf: Filter, leg: int, foot_body: Vec, variance: float) -> None:
    """Start a foothold where the leg says that it is, with the position's error plus its own."""
    P, start = ekf.P, foothold(leg)
    put_at(ekf.x, start, foot_world(ekf, foot_body))
    for k in range(3):
        for j in range(SIZE):
            P[start + k, j] = P[POSITION + k, j]
        for j in range(SIZE):
            P[j, start + k] = P[j, POSITION + k]
    add_noise(ekf, start, variance, variance)


@kernel
def observe(ekf: Filter, leg: int, foot_body: Vec, variance: float) -> None:
    """Add one leg's measurement to `correction`: three scalar updates, applied to P in one pass."""
    P, gain, correction, start = ekf.P, ekf.work, ekf.correction, foothold(leg)
    innovation = sub(foot_world(ekf, foot_body), vec_at(ekf.x, start))
    for k in range(3):
        for j in range(PADDED):
            gain[k, j] = P[start + k, j] - P[POSITION + k, j]
        for earlier in range(k):
            overlap = gain[earlier, start + k] - gain[earlier, POSITION + k]
            for j in range(PADDED):
                gain[k, j] -= overlap * gain[earlier, j]
        weight = (gain[k, start + k] - gain[k, POSITION + k] + variance) ** -0.5
        whitened = weight * (innovation[k] - correction[start + k] + correction[POSITION + k])
        for j in range(PADDED):
            gain[k, j] *= weight
            correction[j] += whitened * gain[k, j]
    for i in range(SIZE):
        w0, w1, w2 = gain[0, i], gain[1, i], gain[2, i]
        for j in range(PADDED):
            P[i, j] -= w0 * gain[0, j] + w1 * gain[1, j] + w2 * gain[2, j]


@kernel
def retract(ekf: Filter) -> None:
    """X <- Exp(correction) X."""
    angle = vec_at(ekf.correction, ROTATION)
    turn, jacobian = lie.exp(angle), lie.left_jacobian(angle)
    lie.put_mat(ekf.rotation, lie.compose(turn, lie.mat(ekf.rotation)))
    for start in range(VELOCITY, GYRO_BIAS, 3):
        put_at(ekf.x, start, add(rotate(turn, vec_at(ekf.x, start)), rotate(jacobian, vec_at(ekf.correction, start))))
    for j in range(GYRO_BIAS, SIZE):
        ekf.x[j] += ekf.correction[j]


@kernel
def turn_footholds(ekf: Filter, yaw_rad: float) -> None:
    """About the IMU, as ground that turns does."""
    for start in range(FEET, GYRO_BIAS, 3):
        lie.accumulate_at(ekf.x, start, cross(lie.UP, sub(vec_at(ekf.x, start), position(ekf))), yaw_rad)


@kernel
def height_variance(ekf: Filter) -> float:
    """The invariant error moves a point by xi_p + xi_R x point."""
    P, (x, y, _), z = ekf.P, position(ekf), POSITION + 2
    tilted = y * y * P[0, 0] - 2 * x * y * P[0, 1] + x * x * P[1, 1]
    return ekf.origin_height_m2 + P[z, z] + 2 * (y * P[z, 0] - x * P[z, 1]) + tilted


@kernel
def reanchor(ekf: Filter) -> None:
    """Make the present position and yaw the filter's certain origin. The slow-error filter holds their errors.

    Neither is observable. Left in P, they spoil its conditioning far from the start, and let a late
    lesson about a bias move the pose by the whole distance walked, which REP-105 forbids.
    """
    P, here, ekf.origin_height_m2 = ekf.P, position(ekf), height_variance(ekf)
    lie.accumulate(ekf.origin_odom, here, 1.0)
    for start in range(POSITION, GYRO_BIAS, 3):
        lie.accumulate_at(ekf.x, start, here, -1.0)
    for _ in range(2):  # rows, then columns
        for j in range(SIZE):
            P[YAW, j] = 0.0
            for i in range(GYRO_BIAS - 1, POSITION - 1, -1):
                P[i, j] -= P[POSITION + i % 3, j]
        for i in range(SIZE):
            for j in range(i):
                P[i, j], P[j, i] = P[j, i], P[i, j]
    # Rounding slowly breaks P's symmetry and R's orthogonality.
    for i in range(SIZE):
        for j in range(i):
            P[i, j] = P[j, i]
    lie.put_mat(ekf.rotation, lie.from_quaternion(lie.quaternion_xyzw(lie.mat(ekf.rotation))))
    ekf.anchor_age_s = 0.0


def set_pose(ekf: Filter, turn_world: Mat, origin_odom: Vec) -> None:
    """Turn a filter that has just been reanchored, and put it elsewhere. Its pose is then certain."""
    whole = np.eye(PADDED)
    whole[:GYRO_BIAS, :GYRO_BIAS] = np.kron(np.eye(GYRO_BIAS // 3), turn_world)
    ekf.x[:], ekf.P[:], ekf.origin_height_m2 = whole @ ekf.x, whole @ ekf.P @ whole.T, 0.0
    lie.put_mat(ekf.rotation, lie.compose(turn_world, lie.mat(ekf.rotation)))
    lie.put(ekf.origin_odom, origin_odom)
