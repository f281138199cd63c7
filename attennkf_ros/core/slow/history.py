"""/odom as the slow-error filter reads it: a row of floats for each instant, and the last seconds of those rows."""

from typing import Annotated

import numpy as np

from attennkf_ros.core.arrays import Floats
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record

# Offsets into a row: the stamp, the position, the unwrapped yaw, and the world's up in the base frame. Then running
# sums: of time, of the time for which yaw depended on the gyro's bias, and of the variance of /odom's white errors in
# position and yaw. Last are the calibration constants that /odom was made with.
T, POSITION, YAW, UP, ELAPSED_S, GYRO_S, NOISE_M2, NOISE_RAD2, APPLIED, WIDTH = 0, 1, 4, 5, 8, 9, 10, 11, 12, 15
Odom = Annotated[Floats, WIDTH]
CAPACITY = 256  # windows: five seconds
MAX_AHEAD_S = 0.1  # a prompt source may be ahead of a driver that bunches


class History(Record):
    now: Odom
    filtered: Odom  # the instant at which the filter holds
    rows: Annotated[Floats, CAPACITY, WIDTH]  # a ring
    count: int


@kernel
def keep(history: History) -> None:
    """The filter has reached `now`."""
    if history.now[T] < history.filtered[T]:  # the clock has stepped back
        history.count = 0
    for k in range(WIDTH):
        history.rows[history.count % CAPACITY, k] = history.filtered[k] = history.now[k]
    history.count += 1


def recent(history: History) -> Floats:
    """The rows up to now, oldest first."""
    kept = history.rows.take(range(max(history.count - CAPACITY, 0), history.count), 0, mode="wrap")
    return np.vstack([kept[kept[:, T] < history.now[T]], history.now])


def at(rows: Floats, t: float) -> Floats | None:
    """Interpolated or, a little beyond the last row, extrapolated. None if `t` is out of reach."""
    if not rows[0, T] <= t <= rows[-1, T] + MAX_AHEAD_S:
        return None
    after = int(rows[:, T].searchsorted(t))
    older, newer = rows[max(after - 1 if after < len(rows) else after - 3, 0)], rows[min(after, len(rows) - 1)]
    return newer + (newer - older) * (t - newer[T]) / (newer[T] - older[T] or 1.0)
