"""How late a source's stamps are, as when its driver stamps each pose on arrival.

Each candidate delay is scored by how well the source's travel and turning over half a second match /odom's at that
delay. Neither depends on where the map lies. A steady walk fits every delay, and a start, stop or corner only one.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from attennkf_ros.core.arrays import Array
from attennkf_ros.core.slow import history

DELAYS_S = np.arange(0, 1.5, 0.025)  # the candidates: up to three times the 0.5 s that drivers are reported to have
BASELINE_S, MEMORY_S = 0.5, 30.0  # a stride; and long enough to hold a corner or a stop
LEGS_SHARE, LEGS_M, GYRO_RAD = 0.1, 0.02, 0.015  # /odom's own error over the baseline, slip included
OUTLIER = 9.0  # chi-squared, beyond which a misfit counts no more
EVIDENCE = 4.0  # chi-squared seconds, by which another delay must fit better: several baselines' worth
LEAST_CHANGE_S = 0.06  # less is within the source's own error at walking speed


class _Seen(NamedTuple):
    t: float
    position: Array
    yaw: float
    odom: Array  # x, y, z and yaw at each delay


def _odom_at(rows: Array, t: Array) -> Array:
    columns = rows[:, history.POSITION : history.UP].T
    return np.array([np.interp(t, rows[:, history.T], column, left=np.nan) for column in columns])


class DelaySearch:
    def __init__(self) -> None:
        self.delay_s = 0.0
        self._misfit, self._seen = np.zeros(len(DELAYS_S)), deque[_Seen]()

    def interrupt(self) -> None:
        self._seen.clear()

    def add(self, rows: Array, t: float, position: Array, yaw: float, noise: Array) -> bool:
        """Take a pose as stamped, whose yaw may be NaN, and /odom's history. True if that changes `delay_s`."""
        if self._seen and 0 <= t - self._seen[-1].t < BASELINE_S / 3:
            return False
        now = _Seen(t, position, yaw, _odom_at(rows, t - DELAYS_S))
        while len(self._seen) > 1 and t - self._seen[1].t >= BASELINE_S:
            self._seen.popleft()
        self._seen.append(now)
        then = self._seen[0]
        if t - then.t < BASELINE_S:
            if t < then.t:
                self.interrupt()
            return False
        theirs_m, ours = math.dist(position, then.position), now.odom - then.odom
        travel = (theirs_m - np.linalg.norm(ours[:3], axis=0)) ** 2
        travel /= 2 * noise[:3].max() ** 2 + LEGS_M**2 + (LEGS_SHARE * theirs_m) ** 2
        turning = ((yaw - then.yaw - ours[3] + math.pi) % math.tau - math.pi) ** 2 / (2 * noise[3] ** 2 + GYRO_RAD**2)
        misfit = np.minimum(travel, OUTLIER) + (0.0 if math.isnan(yaw - then.yaw) else np.minimum(turning, OUTLIER))
        if np.isnan(misfit[0]):
            return False
        # Before the odometry began, the robot is taken to have done as it did at the beginning.
        misfit[np.isnan(misfit)] = misfit[~np.isnan(misfit)][-1]
        dt = min(t - self._seen[-2].t, BASELINE_S)
        self._misfit += dt * (misfit - self._misfit / MEMORY_S)
        best, present = int(self._misfit.argmin()), int(np.abs(DELAYS_S - self.delay_s).argmin())
        evidence = self._misfit[present] - self._misfit[best]
        # Once the stamps are known to be late, the present value is hardly more likely than another.
        if (
            self.delay_s
            and DELAYS_S[best] >= LEAST_CHANGE_S
            and abs(DELAYS_S[best] - self.delay_s) < 2 * LEAST_CHANGE_S
        ):
            self.delay_s = float(DELAYS_S[best])
        elif (
            evidence > EVIDENCE * (0.25 if self.delay_s else 1) and abs(DELAYS_S[best] - self.delay_s) > LEAST_CHANGE_S
        ):
            self.delay_s = float(DELAYS_S[best]) if DELAYS_S[best] >= LEAST_CHANGE_S else 0.0
            return True
        return False
