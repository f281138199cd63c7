"""What the estimator returns, and the compiled code that fills it in."""

from attennkf_ros.core.compiler.jit import Array, Record, kernel
from attennkf_ros.core.filter import inekf
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.lie import Mat, Vec, add, add_scaled, cross, put, rotate, sub, unrotate, vec
from attennkf_ros.core.trust import bound as bounds
from attennkf_ros.status import Status, reasons_of, status_of

# An estimate is one row of float64: shared values, then the corrected block, then the raw one.
T, FLAGS, ACCEPTED, CONFIDENCE, CONTACT, SLIP, CORRECTED = 0, 1, 2, 3, 4, 8, 12
# Offsets in a block. Up to VELOCITY_WORLD it is laid out as the body of a nav_msgs/Odometry.
POSITION, XYZW, POSE_COVARIANCE, VELOCITY_BODY, ANGULAR, TWIST_COVARIANCE, VELOCITY_WORLD = 0, 3, 7, 43, 46, 49, 85
BLOCK = 88
RAW = CORRECTED + BLOCK
WIDTH = RAW + BLOCK
AHEAD_M_S2, MAX_AHEAD_M_S, LEG_M = 4.0, 0.3, 0.3  # how a walking trunk strays from its last twist
MIN_VARIANCE = 1e-10  # ROS reads a zero covariance as unknown


def _field(start: int, size: int, doc: str, shape: tuple[int, ...] = (-1,)) -> property:
    return property(lambda self: self.row[self._block + start :][:size].reshape(shape), doc=doc)


class Estimate:
    """The base's state at one instant. Later steps never change it."""

    __slots__ = ("_block", "row")

    def __init__(self, row: Array, block: int = CORRECTED) -> None:
        self.row = row
        self._block = block

    position = _field(POSITION, 3, "In the odom frame, m.")
    orientation = _field(XYZW, 4, "Base to odom, as a quaternion x, y, z, w.")
    velocity_body = _field(VELOCITY_BODY, 3, "In the base frame, m/s.")
    velocity_world = _field(VELOCITY_WORLD, 3, "In the odom frame, m/s.")
    angular_velocity = _field(ANGULAR, 3, "In the base frame with the bias removed, rad/s.")
    pose_covariance = _field(POSE_COVARIANCE, 36, "Position, then rotation about the odom frame's axes.", (6, 6))
    twist_covariance = _field(TWIST_COVARIANCE, 36, "velocity_body, then angular_velocity.", (6, 6))

    @property
    def t(self) -> float:
        return float(self.row[T])

    @property
    def contact(self) -> Array:
        """FR, FL, RR, RL."""
        return self.row[CONTACT:SLIP] > 0

    @property
    def slip(self) -> Array:
        """Each foot's slip level, from 0 to 1."""
        return self.row[SLIP:CORRECTED]

    @property
    def raw(self) -> "Estimate":
        """The filter's estimate, without AttenNC."""
        return Estimate(self.row, RAW)

    @property
    def status(self) -> Status:
        return status_of(int(self.row[FLAGS]))

    @property
    def reasons(self) -> list[str]:
        """Why the status is not OK."""
        return reasons_of(int(self.row[FLAGS]))

    @property
    def confidence(self) -> float:
        """The share of AttenNC's correction that is applied."""
        return float(self.row[CONFIDENCE])

    @property
    def accepted(self) -> bool:
        """False if the sample was dropped; the values and `t` are then those of the last good one."""
        return bool(self.row[ACCEPTED])

    def __repr__(self) -> str:
        return f"Estimate(t={self.t:.3f}, position={self.position.round(3)}, status={self.status.name})"


@kernel
def _write_motion(out: Array, block: int, rotation: Mat, position: Vec, velocity: Vec, spin: Vec) -> None:
    put(out, block + POSITION, position)
    xyzw, start = lie.quaternion_xyzw(rotation), block + XYZW
    # Keep the sign continuous, for those who plot or filter the components.
    sign = 1.0 if lie.dot((xyzw[0], xyzw[1], xyzw[2]), vec(out, start)) + xyzw[3] * out[start + 3] >= 0 else -1.0
    for k in range(4):
        out[start + k] = sign * xyzw[k]
    put(out, block + VELOCITY_WORLD, velocity)
    put(out, block + VELOCITY_BODY, unrotate(rotation, velocity))
    put(out, block + ANGULAR, spin)


@kernel
def write_motion(out: Array, f: Record, r: Record, gyro: Vec, imu_position: Vec, ahead_s: float) -> None:
    """The base's pose and twist, `ahead_s` after the filter's last step."""
    spin = sub(gyro, vec(f.x, inekf.GYRO_BIAS))
    rotation = lie.mat(f.rotation)
    velocity = sub(vec(f.x, inekf.VELOCITY), rotate(rotation, cross(spin, imu_position)))
    position = sub(add(vec(f.origin, 0), vec(f.x, inekf.POSITION)), rotate(rotation, imu_position))
    if ahead_s > 0:
        position = add_scaled(position, velocity, ahead_s)
        rotation = lie.compose(rotation, lie.exp(lie.scale(spin, ahead_s)))
    _write_motion(out, RAW, rotation, position, velocity, spin)
    rotation = lie.compose(lie.exp(rotate(lie.heading(rotation), vec(r.tilt, 0))), rotation)
    _write_motion(out, CORRECTED, rotation, add(position, vec(r.position, 0)), add(velocity, vec(r.velocity, 0)), spin)


@kernel
def write_covariance(
    out: Array,
    f: Record,
    r: Record,
    bound: bounds.Bound,
    scratch: Array,
    gyro_variance: float,
    speed_m_s: float,
    ahead_s: float,
) -> None:
    rotation = lie.mat(f.rotation)
    inekf.pose_covariance(f, vec(f.x, inekf.POSITION), scratch)
    bounds.add_shared(bound, scratch)
    unseen_m_s = min(AHEAD_M_S2 * ahead_s, MAX_AHEAD_M_S)
    for k in range(3):
        scratch[7 * k] += (unseen_m_s * ahead_s) ** 2
        scratch[7 * (k + 3)] += (unseen_m_s * ahead_s / LEG_M) ** 2
    for k in range(36):
        out[RAW + POSE_COVARIANCE + k] = out[CORRECTED + POSE_COVARIANCE + k] = scratch[k]
    for k in range(6):
        out[RAW + POSE_COVARIANCE + 7 * k] += MIN_VARIANCE + bounds.drift_variance(bound.raw, k) * (k < 3)
        out[CORRECTED + POSE_COVARIANCE + 7 * k] += MIN_VARIANCE + bounds.drift_variance(bound.corrected, k) * (k < 3)

    # The invariant velocity error, turned into the body frame, is exactly the error of the body velocity.
    world = (vec(f.P[3], inekf.VELOCITY), vec(f.P[4], inekf.VELOCITY), vec(f.P[5], inekf.VELOCITY))
    raw = lie.compose(lie.transpose(rotation), lie.compose(world, rotation))
    systematic = (2 * bounds.FILTER_DRIFT_SHARE * lie.norm(vec(f.x, inekf.VELOCITY))) ** 2 + MIN_VARIANCE
    tilt, sigma = lie.compose(lie.transpose(lie.heading(rotation)), rotation), vec(r.velocity_sigma, 0)
    root = (lie.scale(tilt[0], sigma[0]), lie.scale(tilt[1], sigma[1]), lie.scale(tilt[2], sigma[2]))
    learned = lie.compose(lie.transpose(root), root)
    for i in range(3):
        for j in range(3):
            index = TWIST_COVARIANCE + 6 * i + j
            out[RAW + index] = raw[i][j] + systematic * (i == j)
            out[CORRECTED + index] = learned[i][j] + (1 - r.confidence) * out[RAW + index]
        for block in (RAW, CORRECTED):
            out[block + TWIST_COVARIANCE + 7 * i] += speed_m_s**2 + unseen_m_s**2
        index, bias = TWIST_COVARIANCE + 7 * (i + 3), inekf.GYRO_BIAS + i
        out[RAW + index] = out[CORRECTED + index] = gyro_variance + f.P[bias, bias] + (unseen_m_s / LEG_M) ** 2
