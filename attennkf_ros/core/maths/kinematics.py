"""Leg kinematics in the base frame (x forward, y left, z up). Legs are FR, FL, RR, RL."""

import math

from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record
from attennkf_ros.core.maths.lie import Mat, Vec, add, cross, dot, scale, unrotate

LEGS = ("FR", "FL", "RR", "RL")
JOINTS = tuple(f"{leg}_{joint}" for leg in LEGS for joint in ("hip", "thigh", "calf"))
FRONT = (1.0, 1.0, -1.0, -1.0)
LEFT = (-1.0, 1.0, -1.0, 1.0)
STRAIGHT_LEG_M3 = 1e-5  # the Jacobian's determinant


class Geometry(Record):
    """In m and kg. config.py describes each."""

    hip_x: float
    hip_y: float
    thigh_offset: float
    thigh_length: float
    calf_length: float
    foot_radius: float
    mass: float


@kernel
def foot_and_jacobian(geometry: Geometry, leg: int, q: Vec) -> tuple[Vec, Mat, Vec]:
    """The foot's centre, its derivative by each joint (one row per joint), and the knee's axis."""
    sin_hip, cos_hip = math.sin(q[0]), math.cos(q[0])
    calf_x = -geometry.calf_length * math.sin(q[1] + q[2])
    calf_z = -geometry.calf_length * math.cos(q[1] + q[2])
    x = calf_x - geometry.thigh_length * math.sin(q[1])
    z = calf_z - geometry.thigh_length * math.cos(q[1])
    y = LEFT[leg] * geometry.thigh_offset
    from_hip = (x, cos_hip * y - sin_hip * z, sin_hip * y + cos_hip * z)
    jacobian = (
        (0.0, -from_hip[2], from_hip[1]),
        (z, sin_hip * x, -cos_hip * x),
        (calf_z, sin_hip * calf_x, -cos_hip * calf_x),
    )
    hip = (FRONT[leg] * geometry.hip_x, LEFT[leg] * geometry.hip_y, 0.0)
    return add(hip, from_hip), jacobian, (0.0, cos_hip, sin_hip)


@kernel
def calf_rotation(knee_axis: Vec, dq: Vec) -> Vec:
    """How the calf turns against the base for a joint motion dq."""
    return add((dq[0], 0.0, 0.0), scale(knee_axis, dq[1] + dq[2]))


@kernel
def foot_force(jacobian: Mat, tau: Vec) -> Vec:
    """The ground's force on a foot that the joint torques tau hold still: -J^-T tau."""
    a, b, c = jacobian
    determinant = dot(a, cross(b, c))
    if abs(determinant) < STRAIGHT_LEG_M3:
        return 0.0, 0.0, 0.0
    return scale(unrotate((cross(b, c), cross(c, a), cross(a, b)), tau), -1 / determinant)
