"""Finds one leg that stands unlike the other three, as it does if a joint's zero is off by a turn of its motor.

Each foot's mean position is taken from its own hip in the heading frame, and mirrored left to right. On any gait or
ground, at least one other leg has nearly the same. A Go1 motor's turn is 0.66 or 0.99 rad, or 0.13 m at the foot.
"""

import math
from typing import Annotated

from attennkf_ros.core.arrays import Floats
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record
from attennkf_ros.core.ground.stance import Stance
from attennkf_ros.core.maths import lie
from attennkf_ros.core.maths.kinematics import LEFT, Geometry
from attennkf_ros.core.maths.lie import sub, vec

MEMORY_S = 5.0  # several strides of the slowest walk, and longer than a corner
LEAST_S = 0.9  # of stepping, before a verdict
HORIZONTAL_WEIGHT = 0.5  # a slow walk may splay one leg by a decimetre, but only a wrong angle also lifts its foot
RAISE_M = 0.068  # at size 1. In simulation, a motor's turn gives over 0.075.
CLEAR_M = 0.055  # and a healthy walk under this
SWING_M_S = 0.4  # of a foot against the trunk, in the slowest walk
RUNNING_M_S = 1.4  # a faster gait is less even, in proportion


class JointZeroCheck(Record):
    places: Annotated[Floats, 4, 3]
    stepped_s: Annotated[Floats, 4]  # still to go, since each foot last swung
    last_places: Annotated[Floats, 4, 3]
    speed_m_s: float
    seen_s: float
    odd_leg: int  # one more than its index, or zero


@kernel
def observe(check: JointZeroCheck, stance: Stance, geometry: Geometry) -> None:
    """Take a window in which the robot steps. One that waves a paw or walks on two legs is not judged."""
    stepping_legs, has_last = 0, check.last_places[0, 2] != 0
    for leg in range(4):
        moves = lie.norm(sub(vec(stance.feet[leg].position), vec(check.last_places[leg]))) > SWING_M_S * stance.span_s
        lie.put(check.last_places[leg], vec(stance.feet[leg].position))
        check.stepped_s[leg] = MEMORY_S / 3 if moves and has_last else max(check.stepped_s[leg] - stance.span_s, 0.0)
        stepping_legs += check.stepped_s[leg] > 0
    if stepping_legs < 3:
        return
    memory_s, check.seen_s = min(check.seen_s, MEMORY_S), check.seen_s + stance.span_s
    for leg in range(4):
        hip = sub(vec(geometry.legs[leg].links[0]), vec(geometry.middle))
        x, y, z = sub(vec(stance.feet[leg].position), hip)
        lie.low_pass_vec(
            check.places[leg], (HORIZONTAL_WEIGHT * x, HORIZONTAL_WEIGHT * LEFT[leg] * y, z), stance.span_s, memory_s
        )
    check.speed_m_s = max(check.speed_m_s * (1 - stance.span_s / MEMORY_S), lie.norm(vec(stance.velocity)))
    worst_m, worst = 0.0, 0
    for leg in range(4):
        nearest_m = math.inf
        for other in range(4):
            if other != leg:
                nearest_m = min(nearest_m, lie.norm(sub(vec(check.places[leg]), vec(check.places[other]))))
        if nearest_m > worst_m:
            worst_m, worst = nearest_m, leg + 1
    limit_m = geometry.relative_size * (CLEAR_M if check.odd_leg else RAISE_M) * max(check.speed_m_s / RUNNING_M_S, 1.0)
    check.odd_leg = worst if worst_m > limit_m and check.seen_s > LEAST_S else 0
