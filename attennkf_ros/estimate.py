"""What the estimator returns."""

import numpy as np

from attennkf_ros.core import output
from attennkf_ros.core.arrays import Array
from attennkf_ros.core.maths import lie
from attennkf_ros.status import Status, reasons_of, status_of


def _field(start: int, size: int, doc: str, shape: tuple[int, ...] = (-1,)) -> property:
    return property(lambda self: self.row[self._block + start :][:size].reshape(shape), doc=doc)


def _shared(start: int, size: int, doc: str, shape: tuple[int, ...] = (-1,)) -> property:
    return property(lambda self: self.row[start : start + size].reshape(shape), doc=doc)


class Estimate:
    """The base's state at one instant. Later steps never change it."""

    __slots__ = ("_block", "row")

    def __init__(self, row: Array, block: int = output.CORRECTED) -> None:
        self.row = row
        self._block = block

    position = _field(output.POSITION, 3, "In the odom frame, m.")
    orientation = _field(output.XYZW, 4, "Base to odom, as a quaternion x, y, z, w.")
    velocity_body = _field(output.VELOCITY_BODY, 3, "In the base frame, m/s.")
    velocity_world = _field(output.VELOCITY_WORLD, 3, "In the odom frame, m/s.")
    angular_velocity = _field(output.ANGULAR, 3, "In the base frame with the bias removed, rad/s.")
    pose_covariance = _field(output.POSE_COVARIANCE, 36, "Position, then rotation about the odom frame's axes.", (6, 6))
    twist_covariance = _field(output.TWIST_COVARIANCE, 36, "velocity_body, then angular_velocity.", (6, 6))
    foot_position = _shared(output.FOOT_POSITION, 12, "The centres of FR, FL, RR, RL in the base frame, m.", (4, 3))
    foot_velocity = _shared(output.FOOT_VELOCITY, 12, "The rate of foot_position, m/s.", (4, 3))
    gyro_bias = _shared(output.GYRO_BIAS, 3, "In the base frame, rad/s.")
    accel_bias = _shared(output.ACCEL_BIAS, 3, "In the base frame, m/s².")

    @property
    def ground_normal(self) -> Array:
        """A unit vector in the odom frame, or for `map` in the map's."""
        normal = self.row[output.GROUND_NORMAL :][:3]
        if self._block != output.MAP:
            return normal
        return np.array(
            lie.rotate(self._rotation(output.MAP), lie.unrotate(self._rotation(output.CORRECTED), lie.vec(normal)))
        )

    @property
    def gravity_body(self) -> Array:
        """The unit vector of gravity in the base frame: (0, 0, -1) for a level robot."""
        return -np.array(self._rotation(output.CORRECTED if self._block == output.MAP else self._block)[2])

    def _rotation(self, block: int) -> lie.Mat:
        x, y, z, w = self.row[block + output.XYZW :][:4].tolist()
        return lie.from_quaternion((x, y, z, w))

    @property
    def height(self) -> float:
        """Of the base above the ground under it, m."""
        return float(self.row[output.HEIGHT])

    @property
    def t(self) -> float:
        return float(self.row[output.T])

    @property
    def contact(self) -> Array:
        """FR, FL, RR, RL."""
        return self.row[output.CONTACTS] > 0

    @property
    def contact_probability(self) -> Array:
        """For each foot, from 0 to 1. `contact` is whether it exceeds `contact_threshold`."""
        return 1 / (1 + np.exp(-self.row[output.CONTACT_LOGIT :][:4]))

    @property
    def slip(self) -> Array:
        """Each foot's slip level, from 0 to 1."""
        return self.row[output.SLIPS]

    @property
    def raw(self) -> "Estimate":
        """The filter's estimate, without AttenNC."""
        return Estimate(self.row, output.RAW)

    @property
    def map(self) -> "Estimate | None":
        """The estimate fused with an outside pose, whose frame takes the odom frame's place. None before the first."""
        return Estimate(self.row, output.MAP) if self.row[output.MAP + output.POSE_COVARIANCE] else None

    @property
    def status(self) -> Status:
        return status_of(int(self.row[output.FLAGS]))

    @property
    def reasons(self) -> list[str]:
        """Why the status is not OK."""
        return reasons_of(int(self.row[output.FLAGS]))

    @property
    def confidence(self) -> float:
        """The share of AttenNC's correction that is applied."""
        return float(self.row[output.CONFIDENCE])

    @property
    def accepted(self) -> bool:
        """False if the sample was dropped; the values and `t` are then those of the last good one."""
        return bool(self.row[output.ACCEPTED])

    def __repr__(self) -> str:
        return f"Estimate(t={self.t:.3f}, position={self.position.round(3)}, status={self.status.name})"
