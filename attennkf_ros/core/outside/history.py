"""The last seconds of /odom, against which a late pose is compared."""

import math
from collections.abc import Sequence
from typing import Annotated

from attennkf_ros.core.calibration import CONSTANTS
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Floats, Record, Vec3
from attennkf_ros.core.maths import lie

SPACING_S, MARKS = 0.0098, 512  # five seconds
MAX_AHEAD_S = 0.1  # a prompt source may be ahead of a driver that bunches


class Walk(Record):
    """What learning needs to know of /odom beside its pose. The last two are running sums."""

    applied: Annotated[Floats, CONSTANTS]  # of the calibration
    slip_m2_s: float  # of the square of the feet's unreconciled speed
    rest_s: float


class Mark(Record):
    """/odom at one instant. Between two marks it may have erred by the difference of their doubts."""

    t: float
    position_odom: Vec3
    yaw: float
    up_body: Vec3
    doubt_m: float
    doubt_rad: float
    trouble_s: float  # for which the status has not been OK
    walk: Walk


class History(Record):
    now: Mark
    marks: Annotated[Sequence[Mark], MARKS]  # a ring
    count: int
    elapsed_s: float  # integrated since `now`, which several samples of one stamp may share
    unseen_m: float  # what the bound had at the last step


@kernel
def _copy_walk(source: Walk, target: Walk) -> None:
    for k in range(CONSTANTS):
        target.applied[k] = source.applied[k]
    target.slip_m2_s, target.rest_s = source.slip_m2_s, source.rest_s


@kernel
def copy(source: Mark, target: Mark) -> None:
    target.t, target.yaw, target.doubt_m, target.doubt_rad = source.t, source.yaw, source.doubt_m, source.doubt_rad
    target.trouble_s = source.trouble_s
    lie.put(target.position_odom, lie.vec(source.position_odom))
    lie.put(target.up_body, lie.vec(source.up_body))
    _copy_walk(source.walk, target.walk)


@kernel
def keep(history: History) -> None:
    """Remember `now`, if it is time to."""
    since_s = history.now.t - history.marks[(history.count - 1) % MARKS].t
    if since_s < 0:  # the clock has stepped back
        history.count = 0
    if since_s > SPACING_S or not history.count:
        copy(history.now, history.marks[history.count % MARKS])
        history.count += 1


def look_up(history: History, t: float, found: Mark) -> bool:
    """Interpolate to `t`. False if that is out of reach."""
    kept = min(history.count, MARKS)
    if not kept or t > history.now.t + MAX_AHEAD_S:
        return False
    newer, back = history.now, 1
    if t > newer.t:  # extrapolate, from far enough back to be steady
        back = min(kept, 5)
    while (older := history.marks[(history.count - back) % MARKS]).t > t:
        newer, back = older, back + 1
        if back > kept:
            return False
    share = (t - older.t) / (newer.t - older.t) if newer.t > older.t else 1.0
    found.t, found.yaw = t, older.yaw + share * math.remainder(newer.yaw - older.yaw, math.tau)
    found.position_odom[:] = older.position_odom + share * (newer.position_odom - older.position_odom)
    found.doubt_m = older.doubt_m + share * (newer.doubt_m - older.doubt_m)
    found.doubt_rad = older.doubt_rad + share * (newer.doubt_rad - older.doubt_rad)
    found.trouble_s, found.up_body, found.walk = newer.trouble_s, newer.up_body, newer.walk
    return True
