"""An outside pose as a measurement for the slow-error filter.

In x, y, z and yaw alike, a pose is the truth + sigma * n + white noise. `sigma` is what the source states, n is a
Gauss-Markov process of unit variance, and the white noise is what its steps show. So many poses in a row say little
more than one.
"""

import cmath
import math
from collections import deque
from typing import NamedTuple

import numpy as np

from attennkf_ros.core.arrays import Array, Floats
from attennkf_ros.core.compiler.jit import entry
from attennkf_ros.core.slow import history, kalman
from attennkf_ros.core.slow.errors import ANY_YAW_RAD
from attennkf_ros.core.slow.history import NOISE_M2, NOISE_RAD2, POSITION
from attennkf_ros.core.slow.kalman import LATE, MAP_X, MAP_YAW, MOVING, SIZE, WANDER, Belief

CORRELATION_S = 60.0  # of an RTK receiver with no fix; a particle filter's is shorter
ORIENTED_RAD = 0.15  # a heading that is known this well is near enough to linear
SOURCE_YAW_RAD_PER_ROOT_S = 0.002  # the random walk of a LiDAR odometry's heading
MAX_UNORIENTED_POSES = 300  # half a minute of them bounds the cost of a robot that never sets off
JITTER_S = 0.01  # of a pose's stamp against the IMU's
SOURCE_SIGMAS = {
    kalman.SOURCE_SCALE: 0.01,  # of a metric source. One that is far off shows as an implausible stride.
    kalman.SOURCE_DRIFT: 0.0015,  # rad/s: a SLAM between loop closures
    kalman.MOUNT_YAW: 0.05,  # rad and m: a sensor or marker that was placed by eye
    kalman.MOUNT_X: 0.05,
    kalman.MOUNT_Y: 0.05,
    LATE: 0.02,  # s: what the search of delay.py leaves
}
IN_MAP, WANDERING = slice(MAP_X, MOVING), slice(WANDER, SIZE)


class Pose(NamedTuple):
    odom: Floats  # /odom at its instant, as a row of the history
    values: Floats  # x, y, z, and the yaw of the odom frame, in the levelled map. NaN where the source does not say.
    sigmas: Floats  # of the wandering error
    noise: Floats  # sigmas of the white error
    rates: Floats  # of /odom's x, y, z and yaw then


class Used(NamedTuple):
    """What the smoother needs of a pose."""

    pose: Pose
    begins_track: bool
    level_to_map: Floats


def planar(values: Array, first: int = 0) -> complex:
    return complex(values[first], values[first + 1])


def wrapped(angle_rad: float) -> float:
    return (angle_rad + math.pi) % math.tau - math.pi


def wandered_m(pose: Pose, span_s: float) -> float:
    """The sigma of the source's horizontal error over a step of this length."""
    return math.sqrt(2 * (pose.noise[:2].max() ** 2 + pose.sigmas[:2].max() ** 2 * min(span_s / CORRELATION_S, 1)))


@entry
def update(
    belief: Belief, at: Floats, odom: Floats, values: Floats, sigmas: Floats, noise: Floats, late: Floats
) -> bool:
    """The filter holds at `at`, and is carried back along /odom to the pose. All of that passes the gate, or none."""
    kalman.linearise(belief, at, odom)
    H, before = belief.jacobian[0], belief.work[MOVING - 1]  # rows that no update uses
    for j in range(SIZE):
        before[j] = belief.x[j]
    for applying in range(2):
        for k in range(4):
            innovation = values[k] - before[MAP_X + k] - belief.change[MAP_X + k]
            innovation -= sigmas[k] * before[WANDER + k] + late[k] * before[LATE]
            innovation = (innovation + math.pi) % math.tau - math.pi if k == 3 else innovation
            if math.isnan(innovation):
                continue
            for j in range(SIZE):
                H[j] = belief.jacobian[MAP_X + k, j]
            H[MAP_X + k], H[WANDER + k], H[LATE] = 1.0, sigmas[k], late[k]
            for j in range(SIZE):
                innovation -= H[j] * (belief.x[j] - before[j])
            since = NOISE_RAD2 if k == 3 else NOISE_M2
            variance = noise[k] ** 2 + abs(at[since] - odom[since])
            passed = (
                kalman.observe(belief, H, innovation, variance)
                if applying
                else kalman.passes_gate(belief, H, innovation, variance)
            )
            for j in range(SIZE):
                H[j] = 0.0
            if not (passed or applying):
                return False
    return True


def disown(belief: Belief, own: Belief) -> None:
    """Forget all that a source has shown, apart from the place in its map."""
    place, covariance = belief.x[IN_MAP].copy(), belief.P[IN_MAP, IN_MAP].copy()
    belief.x[:], belief.P[:] = own.x, own.P
    for index in range(MAP_X, MOVING):
        kalman.forget(belief, index, 0.0, 0.0)
    belief.x[IN_MAP], belief.P[IN_MAP, IN_MAP] = place, covariance
    for index, sigma in SOURCE_SIGMAS.items():
        belief.P[index, index] = sigma**2


def _places(pose: Pose) -> tuple[complex, complex]:
    return planar(pose.odom, POSITION), planar(pose.values)


def _forget(belief: Belief, states: slice) -> None:
    belief.x[states] = belief.P[states] = belief.P[:, states] = 0.0


class Track:
    """A run of poses that are in one map. It begins at `pose`, and the filter holds at `at`."""

    def __init__(self, belief: Belief, pose: Pose, at: Floats) -> None:
        self._belief, self._last, self.poses = belief, pose, 1
        self._begin_chord(pose)
        x, P, has_yaw = belief.x, belief.P, not math.isnan(pose.values[3])
        height_m = x[MAP_X + 2] + pose.odom[POSITION + 2] - at[POSITION + 2]  # a planar source leaves it as it is
        _forget(belief, IN_MAP)
        _forget(belief, WANDERING)
        sigmas = np.where(np.isnan(pose.values), 0.0, pose.sigmas)
        P[IN_MAP, IN_MAP], P[WANDERING, WANDERING] = np.diag(sigmas**2), np.eye(4)
        P[IN_MAP, WANDERING] = P[WANDERING, IN_MAP] = -np.diag(sigmas)
        x[IN_MAP] = np.where(np.isnan(pose.values), (0.0, 0.0, height_m, 0.0), pose.values)
        step = cmath.rect(1, x[MAP_YAW]) * (planar(at, POSITION) - planar(pose.odom, POSITION))
        x[MAP_X:MAP_YAW] += step.real, step.imag, at[POSITION + 2] - pose.odom[POSITION + 2]
        P[MAP_YAW, MAP_YAW] += pose.noise[3] ** 2 if has_yaw else ANY_YAW_RAD**2
        self._widen(at[NOISE_M2] - pose.odom[NOISE_M2] + abs(step) ** 2 * min(P[MAP_YAW, MAP_YAW], 2.0))

    def _begin_chord(self, pose: Pose) -> None:
        self._start, self._unoriented = pose, deque([_places(pose)], MAX_UNORIENTED_POSES)

    def _widen(self, variances_m2: float | Array) -> None:
        self._belief.P[range(MAP_X, MAP_YAW), range(MAP_X, MAP_YAW)] += variances_m2

    @property
    def oriented(self) -> bool:
        return bool(self._belief.P[MAP_YAW, MAP_YAW] < ORIENTED_RAD**2)

    def prepare(self, pose: Pose) -> Floats:
        """Let the source's error move on to this pose. Returns the share of each state that is kept."""
        x, P, last, kept = self._belief.x, self._belief.P, self._last, np.ones(SIZE)
        span_s = max(pose.odom[history.ELAPSED_S] - last.odom[history.ELAPSED_S], 0.0)
        # A source that changes its sigma has changed its error too.
        kept[WANDERING] = math.exp(-span_s / CORRELATION_S) * np.fmin(
            last.sigmas / pose.sigmas, pose.sigmas / last.sigmas
        )
        x *= kept
        P *= np.outer(kept, kept)
        P[WANDERING, WANDERING] += np.diag(1 - kept[WANDERING] ** 2)
        P[MAP_YAW, MAP_YAW] += SOURCE_YAW_RAD_PER_ROOT_S**2 * span_s
        if self.poses == 1:  # the first pose was taken before its noise was known
            self._widen(np.maximum(pose.noise[:3] ** 2 - P.diagonal()[MAP_X:MAP_YAW] + last.sigmas[:3] ** 2, 0.0))
        if math.isnan(pose.values[3]) and not self.oriented:
            self._find_heading(pose)
            kept[MAP_YAW] = 0.0
        elif self.oriented:
            self._begin_chord(pose)
        self._last = pose
        return kept

    def _find_heading(self, pose: Pose) -> None:
        """By least squares over the poses since it was last known. Until then, a step may have gone any way."""
        yaw, variance = self._belief.x[MAP_YAW], self._belief.P[MAP_YAW, MAP_YAW]
        self._widen(abs(planar(pose.odom - self._last.odom, POSITION)) ** 2 * min(variance, 2.0) * np.array([1, 1, 0]))
        ours, theirs = (np.array(self._unoriented) - np.mean(self._unoriented, axis=0)).T
        if spread_m2 := np.vdot(ours, ours).real:
            turn, span_s = np.vdot(ours, theirs) / spread_m2, (pose.odom - self._start.odom)[history.ELAPSED_S]
            lasting_m2 = wandered_m(pose._replace(noise=np.zeros(4)), span_s) ** 2 / 4
            found = (pose.noise[:2].max() ** 2 + lasting_m2 * len(ours)) / spread_m2 + (abs(turn) - 1) ** 2 / 4
            yaw, variance = (cmath.phase(turn), found) if found < variance else (yaw, variance)
        kalman.forget(self._belief, MAP_YAW, yaw, variance)

    def correct(self, pose: Pose, at: Floats) -> bool:
        """False if the pose fails the gate."""
        belief = self._belief
        late = -cmath.rect(1, belief.x[MAP_YAW]) * planar(pose.rates)
        lates = np.array([late.real, late.imag, -pose.rates[2], -pose.rates[3]])
        # An unknown heading is far from linear, so positions must not update it.
        heading = None if self.oriented or not math.isnan(pose.values[3]) else belief.P[MAP_YAW, MAP_YAW]
        if heading:
            belief.P[MAP_YAW, MAP_YAW] = 0.0
        jitter = JITTER_S * np.array([abs(late), abs(late), *lates[2:]])  # the same along any axis of the map
        used = update(belief, at, pose.odom, pose.values, pose.sigmas, np.hypot(pose.noise, jitter), lates)
        if heading:
            belief.P[MAP_YAW, MAP_YAW] = heading
            self._unoriented.extend([_places(pose)] * used)
        self.poses += used
        return used
