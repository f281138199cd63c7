"""The feet and the trunk's motion, averaged over one window. Vectors are in the heading frame."""

from collections.abc import Sequence
from typing import Annotated

from attennkf_ros.core.compiler.records import Record, Vec3

WHOLE_WINDOW = 0.99  # of a foot's share, allowing for rounding


class StanceFoot(Record):
    share: float  # of the window for which it was down
    stance_s: float  # at the window's end
    position: Vec3  # from the middle of the hips
    velocity: Vec3  # of the sole over the ground, according to the filter; zero in swing


class Stance(Record):
    feet: Annotated[Sequence[StanceFoot], 4]
    velocity: Vec3  # of the filter's position, its updates included
    updates_m_s: float  # their share of its vertical part
    spin: Vec3
    turn_rad: float
    span_s: float
