"""Leg kinematics in the base frame (x forward, y left, z up). Legs are FR, FL, RR, RL."""

import math
from collections.abc import Sequence
from typing import Annotated

from attennkf_ros.core.arrays import Floats
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record, Vec3
from attennkf_ros.core.maths.lie import Mat, Vec, add, compose, cross, dot, rotate, scale, series, sub, unrotate, vec

LEGS = ("FR", "FL", "RR", "RL")
JOINTS = tuple(f"{leg}_{joint}" for leg in LEGS for joint in ("hip", "thigh", "calf"))
FRONT = (1.0, 1.0, -1.0, -1.0)  # the sign of each hip's x
LEFT = (-1.0, 1.0, -1.0, 1.0)  # and of its y
NOMINAL_LEG_M, NOMINAL_KG = 0.426, 13.1  # a Go1's, to which lengths and loads are scaled so that one rule serves all
STRAIGHT_LEG_M3 = 1e-5  # the Jacobian's determinant


class Chain(Record):
    """One leg with every joint at zero. A joint's sign, zero and mounting are all in these vectors."""

    links: Annotated[Floats, 4, 3]  # base to hip joint, to thigh joint, to knee, to the foot's centre; m
    axes: Annotated[Floats, 3, 3]  # of unit length
    ranges_rad: Annotated[Floats, 3, 2]  # beyond these an angle is not believed
    shoulder: Vec3  # on the trunk's centre line, abreast of the thigh joint and level with the hip; m


class Geometry(Record):
    """In m and kg. config.py describes each number."""

    legs: Annotated[Sequence[Chain], 4]
    middle: Vec3  # of the four hips
    relative_size: float  # the leg's length over the nominal one
    hip_x: float
    thigh_length: float
    calf_length: float
    foot_radius: float
    mass: float


@kernel
def _turn(axis: Vec, angle_rad: float) -> Mat:
    return series(axis, math.sin(angle_rad), 1 - math.cos(angle_rad))


@kernel
def bend(chain: Chain, q: Vec) -> tuple[Vec, Mat, Mat]:
    """The foot's centre, and each joint's place and axis (one row per joint)."""
    hip_axis, thigh_axis, knee_axis = vec(chain.axes[0]), vec(chain.axes[1]), vec(chain.axes[2])
    hip_turn = _turn(hip_axis, q[0])
    thigh_turn = compose(hip_turn, _turn(thigh_axis, q[1]))
    hip = vec(chain.links[0])
    thigh = add(hip, rotate(hip_turn, vec(chain.links[1])))
    knee = add(thigh, rotate(thigh_turn, vec(chain.links[2])))
    foot = add(knee, rotate(thigh_turn, rotate(_turn(knee_axis, q[2]), vec(chain.links[3]))))
    return foot, (hip, thigh, knee), (hip_axis, rotate(hip_turn, thigh_axis), rotate(thigh_turn, knee_axis))


@kernel
def foot_and_jacobian(geometry: Geometry, leg: int, q: Vec) -> tuple[Vec, Mat, Mat]:
    """The foot's centre, its derivative by each joint, and each joint's axis (one row per joint)."""
    foot, (hip, thigh, knee), axes = bend(geometry.legs[leg], q)
    jacobian = cross(axes[0], sub(foot, hip)), cross(axes[1], sub(foot, thigh)), cross(axes[2], sub(foot, knee))
    return foot, jacobian, axes


@kernel
def calf_rotation(axes: Mat, dq: Vec) -> Vec:
    """How the calf turns against the base for a joint motion dq."""
    return unrotate(axes, dq)


@kernel
def foot_force(jacobian: Mat, tau: Vec) -> Vec:
    """The ground's force on a foot that the joint torques tau hold still: -J^-T tau."""
    a, b, c = jacobian
    determinant = dot(a, cross(b, c))
    if abs(determinant) < STRAIGHT_LEG_M3:
        return 0.0, 0.0, 0.0
    return scale(unrotate((cross(b, c), cross(c, a), cross(a, b)), tau), -1 / determinant)
