"""The IMU's settings from its pose on the trunk, whether a URDF or /tf_static gives that."""

import numpy as np

from attennkf_ros.core.arrays import Floats
from attennkf_ros.core.maths.lie import ZERO, Vec, vec
from attennkf_ros.core.maths.rotations import rpy_from_matrix

MOUNTING = ("imu_position", "imu_rpy")
GO1_IMU_M = (-0.01592, -0.06659, -0.00617)  # as Unitree's URDF has it, which recorded logs do not bear out


def mounting_of(imu_to_base: Floats) -> tuple[dict[str, Vec], dict[str, str]]:
    """Settings from a 4 x 4 pose, and a note on each that was set aside."""
    found = {"imu_position": vec(imu_to_base[:3, 3]), "imu_rpy": rpy_from_matrix(imu_to_base[:3, :3])}
    if np.allclose(imu_to_base[:3, 3], GO1_IMU_M, atol=1e-4):
        note = "recorded Go1s do not bear out an IMU 7 cm to the right, so it is taken to be at the base"
        return found | {"imu_position": ZERO}, {"imu_position": note}
    return found, {}
