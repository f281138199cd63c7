"""The gyro's scale and the stride's: the ratio of what was measured to what the odometry read.

A tape measure gives one such pair for the whole walk, and a reference gives one for each second.
"""

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.optimize import least_squares

from attennkf_ros.core import flags, output
from attennkf_ros.core.arrays import Array
from attennkf_ros.tools.calibration.parameters import BLOCKS, Correction, standard_errors
from attennkf_ros.tools.trajectory import Trajectory, as_seen_by

SPAN_S = 1.0  # about two strides, over which the trunk's sway averages out
STEP_S = 0.23  # between the starts of spans; it keeps time with no gait
MIN_SPANS, MAX_SPANS = 2 * BLOCKS, 4000  # fewer give no standard error, and more only cost time
STEPS = 40  # instants at which the gyro's bias is tried for a step
NOISE = {"gyro_scale": 0.005, "stride_scale": 0.015}  # rad and m in one span, as on the recorded walks
LEAST_RANGE = 10  # times the noise: a robot that hardly turns shows no scale
WALKING_M_S = 0.1  # on the spot, sway would pass for distance
# While one of these is raised, the pose does not follow the robot.
NOT_TRACKING = flags.SETTLING | flags.LOST | flags.DISPLACED | flags.FROZEN | flags.NO_JOINTS | flags.LATE_SAMPLES


def _with_bias(read: Array, excess: Array) -> Array:
    """Regressors for a scale and a bias, and for a step in the bias if that halves what is left.

    Otherwise a bias that begins in mid-walk would pass for a scale, if the turns lie to one side of it.
    """

    def squares(design: Array) -> float:
        return float(np.square(design @ np.linalg.lstsq(design, excess, rcond=None)[0] - excess).sum())

    plain, order = np.c_[read, np.ones(len(read))], np.arange(len(read))
    stepped = min((np.c_[plain, order >= at] for at in np.linspace(0, len(read), STEPS + 2)[1:-1]), key=squares)
    return stepped if squares(stepped) < squares(plain) / 2 else plain


def fit_scale(setting: str, read: Array, measured: Array) -> Correction:
    """Robust least squares for measured = (1 + correction) * read. Of many readings, a gyro's also have a bias."""
    if len(read) == 1:
        return Correction(setting, float(measured[0] / read[0] - 1), 0.0)
    noise, has_bias = NOISE[setting], setting == "gyro_scale"
    if np.ptp(measured if has_bias else np.r_[0, measured]) < LEAST_RANGE * noise:
        return Correction(setting, 0.0, np.inf)
    excess = (measured - read) / noise
    design = (_with_bias(read, excess) if has_bias else read[:, None]) / noise
    fit = least_squares(lambda x: design @ x - excess, np.zeros(design.shape[1]), lambda _: design, loss="soft_l1")
    sigma = standard_errors(fit.jac, np.clip(fit.fun, -3, 3), np.ones(len(fit.x)))[0]
    # Noise in `read` pulls the slope down by, at most, the residual's share of its variance.
    attenuation = np.median(np.abs(fit.fun)) ** 2 / max(design[:, 0].var(), 1e-12) if has_bias else 0.0
    return Correction(setting, float(fit.x[0]), float(np.hypot(sigma, attenuation)))


def tracked(estimates: Array, reference: Trajectory, start: Array, stop: Array) -> Array:
    """Whether both the estimate and the reference follow the robot throughout each stretch."""
    t, lost = estimates[:, output.T], np.r_[0, np.cumsum(estimates[:, output.FLAGS].astype(int) & NOT_TRACKING > 0)]
    last = np.searchsorted(t, stop).clip(max=len(t) - 1)  # the first estimate after a gap is settling
    return reference.covers(start, stop) & (stop <= t[-1]) & (lost[np.searchsorted(t, start)] == lost[last + 1])


def removed_bias_rad(estimates: Array, t: Array) -> Array:
    """The yaw that the filter had taken off the gyro's by each instant, as its bias."""
    stamps = estimates[:, output.T]
    return np.interp(t, stamps, cumulative_trapezoid(estimates[:, output.GYRO_BIAS + 2], stamps, initial=0))


def fit_scales(estimates: Array, reference: Trajectory) -> tuple[Correction, Correction]:
    """The corrections to `gyro_scale` and `stride_scale`, from a reference that is aligned."""
    odom = Trajectory.from_estimates(estimates)
    t = np.arange(odom.t[0], odom.t[-1] - SPAN_S, max(STEP_S, np.ptp(odom.t) / MAX_SPANS))
    t = t[tracked(estimates, reference, t, t + SPAN_S)]

    def motion(trajectory: Trajectory) -> tuple[Array, Array]:
        start, end = trajectory.at(t), trajectory.at(t + SPAN_S)
        turn_rad = np.diff(np.interp([t, t + SPAN_S], trajectory.t, trajectory.yaw), axis=0)[0]
        return turn_rad, np.linalg.norm((end.position - start.position)[:, :2], axis=1)

    (our_rad, our_m), (their_rad, their_m) = motion(as_seen_by(odom, reference)), motion(reference)
    gyro_rad = our_rad + removed_bias_rad(estimates, t + SPAN_S) - removed_bias_rad(estimates, t)
    walking = their_m > WALKING_M_S * SPAN_S

    def fitted(setting: str, read: Array, measured: Array) -> Correction:
        return fit_scale(setting, read, measured) if len(read) >= MIN_SPANS else Correction(setting, 0.0, np.inf)

    return fitted("gyro_scale", gyro_rad, their_rad), fitted("stride_scale", our_m[walking], their_m[walking])
