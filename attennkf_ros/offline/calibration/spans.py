"""How far the odometry and the reference moved and turned in each short span, and the constants that this shows."""

from typing import NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.linalg import block_diag
from scipy.optimize import least_squares

from attennkf_ros.config import Config
from attennkf_ros.core import flags, output
from attennkf_ros.core.arrays import Array
from attennkf_ros.offline.calibration.parameters import BLOCKS, Correction, standard_errors
from attennkf_ros.offline.trajectory import Trajectory, as_seen_by, turned

SPAN_S = 1.0  # about two strides, over which the trunk's sway averages out
STEP_S = 0.23  # between the starts of spans; it keeps time with no gait
MIN_SPANS = 2 * BLOCKS  # fewer give no standard error
MAX_SPANS = 4000  # more only cost time
YAW_NOISE_RAD = 0.005  # in one span, as on the recorded walks
TRAVEL_NOISE_M = 0.015  # likewise
LEAST_RANGE = 10  # times the noise: a robot that hardly turns or walks shows no scale
MARKER_SIGMA = 0.05  # of the marker's yaw (rad) and offset (m), as it is placed by eye
STRIDE_SCATTER = 0.03  # per root metre: five runs of one Go2, of about 11 m each, differ by 0.9 %
MAX_PAUSE_S = 0.3  # a link that stalls for longer usually loses samples, and the turning that they held
# While one of these is raised, the pose does not follow the robot.
NOT_TRACKING = flags.SETTLING | flags.LOST | flags.DISPLACED | flags.FROZEN | flags.NO_JOINTS | flags.LATE_SAMPLES


class Spans(NamedTuple):
    """One row for each span. Travel is in the reference's axes, with the two headings aligned at the span's start."""

    t: Array
    our_rad: Array
    removed_rad: Array  # what the filter took off the gyro's turn, as its bias
    their_rad: Array
    our_m: Array
    their_m: Array
    by_marker: Array  # the derivative of `their_m` by the marker's yaw, x and y

    def where(self, chosen: Array) -> "Spans":
        return Spans(*(column[chosen] for column in self))


def tracked(estimates: Array, reference: Trajectory, start: Array, stop: Array) -> Array:
    """Whether both the estimate and the reference follow the robot throughout each stretch."""
    t = estimates[:, output.T]
    is_lost = estimates[:, output.FLAGS].astype(int) & NOT_TRACKING > 0
    lost = np.r_[0, np.cumsum(is_lost | (np.diff(t, prepend=t[0]) > max(MAX_PAUSE_S, 3 * np.median(np.diff(t)))))]
    last = np.searchsorted(t, stop).clip(max=len(t) - 1)
    inside = (start >= t[0]) & (stop <= t[-1])
    return reference.covers(start, stop) & inside & (lost[np.searchsorted(t, start)] == lost[last + 1])


def removed_bias_rad(estimates: Array, t: Array) -> Array:
    """The yaw that the filter had taken off the gyro's by each instant, as its bias."""
    stamps = estimates[:, output.T]
    return np.interp(t, stamps, cumulative_trapezoid(estimates[:, output.GYRO_BIAS + 2], stamps, initial=0))


def spans_of(estimates: Array, reference: Trajectory, t: Array | None = None, span_s: float = SPAN_S) -> Spans:
    """From each of these instants; by default from all through the walk, where it is tracked."""
    odom = Trajectory.from_estimates(estimates)
    if t is None:
        t = np.arange(odom.t[0], odom.t[-1] - span_s, max(STEP_S, np.ptp(odom.t) / MAX_SPANS))
        t = t[tracked(estimates, reference, t, t + span_s)]
    if not len(t):
        return Spans(t, t, t, t, np.empty((0, 3)), np.empty((0, 3)), np.empty((0, 3, 3)))
    ends, pair = np.array([t, t + span_s]), (as_seen_by(odom, reference), reference)
    our_yaw, their_yaw = (np.interp(ends, each.t, each.yaw) for each in pair)
    our_m, their_m = (each.at(ends[1]).position - each.at(ends[0]).position for each in pair)
    axes = (np.tile(axis, (len(t), 1)) for axis in np.eye(3)[:2])
    by_offset = [turned(axis, their_yaw[1]) - turned(axis, their_yaw[0]) for axis in axes]
    our_rad, removed_rad, their_rad = np.diff([our_yaw, removed_bias_rad(estimates, ends), their_yaw], axis=1)[:, 0]
    our_m, by_marker = turned(our_m, their_yaw[0] - our_yaw[0]), np.dstack([np.cross((0, 0, 1), their_m), *by_offset])
    return Spans(t, our_rad, removed_rad, their_rad, our_m, their_m, by_marker)


def _robust_fit(design: Array, observed: Array, prior_sigma: Array) -> tuple[Array, Array, Array]:
    """The unknowns, their standard errors, and the residuals. Both inputs are in units of the noise."""
    count, whole = len(design), np.vstack([design, np.diag(1 / prior_sigma)])
    target = np.r_[observed, np.zeros(len(prior_sigma))]
    fit = least_squares(
        lambda x: whole @ x - target, np.zeros(len(prior_sigma)), lambda _: whole.copy(), loss="soft_l1"
    )
    return fit.x, standard_errors(fit.jac[:count], np.clip(fit.fun[:count], -3, 3), prior_sigma**-2), fit.fun[:count]


def fit_gyro(walks: list[Spans], config: Config) -> tuple[Correction, Correction]:
    """`gyro_scale` and `gyro_yaw_bias`. They are fitted together, since on a curve each can pass for the other."""
    read_rad = np.concatenate([each.our_rad + each.removed_rad for each in walks])
    true_rad = np.concatenate([each.their_rad for each in walks])
    if len(read_rad) < MIN_SPANS:
        return Correction("gyro_scale", 0.0, np.inf), Correction("gyro_yaw_bias", 0.0, np.inf)
    turns = np.ptp(true_rad) > LEAST_RANGE * YAW_NOISE_RAD
    design = np.c_[turns * read_rad, np.full(len(read_rad), -SPAN_S)] / YAW_NOISE_RAD
    (scale, bias_rad_s), sigma, residual = _robust_fit(design, (true_rad - read_rad) / YAW_NOISE_RAD, np.ones(2))
    # Noise in the reading pulls the slope down by, at most, the residual's share of its variance.
    attenuation = np.median(np.abs(residual)) ** 2 / design[:, 0].var() if turns else np.inf
    return (
        Correction("gyro_scale", float(scale), float(np.hypot(sigma[0], attenuation))),
        Correction("gyro_yaw_bias", float(bias_rad_s - config.gyro_yaw_bias), float(sigma[1])),
    )


def fit_stride(walks: list[Spans]) -> Correction:
    """Together with where each walk's marker sits, which would otherwise add travel in the corners."""
    read_m = np.concatenate([each.our_m[:, :2].ravel() for each in walks])
    true_m = np.concatenate([each.their_m[:, :2].ravel() for each in walks])
    if (np.abs(true_m) > LEAST_RANGE * TRAVEL_NOISE_M).sum() < MIN_SPANS:
        return Correction("stride_scale", 0.0, np.inf)
    design = np.c_[read_m, block_diag(*(each.by_marker[:, :2].reshape(-1, 3) for each in walks))] / TRAVEL_NOISE_M
    prior_sigma = np.r_[1.0, np.full(3 * len(walks), MARKER_SIGMA)]
    x, sigma, _ = _robust_fit(design, (true_m - read_m) / TRAVEL_NOISE_M, prior_sigma)
    walked_m = sum(
        np.linalg.norm(each.their_m, axis=1).mean() * np.ptp(each.t) / SPAN_S for each in walks if len(each.t)
    )
    return Correction("stride_scale", float(x[0]), float(np.hypot(sigma[0], STRIDE_SCATTER / np.sqrt(walked_m))))


def span_errors(spans: Spans) -> Array:
    """Each span's error in position (m) and in yaw (rad). The marker's mount is not held against the odometry."""
    excess_m, by_marker = spans.their_m - spans.our_m, spans.by_marker
    if len(excess_m):
        design, observed = by_marker.reshape(-1, 3) / TRAVEL_NOISE_M, excess_m.ravel() / TRAVEL_NOISE_M
        excess_m = excess_m - by_marker @ _robust_fit(design, observed, np.full(3, MARKER_SIGMA))[0]
    return np.c_[np.linalg.norm(excess_m, axis=1), np.abs(spans.their_rad - spans.our_rad)]
