"""The contact-aided right-invariant EKF (Hartley et al., IJRR 2020), with its structure written out.

The state is the IMU's rotation R, velocity v and position p, four footholds d, and the two IMU biases.
The error is defined by X_true = Exp(xi) X. The "body" frame has the base's axes and the IMU's origin.
"""

from attennkf_ros.core.compiler.jit import Record, kernel, layout
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import Mat, Vec, add, add_scaled, cross, put, rotate, sub, vec

# Offsets into the error, and (but for ROTATION) into `x`.
ROTATION, VELOCITY, POSITION, FEET, GYRO_BIAS, ACCEL_BIAS, SIZE = 0, 3, 6, 9, 21, 24, 27
YAW = 2
PADDED = 28  # a whole number of SIMD lanes
WOBBLE_RAD = 0.12  # smaller turns are the gait's own, and would only mislead

FILTER = layout(
    P=(PADDED, PADDED),
    work=(4, PADDED),
    coupling=(3, PADDED),
    x=PADDED,
    correction=PADDED,  # the error that this step's measurements found
    rotation=9,
    wobble=3,  # the body's latest turning, up to a limit
    origin=3,  # where x's zero lies in the odom frame
    anchor_covariance=(6, 6),  # of that origin and its yaw, as an invariant rotation and position error
)


@kernel
def _integrate_rows(f: Record, rotation: Mat, dt: float) -> None:
    """P <- F P, for the part of the transition that does not involve the gyro's bias."""
    g = lie.GRAVITY_M_S2
    for j in range(PADDED):
        bias = (f.P[ACCEL_BIAS, j], f.P[ACCEL_BIAS + 1, j], f.P[ACCEL_BIAS + 2, j])
        accel = sub((g * f.P[1, j], -g * f.P[0, j], 0.0), rotate(rotation, bias))
        for k in range(3):
            f.P[POSITION + k, j] += dt * (f.P[VELOCITY + k, j] + 0.5 * dt * accel[k])
            f.P[VELOCITY + k, j] += dt * accel[k]


@kernel
def _mirror_motion_rows(f: Record) -> None:
    """After F P, only the velocity and position rows differ from P: swap them with their columns."""
    for i in range(VELOCITY, FEET):
        for j in range(SIZE):
            if not VELOCITY <= j <= i:
                f.P[i, j], f.P[j, i] = f.P[j, i], f.P[i, j]


@kernel
def _couple_gyro(f: Record, rotation: Mat, dt: float, gyro_variance: float) -> None:
    """The gyro's bias and noise turn the whole state about the body.

    With G = -Ad_X's rotation columns, E the bias rows and M = E P dt + (P_bb dt^2 + Q dt) G^T / 2,
    (I + G E dt) P (I + G E dt)^T + G Q G^T dt = P + G M + M^T G^T.
    """
    for k in range(3):
        axis = (-rotation[0][k], -rotation[1][k], -rotation[2][k])
        put(f.coupling[k], ROTATION, axis)
        for start in range(VELOCITY, GYRO_BIAS, 3):
            put(f.coupling[k], start, cross(vec(f.x, start), axis))
    for k in range(3):
        half = lie.scale(vec(f.P[GYRO_BIAS + k], GYRO_BIAS), 0.5 * dt * dt)
        for j in range(PADDED):
            spread = half[0] * f.coupling[0, j] + half[1] * f.coupling[1, j] + half[2] * f.coupling[2, j]
            f.work[k, j] = dt * (f.P[GYRO_BIAS + k, j] + 0.5 * gyro_variance * f.coupling[k, j]) + spread
    for i in range(SIZE):
        g0, g1, g2 = f.coupling[0, i], f.coupling[1, i], f.coupling[2, i]
        m0, m1, m2 = f.work[0, i], f.work[1, i], f.work[2, i]
        for j in range(PADDED):
            f.P[i, j] += (g0 * f.work[0, j] + g1 * f.work[1, j] + g2 * f.work[2, j]) + (
                m0 * f.coupling[0, j] + m1 * f.coupling[1, j] + m2 * f.coupling[2, j]
            )


@kernel
def add_noise(f: Record, start: int, horizontal_variance: float, vertical_variance: float) -> None:
    f.P[start, start] += horizontal_variance
    f.P[start + 1, start + 1] += horizontal_variance
    f.P[start + 2, start + 2] += vertical_variance


@kernel
def _without_wobble(f: Record, rotation: Mat, turn: Vec, limit_rad: float) -> Mat:
    """A rotation that follows the body's only once that is `limit_rad` away.

    Only turning tells the accelerometer's bias from tilt. The legs' errors keep time with the trunk's wobble, so
    a filter that counts wobble as turning learns a false bias, and its tilt creeps by degrees on a straight.
    """
    wobble = add(vec(f.wobble, 0), turn)
    wobble = lie.scale(wobble, min(1.0, limit_rad / (lie.norm(wobble) + 1e-12)))
    put(f.wobble, 0, wobble)
    return lie.compose(rotation, lie.exp(lie.scale(wobble, -1.0)))


@kernel
def predict(
    f: Record, gyro: Vec, accel: Vec, dt: float, density: tuple[float, float, float, float], wobble_rad: float
) -> None:
    """Integrate the IMU over dt. `density`: variance per second of gyro, accelerometer and their biases."""
    turn = lie.scale(sub(gyro, vec(f.x, GYRO_BIAS)), dt)
    half_turn = lie.exp(lie.scale(turn, 0.5))
    midway = lie.compose(lie.mat(f.rotation), half_turn)
    after = lie.compose(midway, half_turn)
    steady = _without_wobble(f, after, turn, wobble_rad) if wobble_rad else midway
    _couple_gyro(f, midway, dt, density[0])
    _integrate_rows(f, steady, dt)
    _mirror_motion_rows(f)
    _integrate_rows(f, steady, dt)
    add_noise(f, VELOCITY, density[1] * dt, density[1] * dt)
    add_noise(f, GYRO_BIAS, density[2] * dt, density[2] * dt)
    add_noise(f, ACCEL_BIAS, density[3] * dt, density[3] * dt)

    accel_world = add_scaled(rotate(midway, sub(accel, vec(f.x, ACCEL_BIAS))), lie.UP, -lie.GRAVITY_M_S2)
    lie.accumulate(f.x, POSITION, add_scaled(vec(f.x, VELOCITY), accel_world, 0.5 * dt), dt)
    lie.accumulate(f.x, VELOCITY, accel_world, dt)
    lie.put_mat(f.rotation, after)
    for j in range(PADDED):
        f.correction[j] = 0.0


@kernel
def foot_world(f: Record, foot_body: Vec) -> Vec:
    return add(vec(f.x, POSITION), rotate(lie.mat(f.rotation), foot_body))


@kernel
def plant(f: Record, leg: int, foot_body: Vec, variance: float) -> None:
    """Start a foothold where the leg says that it is, with the position's error plus its own."""
    start = FEET + 3 * leg
    put(f.x, start, foot_world(f, foot_body))
    for k in range(3):
        for j in range(SIZE):
            f.P[start + k, j] = f.P[POSITION + k, j]
        for j in range(SIZE):
            f.P[j, start + k] = f.P[j, POSITION + k]
    add_noise(f, start, variance, variance)


@kernel
def observe(f: Record, leg: int, foot_body: Vec, variance: float) -> None:
    """Add one leg's measurement to `correction`: three scalar updates, applied to P in one pass."""
    start = FEET + 3 * leg
    innovation = sub(foot_world(f, foot_body), vec(f.x, start))
    for k in range(3):
        for j in range(PADDED):
            f.work[k, j] = f.P[start + k, j] - f.P[POSITION + k, j]
        for earlier in range(k):
            overlap = f.work[earlier, start + k] - f.work[earlier, POSITION + k]
            for j in range(PADDED):
                f.work[k, j] -= overlap * f.work[earlier, j]
        weight = (f.work[k, start + k] - f.work[k, POSITION + k] + variance) ** -0.5
        surprise = weight * (innovation[k] - f.correction[start + k] + f.correction[POSITION + k])
        for j in range(PADDED):
            f.work[k, j] *= weight
            f.correction[j] += surprise * f.work[k, j]
    for i in range(SIZE):
        w0, w1, w2 = f.work[0, i], f.work[1, i], f.work[2, i]
        for j in range(PADDED):
            f.P[i, j] -= w0 * f.work[0, j] + w1 * f.work[1, j] + w2 * f.work[2, j]


@kernel
def retract(f: Record) -> None:
    """X <- Exp(correction) X."""
    angle = vec(f.correction, ROTATION)
    turn, jacobian = lie.exp(angle), lie.left_jacobian(angle)
    lie.put_mat(f.rotation, lie.compose(turn, lie.mat(f.rotation)))
    for start in range(VELOCITY, GYRO_BIAS, 3):
        put(f.x, start, add(rotate(turn, vec(f.x, start)), rotate(jacobian, vec(f.correction, start))))
    for j in range(GYRO_BIAS, SIZE):
        f.x[j] += f.correction[j]


@kernel
def pose_covariance(f: Record, point: Vec, out: Record) -> None:
    """Covariance of the ordinary position error at `point`, then of rotation about the world's axes: 6 x 6, flat.

    The invariant error moves a point by xi_p + xi_R x point.
    """
    for i in range(3):
        for j in range(3):
            out[6 * i + j] = f.anchor_covariance[i, j] + f.P[POSITION + i, POSITION + j]
            out[6 * i + j + 3] = f.anchor_covariance[i, j + 3] + f.P[POSITION + i, j]
            out[6 * j + i + 18] = out[6 * i + j + 3]
            out[6 * i + j + 21] = f.anchor_covariance[i + 3, j + 3] + f.P[i, j]
    for i in range(6):
        lie.accumulate(out, 6 * i, cross(vec(out, 6 * i + 3), point), 1.0)
    for j in range(6):
        moved = cross((out[18 + j], out[24 + j], out[30 + j]), point)
        for i in range(3):
            out[6 * i + j] += moved[i]


@kernel
def reanchor(f: Record, scratch: Record) -> None:
    """Make the present position and yaw the filter's certain origin, and set their uncertainty aside.

    Neither is observable. Left in P, they spoil its conditioning far from the start, and let a late
    lesson about a bias move the pose by the whole distance walked, which REP-105 forbids.
    """
    position = vec(f.x, POSITION)
    pose_covariance(f, position, scratch)
    for i in range(6):
        for j in range(6):
            f.anchor_covariance[i, j] = 0.0 if i == 3 or i == 4 or j == 3 or j == 4 else scratch[6 * i + j]
    lie.accumulate(f.origin, 0, position, 1.0)
    for start in range(POSITION, GYRO_BIAS, 3):
        lie.accumulate(f.x, start, position, -1.0)
    for _ in range(2):  # rows, then columns
        for j in range(SIZE):
            f.P[YAW, j] = 0.0
            for i in range(GYRO_BIAS - 1, POSITION - 1, -1):
                f.P[i, j] -= f.P[POSITION + i % 3, j]
        for i in range(SIZE):
            for j in range(i):
                f.P[i, j], f.P[j, i] = f.P[j, i], f.P[i, j]
    # Rounding slowly breaks P's symmetry and R's orthogonality.
    for i in range(SIZE):
        for j in range(i):
            f.P[i, j] = f.P[j, i]
    x, y, z, w = lie.quaternion_xyzw(lie.mat(f.rotation))
    lie.put_mat(f.rotation, lie.series((x, y, z), 2 * w, 2.0))
