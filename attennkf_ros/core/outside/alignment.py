"""The state of the Kalman filter that aligns /odom with an outside pose's map, and its prediction between poses.

The state is the base's position in the map, the complex number c that turns and scales /odom's horizontal steps into
the map's, and the source's correlated error (outside/source_error.py). The prediction, position += c * step, is linear,
so a source with no orientation needs no first guess of yaw. outside/track.py has the update.
"""

import math
from typing import Annotated

from attennkf_ros.core.arrays import Floats
from attennkf_ros.core.calibration import STRIDE
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Mat3, Record
from attennkf_ros.core.maths import lie
from attennkf_ros.core.outside import history
from attennkf_ros.core.outside.history import OdomSample

COS, SIN, ERROR, SIZE = 3, 4, 5, 9
# Error that builds up to these keeps its direction, so short steps must not let it average out.
LASTING_M, LASTING_RAD = 0.02, 0.005
SCALE_VARIANCE_PER_M = 0.005**2
ANY_YAW_RAD2 = math.pi**2 / 3


class MapAlignment(Record):
    odom: OdomSample  # the instant at which it holds
    x: Annotated[Floats, SIZE]
    P: Annotated[Floats, SIZE, SIZE]


class Outside(Record):
    history: history.History
    active: bool
    planar: bool  # the source gives no height
    level_to_map: Mat3  # the alignments are in a frame that is the map's, turned so that z points up
    fused: MapAlignment  # at the last pose that was used
    now: MapAlignment
    disputed_m: float  # how far a source that keeps being rejected disagrees
    disputed_rad: float


@kernel
def _couple(values: Floats, dx: float, dy: float) -> None:
    values[0] += dx * values[COS] - dy * values[SIN]
    values[1] += dy * values[COS] + dx * values[SIN]


@kernel
def predict(source: MapAlignment, to: OdomSample, out: MapAlignment) -> None:
    """Move an alignment along /odom. `out` may be `source`."""
    dx, dy, dz = lie.sub(lie.vec(to.position_odom), lie.vec(source.odom.position_odom))
    sigma_sum_m, sigma_sum_rad = (
        abs(to.sigma_sum_m - source.odom.sigma_sum_m),
        abs(to.sigma_sum_rad - source.odom.sigma_sum_rad),
    )
    x, P, travel_m = out.x, out.P, math.hypot(dx, dy)
    # What /odom has gained in stride meanwhile is no longer for the scale to add.
    not_yet_applied = (1 + source.odom.totals.applied[STRIDE]) / (1 + to.totals.applied[STRIDE])
    history.copy(to, out.odom)
    for i in range(SIZE):
        x[i] = source.x[i] * (not_yet_applied if COS <= i < ERROR else 1.0)
        for j in range(SIZE):
            P[i, j] = source.P[i, j]
        _couple(P[i], dx, dy)
    for j in range(SIZE):
        _couple(P[:, j], dx, dy)
    _couple(x, dx, dy)
    x[2] += dz
    yaw_variance = sigma_sum_rad * (sigma_sum_rad + LASTING_RAD)
    for k in range(3):
        P[k, k] += sigma_sum_m * (sigma_sum_m + LASTING_M)
    for k in range(2):
        P[k, k] += yaw_variance * travel_m**2 / 3
    along, across = (x[COS], x[SIN]), (-x[SIN], x[COS])
    for i in range(2):
        for j in range(2):
            P[COS + i, COS + j] += yaw_variance * across[i] * across[j]
            P[COS + i, COS + j] += SCALE_VARIANCE_PER_M * travel_m * along[i] * along[j]


@kernel
def yaw_and_variance(alignment: MapAlignment) -> tuple[float, float]:
    """Of the odom frame in the map."""
    cos, sin, P = alignment.x[COS], alignment.x[SIN], alignment.P
    across = sin * sin * P[COS, COS] - 2 * sin * cos * P[COS, SIN] + cos * cos * P[SIN, SIN]
    return math.atan2(sin, cos), min((across + 1e-30) / ((cos * cos + sin * sin) ** 2 + 1e-60), ANY_YAW_RAD2)
