"""Roll, pitch and yaw for the node, which starts faster without SciPy."""

import math

import numpy as np

from attennkf_ros.core.arrays import Floats


def matrix_from_rpy(roll: float, pitch: float, yaw: float) -> Floats:
    """Rotations about the fixed x, y and z axes, in that order, as in a URDF."""
    (cr, cp, cy), (sr, sp, sy) = np.cos([roll, pitch, yaw]), np.sin([roll, pitch, yaw])
    about_x = np.array([[1, 0, 0], [0, cr, -sr], [0, sr, cr]])
    about_y = np.array([[cp, 0, sp], [0, 1, 0], [-sp, 0, cp]])
    return np.array([[cy, -sy, 0], [sy, cy, 0], [0, 0, 1]]) @ about_y @ about_x


def rpy_from_matrix(m: Floats) -> tuple[float, float, float]:
    """Roll is found from what the yaw leaves, so this holds at a pitch of 90 degrees too."""
    yaw = math.atan2(m[1, 0], m[0, 0])
    rest = matrix_from_rpy(0, 0, -yaw) @ m
    return math.atan2(0 - rest[1, 2], rest[1, 1]), math.atan2(0 - rest[2, 0], rest[0, 0]), yaw  # never -0.0


def yaw_of(x: float, y: float, z: float, w: float) -> float:
    return math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
