"""Measuring the constants that would explain a run's error. Each is zero unless the run clearly shows it."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from attennkf_ros.core import flags, output
from attennkf_ros.core.compiler.jit import Array
from attennkf_ros.tools.reference.loading import increments
from attennkf_ros.tools.trajectory import Trajectory, turned

MAX_POINTS, MIN_POINTS = 4000, 8
CLEAR_SIGMAS = 3.0
ROCK_SPAN_S, LANDING_S = 0.04, 0.02
LAGS_S = np.arange(-0.03, 0.0301, 0.001)
TURN_SPAN_S, STRIDE_SPAN_S = 0.3, 1.0
WALKING_M_S, TURNING_RAD_S = 0.1, 0.02


@dataclass(frozen=True)
class Misfit:
    """Of an estimate against a reference."""

    gyro_scale: float  # the share by which turns read long
    yaw_rad_s: float  # drift that this does not explain
    stride: float  # the share by which distance reads long
    sideways_rad: float  # of the direction of travel, to the left
    climb: float  # false height for each metre forward


def _valid(rows: Array, start: Array, stop: Array) -> Array:
    """Whether each stretch is free of INVALID estimates, whose errors would say nothing of a constant."""
    t, invalid = rows[:, output.T], np.r_[0, np.cumsum(rows[:, output.FLAGS] >= flags.FIRST_INVALID)]
    return invalid[np.searchsorted(t, start)] == invalid[np.searchsorted(t, stop, "right")]


def _slope(x: Array, y: Array) -> float:
    """Through the origin."""
    if len(x) < MIN_POINTS or not x.any():
        return 0.0
    slope = x @ y / (x @ x)
    return float(slope * (abs(slope) > CLEAR_SIGMAS * np.linalg.norm(x * (y - slope * x)) / (x @ x)))


def joint_lag_s(rows: Array) -> float:
    """How much older the joints are than the IMU: two feet that stand keep their heights while the trunk rocks."""
    trunk, t = Trajectory.from_estimates(rows, output.RAW), rows[:, output.T]
    feet, lifts = rows[:, output.FOOT_POSITION : output.FOOT_VELOCITY], np.cumsum(rows[:, output.CONTACTS] == 0, axis=0)
    span, margin = (max(round(s / np.median(np.diff(t))), 1) for s in (ROCK_SPAN_S, LANDING_S))
    i = np.arange(margin, len(t) - span - margin)
    stepping = (lifts[np.minimum(i + 20 * span, len(t) - 1)] > lifts[i]).any(axis=1)
    i = i[stepping & _valid(rows, t[i], t[i + span])]
    stands = lifts[i + span + margin] == lifts[i - margin]
    pairs = np.array([(k, a, b) for a, b in combinations(range(4), 2) for k in i[stands[:, a] & stands[:, b]]])
    if len(pairs) < 30 * span:
        return 0.0
    i, first, second = pairs[:: len(pairs) // MAX_POINTS + 1].T
    feet = feet.reshape(-1, 4, 3)

    def height_m(k: Array, lag_s: float) -> Array:
        return trunk.at(t[k] - lag_s).rotation.apply(feet[k, first] - feet[k, second])[:, 2]

    costs = [np.hypot(height_m(i + span, lag_s) - height_m(i, lag_s), 1e-3).mean() for lag_s in LAGS_S]
    best = int(np.argmin(costs))
    return float(LAGS_S[best]) if 0 < best < len(LAGS_S) - 1 else 0.0


def _starts(rows: Array, reference: Trajectory, span_s: float) -> Array:
    first_t, last_t = rows[[0, -1], output.T]
    t = np.arange(first_t, last_t - span_s, max(span_s, (last_t - first_t) / MAX_POINTS))
    return t[reference.covers(t, t + span_s) & _valid(rows, t, t + span_s)]


def _gyro_scale(ours: Array, theirs: Array) -> float:
    """Noise in either biases a regression on it, so the truth lies between the two ways. This is the nearer to one."""
    ours, theirs = ours - ours.mean(axis=0), theirs - theirs.mean(axis=0)  # a bias is no scale
    if not (shared := np.sum(ours * theirs)) > ours.size * TURNING_RAD_S**2:
        return 0.0
    return float(np.clip(1, shared / np.sum(theirs**2), np.sum(ours**2) / shared) - 1)


def misfit_of(rows: Array, reference: Trajectory) -> Misfit:
    estimate, t = Trajectory.from_estimates(rows), _starts(rows, reference, TURN_SPAN_S)
    rates = (increments(each, t, TURN_SPAN_S)[0] for each in (estimate, reference))
    scale = _gyro_scale(*rates) if len(t) > MIN_POINTS else 0.0

    t = _starts(rows, reference, STRIDE_SPAN_S)
    if len(t) < MIN_POINTS:
        return Misfit(scale, 0.0, 0.0, 0.0, 0.0)

    def steps(trajectory: Trajectory) -> tuple[Array, Array]:
        """Travel in the heading frame, and turn."""
        start, end = trajectory.at(t), trajectory.at(t + STRIDE_SPAN_S)
        turn = np.angle(np.exp(1j * (end.yaw - start.yaw)))
        return turned(end.position - start.position, -start.yaw - turn / 2), turn

    (ours, our_turn), (theirs, their_turn) = steps(estimate), steps(reference)
    drift = _slope(np.full(len(t), STRIDE_SPAN_S), our_turn - (1 + scale) * their_turn)
    length = np.linalg.norm(theirs[:, :2], axis=1)
    ours, theirs, length = (each[length > WALKING_M_S * STRIDE_SPAN_S] for each in (ours, theirs, length))
    left = (theirs[:, 0] * ours[:, 1] - theirs[:, 1] * ours[:, 0]) / length
    stride = _slope(length, np.linalg.norm(ours[:, :2], axis=1) - length)
    return Misfit(scale, drift, stride, _slope(length, left), _slope(theirs[:, 0], (ours - theirs)[:, 2]))
