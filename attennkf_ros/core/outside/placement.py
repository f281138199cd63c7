"""Where /odom lies in the map: a Kalman filter's state, and its motion between outside poses.

The state is the base's position in the map, and the complex number that turns and scales /odom's horizontal steps into
the map's. Motion is linear in both, so a source with no orientation needs no first guess of yaw. Last comes the
source's wandering error, which outside/source_error.py describes.
"""

import math
from typing import Annotated

from attennkf_ros.core.calibration import STRIDE
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Floats, Mat3, Record
from attennkf_ros.core.maths import lie
from attennkf_ros.core.outside import history
from attennkf_ros.core.outside.history import Mark

COS, SIN, ERROR, SIZE = 3, 4, 5, 9
# Doubt that builds up to these keeps its direction, so short steps must not let it average out.
LASTING_M, LASTING_RAD = 0.02, 0.005
SCALE_VARIANCE_PER_M = 0.005**2
ANY_YAW_RAD2 = math.pi**2 / 3


class Placement(Record):
    mark: Mark  # the instant at which it holds
    x: Annotated[Floats, SIZE]
    P: Annotated[Floats, SIZE, SIZE]


class Outside(Record):
    history: history.History
    active: bool
    planar: bool  # the source gives no height
    level_to_map: Mat3  # the placements are in a frame that is the map's, turned so that z points up
    fused: Placement  # at the last pose that was used
    now: Placement
    disputed_m: float  # how far a source that keeps being rejected disagrees
    disputed_rad: float


@kernel
def _couple(values: Floats, dx: float, dy: float) -> None:
    values[0] += dx * values[COS] - dy * values[SIN]
    values[1] += dy * values[COS] + dx * values[SIN]


@kernel
def carry(source: Placement, to: Mark, out: Placement) -> None:
    """Move a placement along /odom. `out` may be `source`."""
    dx, dy, dz = lie.sub(lie.vec(to.position_odom), lie.vec(source.mark.position_odom))
    doubt_m, doubt_rad = abs(to.doubt_m - source.mark.doubt_m), abs(to.doubt_rad - source.mark.doubt_rad)
    x, P, travel_m = out.x, out.P, math.hypot(dx, dy)
    # What /odom has been taught of its stride meanwhile is no longer for the scale to add.
    untaught = (1 + source.mark.walk.applied[STRIDE]) / (1 + to.walk.applied[STRIDE])
    history.copy(to, out.mark)
    for i in range(SIZE):
        x[i] = source.x[i] * (untaught if COS <= i < ERROR else 1.0)
        for j in range(SIZE):
            P[i, j] = source.P[i, j]
        _couple(P[i], dx, dy)
    for j in range(SIZE):
        _couple(P[:, j], dx, dy)
    _couple(x, dx, dy)
    x[2] += dz
    yaw_variance = doubt_rad * (doubt_rad + LASTING_RAD)
    for k in range(3):
        P[k, k] += doubt_m * (doubt_m + LASTING_M) + (k < 2) * yaw_variance * travel_m**2 / 3
    along, across = (x[COS], x[SIN]), (-x[SIN], x[COS])
    for i in range(2):
        for j in range(2):
            P[COS + i, COS + j] += yaw_variance * across[i] * across[j]
            P[COS + i, COS + j] += SCALE_VARIANCE_PER_M * travel_m * along[i] * along[j]


@kernel
def yaw_and_variance(placement: Placement) -> tuple[float, float]:
    """Of the odom frame in the map."""
    cos, sin, P = placement.x[COS], placement.x[SIN], placement.P
    across = sin * sin * P[COS, COS] - 2 * sin * cos * P[COS, SIN] + cos * cos * P[SIN, SIN]
    return math.atan2(sin, cos), min((across + 1e-30) / ((cos * cos + sin * sin) ** 2 + 1e-60), ANY_YAW_RAD2)
