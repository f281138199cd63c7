"""Faults of an outside source that no single pose shows, found by comparing the shape of its path with /odom's."""

from collections import deque

import numpy as np

from attennkf_ros.core.arrays import Array
from attennkf_ros.core.slow.history import POSITION, T
from attennkf_ros.core.slow.kalman import GATE_SIGMAS
from attennkf_ros.map_fusion.track import Pose, planar, wandered_m

WRONG_UNIT = "the source moves far more than the legs: the ground moves under the robot, or it is not in metres"
MIRRORED = "the source is mirrored: it turns left where the legs turn right, so check its axes"
STALLED = "the source moves far less than the legs: it is frozen, or they slip"
ECHO = "the source only echoes /odom"

CHORD_M = 0.3  # the path is cut into chords, each long beside the noise
CHORDS = 30  # these span 9 m
WALKING_M_S, SLOWEST_S = 0.08, 2.0  # stepping on the spot, the legs drift more slowly over this long
# No slip or calibration explains a ratio of three, and feet for metres gives 3.3.
LENGTH_CHORDS, LENGTH_RATIO, ALIKE_SHARE = 5, 3.0, 0.3
STALL_M = LENGTH_CHORDS * CHORD_M  # about how far the legs walk before a stall shows
MIRROR_CHORDS, MIRROR_SHARE, LEAST_MISFIT = 6, 0.3, 0.01  # enough for a corner; the latter is the misfit of noise alone
ECHO_CHORDS, ECHO_SHARE = 8, 0.0015  # legs on firm ground err by more, even in simulation


def _misfit(turns: Array) -> float:
    """Zero if these complex numbers all point one way, and about one if they point anywhere."""
    return float(1 - abs(np.mean(turns / (np.abs(turns) + 1e-12))))


def _fits_better(one: float, other: float) -> bool:
    return other > LEAST_MISFIT and one < MIRROR_SHARE * other


class PathCheck:
    def __init__(self) -> None:
        self.fault = ""
        self.unmirrored = False  # a turn has shown that
        self._start: Pose | None = None
        self._chords: deque[tuple[complex, complex]] = deque(maxlen=CHORDS)  # the source's and /odom's, as x + iy

    def interrupt(self) -> None:
        self._start = None
        self._chords.clear()

    def add(self, pose: Pose) -> None:
        start = self._start = self._start or pose
        theirs, ours = planar(pose.values - start.values), planar(pose.odom - start.odom, POSITION)
        span_s = abs(pose.odom[T] - start.odom[T])
        if span_s > SLOWEST_S and max(abs(ours), abs(theirs)) < WALKING_M_S * span_s:  # it stands, or steps on the spot
            self._start = pose
        elif abs(ours) > CHORD_M and max(abs(ours), abs(theirs)) > GATE_SIGMAS * wandered_m(pose, span_s):
            self._chords.append((theirs, ours))
            self._start, self.fault = pose, self._judge()

    def _judge(self) -> str:
        theirs, ours = np.array(self._chords).T
        ratios = theirs / ours
        lengths = np.abs(ratios[-LENGTH_CHORDS:])
        far = ratios[-LENGTH_CHORDS:][lengths > LENGTH_RATIO]
        alike = np.abs(far[:, None] / far - 1) < ALIKE_SHARE  # an outlier leads there and back, so its chords are not
        if (len(far) if self.fault == WRONG_UNIT else alike.sum(0).max(initial=0)) > LENGTH_CHORDS / 2:
            return WRONG_UNIT
        if np.sum(lengths < 1 / LENGTH_RATIO) > LENGTH_CHORDS / 2:
            return STALLED
        direct, mirrored = _misfit(ratios), _misfit(theirs * ours)
        if len(ratios) >= MIRROR_CHORDS and _fits_better(mirrored, direct):
            return MIRRORED
        if len(ratios) >= MIRROR_CHORDS and _fits_better(direct, mirrored):
            self.unmirrored = True
        elif self.fault == MIRRORED:
            return MIRRORED  # a straight fits either way, so only a turn can clear it
        latest = ratios[-ECHO_CHORDS:]
        unlike = np.abs(latest - np.exp(1j * np.angle(latest.sum()))).mean()
        return ECHO if len(ratios) >= ECHO_CHORDS and unlike < ECHO_SHARE * (2 if self.fault == ECHO else 1) else ""
