"""A leg as a profile or a URDF describes it, and the record that compiled code reads."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from attennkf_ros.core.compiler.records import blank
from attennkf_ros.core.maths.kinematics import FRONT, LEFT, NOMINAL_LEG_M, Geometry
from attennkf_ros.core.maths.lie import Vec

DIMENSIONS = ("hip_x", "hip_y", "thigh_offset", "thigh_length", "calf_length")
ANY_ANGLE_RAD = (-2 * math.pi, 2 * math.pi)
UNITREE_RANGES_RAD = ((-1.7, 1.7), ANY_ANGLE_RAD, (-3.2, -0.2))  # the profiles' joint limits, with a margin


@dataclass(frozen=True)
class Leg:
    """The fields of kinematics.Chain, which describes them."""

    links: tuple[Vec, ...]
    axes: tuple[Vec, ...]
    ranges_rad: tuple[tuple[float, float], ...]


def unitree_legs(values: Mapping[str, float]) -> tuple[Leg, ...]:
    """Legs that hang straight down at zero, and whose knees bend backwards."""
    x, y, offset, thigh, calf = (values[name] for name in DIMENSIONS)
    return tuple(
        Leg(
            ((front * x, left * y, 0.0), (0.0, left * offset, 0.0), (0.0, 0.0, -thigh), (0.0, 0.0, -calf)),
            ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 1.0, 0.0)),
            UNITREE_RANGES_RAD,
        )
        for front, left in zip(FRONT, LEFT, strict=True)
    )


def dimensions_of(legs: Sequence[Leg]) -> dict[str, float]:
    """The size of any legs in a profile's terms, as a mean of the four."""
    links, axes = np.array([leg.links for leg in legs]), np.array([leg.axes for leg in legs])
    offsets = np.abs((links[:, 1:].sum(1) * axes[:, 1]).sum(1))
    thighs, calves = np.linalg.norm(np.cross(links[:, 2:], axes[:, 1:]), axis=2).T
    sizes = FRONT * links[:, 0, 0], LEFT * links[:, 0, 1], offsets, thighs, calves
    return {name: round(float(np.mean(size)), 6) for name, size in zip(DIMENSIONS, sizes, strict=True)}


def size_of(values: Mapping[str, float]) -> float:
    """The leg's length over a Go1's."""
    return (values["thigh_length"] + values["calf_length"]) / NOMINAL_LEG_M


def geometry_record(values: Mapping[str, float], legs: Sequence[Leg] = ()) -> Geometry:
    """Without `legs`, they are Unitree's, of the dimensions in `values`."""
    geometry, legs = blank(Geometry), legs or unitree_legs(values)
    for name in set(Geometry.dtype.names or ()) - {"legs", "middle", "relative_size"}:
        setattr(geometry, name, values[name])
    geometry.relative_size = size_of(values)
    geometry.middle[:] = np.mean([leg.links[0] for leg in legs], axis=0)
    for chain, leg in zip(geometry.legs, legs, strict=True):
        chain.links[:], chain.axes[:], chain.ranges_rad[:] = leg.links, leg.axes, leg.ranges_rad
        chain.shoulder[:] = leg.links[0][0] + leg.links[1][0], geometry.middle[1], leg.links[0][2]
    return geometry
