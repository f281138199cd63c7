"""Each sensor against the reference, or against the legs, as a linear fit whose coefficients are its constants."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.ndimage import uniform_filter1d
from scipy.spatial.transform import Rotation

from attennkf_ros.config import Config
from attennkf_ros.core import output
from attennkf_ros.core.arrays import Array
from attennkf_ros.core.intake.guard import MAX_STEP_S
from attennkf_ros.core.maths.rotations import matrix_from_rpy
from attennkf_ros.offline.calibration.spans import removed_bias_rad, spans_of, tracked
from attennkf_ros.offline.trajectory import Trajectory, as_seen_by, composed, increments, turned

GRAVITY_M_S2 = 9.81
TURN_S = 0.1  # short enough to show the gait's sway, so that a gyro's scale shows on a straight walk too
ACCEL_S = 0.2  # over less, twice differentiated poses are mostly noise
STRIDE_S = 0.5
STANCE_S = 0.08  # the middle of a trot's stance
SWAY_SPANS = 5  # a stride
TILT_WEIGHT = 0.5  # of roll and pitch against yaw, since the filter corrects them and markers show them worse
MAX_INSTANTS = 40_000  # an hour of turns
X, Y, Z = np.eye(3)


class Fit(NamedTuple):
    t: Array
    design: Array  # instants by axes by coefficients
    observed: Array  # instants by axes


def _instants(rows: Array, step_s: float) -> Array:
    first_s, last_s = rows[[0, -1], output.T]
    return np.arange(first_s, last_s, max(step_s, (last_s - first_s) / MAX_INSTANTS))


def _followed(rows: Array, truth: Trajectory, step_s: float, span_s: float) -> Array:
    """Starts of spans that are tracked, and clear of any pause, after which the estimate catches up in a rush."""
    t, stamps = _instants(rows, step_s), rows[:, output.T]
    steps_s = np.diff(stamps)
    pauses = np.c_[stamps[:-1], stamps[1:]][steps_s > max(MAX_STEP_S / 2, 3 * np.median(steps_s))]
    is_clear = ~replace(truth, holes=pauses).has_hole(t - TURN_S, t + span_s)
    return t[is_clear & tracked(rows, truth, t, t + span_s)]


def _columns(count: int, *columns: Array) -> Array:
    return np.dstack([np.broadcast_to(column, (count, 3)) for column in columns])


def feet_odom(rows: Array, rotation: Rotation) -> Array:
    """From the base, in the world's axes: rows by legs by axes."""
    return rows[:, output.FOOT_POSITION :][:, :12].reshape(-1, 4, 3) @ rotation.as_matrix().transpose(0, 2, 1)


def by_the_legs(rows: Array) -> Trajectory:
    """The path on which the stance feet stay still, with the filter's roll and pitch."""
    raw = Trajectory.from_estimates(rows, output.RAW)
    feet, down = feet_odom(rows, raw.rotation), rows[:, output.CONTACTS] > 0
    stayed = (down[1:] & down[:-1])[..., None]
    count = stayed.sum(axis=1).clip(min=1)
    before, after = (
        stayed * each - stayed * (stayed * each).sum(1)[:, None] / count[:, None] for each in (feet[:-1], feet[1:])
    )
    twist_rad = np.arctan2(np.cross(before, after)[..., 2].sum(axis=1), (before * after)[..., :2].sum(axis=(1, 2)))
    steps = np.where(
        stayed.any(axis=1), -(stayed * np.diff(feet, axis=0)).sum(axis=1) / count, np.diff(raw.position, axis=0)
    )
    yaw_rad = -np.r_[0, twist_rad.cumsum()]
    position = np.insert(turned(steps, yaw_rad[1:]).cumsum(axis=0), 0, 0, axis=0)
    return Trajectory.from_poses(
        raw.t, position, composed(Rotation.from_rotvec(np.outer(yaw_rad, Z)), raw.rotation).as_quat()
    )


def _mean_accel(accel: Array, t: Array, span_s: float) -> Array:
    summed = cumulative_trapezoid(accel[:, 1:], accel[:, 0], axis=0, initial=0)
    return (
        np.column_stack([np.diff(np.interp([t, t + span_s], accel[:, 0], axis), axis=0)[0] for axis in summed.T])
        / span_s
    )


def gravity_fit(accel: Array) -> Fit:
    """The coefficient is the logarithm of the mean acceleration over gravity."""
    t = accel[np.diff(accel[:, 0] // STRIDE_S, prepend=-np.inf) > 0, 0][:-1]
    ratio = np.linalg.norm(_mean_accel(accel, t, STRIDE_S), axis=1) / GRAVITY_M_S2
    return Fit(t, np.ones((len(t), 1, 1)), np.log(ratio.clip(0.01, 100))[:, None])


def accelerometer_fit(rows: Array, accel: Array, truth: Trajectory, config: Config, is_level: bool) -> Fit:
    """Roll and pitch against the mounting (rad), and the scale less one of what is not gravity.

    With `is_level`, the trunk is taken to be level, since the filter's own tilt follows the accelerometer.
    """
    t = _instants(rows, ACCEL_S)
    t = t[truth.covers(t - ACCEL_S, t + ACCEL_S) & (t > accel[0, 0] + ACCEL_S) & (t < accel[-1, 0] - ACCEL_S)]
    t = t[np.diff(np.searchsorted(accel[:, 0], [t - ACCEL_S / 2, t + ACCEL_S / 2]), axis=0)[0] > 0]
    if not len(t):
        return Fit(t, np.empty((0, 3, 4)), np.empty((0, 3)))
    before, now, after = (truth.at(t + side * ACCEL_S) for side in (-1, 0, 1))
    dynamic = now.rotation.apply(before.position + after.position - 2 * now.position, inverse=True) / ACCEL_S**2
    gravity = GRAVITY_M_S2 * (Z if is_level else now.rotation.apply(Z, inverse=True))
    # A second difference is the acceleration under a triangular window, which these means make up.
    read = np.mean([_mean_accel(accel, t - share * ACCEL_S, ACCEL_S) for share in np.arange(0.1, 1, 0.2)], axis=0)
    design = _columns(len(t), np.cross(gravity, X), np.cross(gravity, Y), dynamic, Z)
    return Fit(t, design, read @ matrix_from_rpy(*config.imu_rpy).T - gravity - dynamic)


def gyro_fit(rows: Array, truth: Trajectory) -> Fit:
    """The gyro's excess as a share of the mean of both rates, its yaw bias (rad/s), and the IMU's yaw (rad)."""
    raw, span_s = as_seen_by(Trajectory.from_estimates(rows, output.RAW), truth), max(TURN_S, truth.period_s)
    if len(t := _followed(rows, truth, span_s, span_s)) < 2:
        return Fit(t, np.empty((len(t), 3, 3)), np.empty((len(t), 3)))
    ours, theirs = (increments(each, t, span_s)[0] for each in (raw, truth))
    ours[:, 2] += np.diff(removed_bias_rad(rows, np.array([t, t + span_s])), axis=0)[0] / span_s
    rate = (ours + theirs) / 2  # so that noise in either biases no coefficient
    late = increments(raw, t + span_s / 4, span_s)[0] - increments(raw, t - span_s / 4, span_s)[0]
    sway = rate - uniform_filter1d(rate, SWAY_SPANS, axis=0)  # slow sampling or smoothing gives it a scale of its own
    design = _columns(len(t), rate, Z, *(np.cross(rate, axis) for axis in (Z, X, Y)), late, sway, rate * Z)
    weights = np.where(Z, 1.0, TILT_WEIGHT)
    return Fit(t, design * weights[:, None], (ours - theirs) * weights)


def delay_fit(rows: Array, truth: Trajectory) -> Fit:
    """The joints' delay, s: late angles make a stance foot seem to move as the trunk accelerates."""
    stamps, t = rows[:, output.T], _followed(rows, truth, STANCE_S / 2, STANCE_S)
    first, last = np.searchsorted(stamps, [t, t + STANCE_S]).clip(max=len(stamps) - 1)
    true = truth.smoothed(STANCE_S / 2).at(stamps)
    feet, spin = feet_odom(rows, true.rotation), true.rotation.apply(rows[:, output.RAW + output.ANGULAR :][:, :3])
    places, passing = true.position[:, None] + feet, true.velocity_world[:, None] + np.cross(spin[:, None], feet)
    lifts = np.cumsum(rows[:, output.CONTACTS] <= 0, axis=0)
    later = np.searchsorted(stamps, t + STRIDE_S).clip(max=len(stamps) - 1)
    is_walking = (lifts[later] > lifts[first]).any(axis=1, keepdims=True)
    instant, leg = np.nonzero(is_walking & (lifts[last] == lifts[(first - 1).clip(0)]))
    first, last = (first[instant], leg), (last[instant], leg)
    # The other two coefficients are the foot's rolling and its sinking.
    design = _columns(len(leg), passing[last] - passing[first], passing[last] + passing[first], Z)
    return Fit(t[instant], design, places[last] - places[first])


def stride_fit(rows: Array, reference: Trajectory) -> Fit:
    """By what share the distance reads long."""
    span_s = max(STRIDE_S, reference.period_s)
    t = _instants(rows, span_s)
    if len(t := t[tracked(rows, reference, t, t + span_s)]) < 2:
        return Fit(t, np.empty((len(t), 2, 4)), np.empty((len(t), 2)))
    spans = spans_of(rows, reference, t, span_s)
    return Fit(t, np.dstack([spans.their_m, spans.by_marker])[:, :2], (spans.our_m - spans.their_m)[:, :2])
