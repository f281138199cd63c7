"""The last seconds of /odom, against which a late pose is compared."""

import math
from collections.abc import Sequence
from typing import Annotated

from attennkf_ros.core.arrays import Floats
from attennkf_ros.core.calibration import CONSTANTS
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record, Vec3
from attennkf_ros.core.maths import lie

SPACING_S, CAPACITY = 0.0098, 512  # five seconds
MAX_AHEAD_S = 0.1  # a prompt source may be ahead of a driver that bunches


class Totals(Record):
    """What online calibration needs to know of /odom beside its pose. Times are running sums."""

    applied: Annotated[Floats, CONSTANTS]  # of the calibration
    slip_m2_s: float  # of the square of the feet's unreconciled speed
    planted_s: float  # at rest, or standing on the same four feet
    bias_updates: int  # by planted feet or by the legs
    bias_variance: float  # after the last of those


class OdomSample(Record):
    """/odom at one instant. The sigma of the motion between two samples is the difference of their sums."""

    t: float
    position_odom: Vec3
    yaw: float
    up_body: Vec3
    sigma_sum_m: float
    sigma_sum_rad: float
    trouble_s: float  # for which the status has not been OK
    totals: Totals


class History(Record):
    now: OdomSample
    samples: Annotated[Sequence[OdomSample], CAPACITY]  # a ring
    count: int
    elapsed_s: float  # integrated since `now`, which several samples of one stamp may share
    unseen_m: float  # what the bound had at the last step
    unseen_rad: float


@kernel
def _copy_totals(source: Totals, target: Totals) -> None:
    for k in range(CONSTANTS):
        target.applied[k] = source.applied[k]
    target.slip_m2_s, target.planted_s = source.slip_m2_s, source.planted_s
    target.bias_updates, target.bias_variance = source.bias_updates, source.bias_variance


@kernel
def copy(source: OdomSample, target: OdomSample) -> None:
    target.t, target.yaw, target.sigma_sum_m, target.sigma_sum_rad = (
        source.t,
        source.yaw,
        source.sigma_sum_m,
        source.sigma_sum_rad,
    )
    target.trouble_s = source.trouble_s
    lie.put(target.position_odom, lie.vec(source.position_odom))
    lie.put(target.up_body, lie.vec(source.up_body))
    _copy_totals(source.totals, target.totals)


@kernel
def keep(history: History) -> None:
    """Remember `now`, if it is time to."""
    since_s = history.now.t - history.samples[(history.count - 1) % CAPACITY].t
    if since_s < 0:  # the clock has stepped back
        history.count = 0
    if since_s > SPACING_S or not history.count:
        copy(history.now, history.samples[history.count % CAPACITY])
        history.count += 1


def look_up(history: History, t: float, found: OdomSample) -> bool:
    """Interpolate to `t`. False if that is out of reach."""
    kept = min(history.count, CAPACITY)
    if not kept or t > history.now.t + MAX_AHEAD_S:
        return False
    newer, back = history.now, 1
    if t > newer.t:  # extrapolate, from far enough back to be steady
        back = min(kept, 5)
    while (older := history.samples[(history.count - back) % CAPACITY]).t > t:
        newer, back = older, back + 1
        if back > kept:
            return False
    share = (t - older.t) / (newer.t - older.t) if newer.t > older.t else 1.0
    found.t, found.yaw = t, older.yaw + share * math.remainder(newer.yaw - older.yaw, math.tau)
    found.position_odom[:] = older.position_odom + share * (newer.position_odom - older.position_odom)
    found.sigma_sum_m = older.sigma_sum_m + share * (newer.sigma_sum_m - older.sigma_sum_m)
    found.sigma_sum_rad = older.sigma_sum_rad + share * (newer.sigma_sum_rad - older.sigma_sum_rad)
    found.trouble_s, found.up_body, found.totals = newer.trouble_s, newer.up_body, newer.totals
    return True
