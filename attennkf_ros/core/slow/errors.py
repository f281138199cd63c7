"""The slow-error filter as it runs: its process noise, the calibration that it applies, and /odom's covariance.

It is held twice. `own` never sees an outside pose, so that a faulty source can be disowned. `aided` is a copy of it
that takes the poses too, and /odom's covariance reads that only once the source has corrected a constant.
"""

import math
from typing import Annotated

from attennkf_ros.core.arrays import Floats
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record, Vec3
from attennkf_ros.core.filter import inekf
from attennkf_ros.core.maths import lie
from attennkf_ros.core.params import Params
from attennkf_ros.core.slow import history, kalman
from attennkf_ros.core.slow.history import APPLIED, NOISE_M2, NOISE_RAD2
from attennkf_ros.core.slow.kalman import YAW, Belief

# These three were sized so that healthy simulated and recorded walks stay inside three sigmas (`attennkf faults`).
FILTER_DRIFT_SHARE = 0.025  # of the speed, where no network says better
DRIFT_PER_INNOVATION = 0.2  # of the feet's unreconciled speed
SLIP_MEMORY_S = 1.0  # for how long that drift keeps its direction
# Where no foot sticks, the drift is a slide that keeps its direction. Fitted to simulated validation walks on ice.
STUCK_M_S = 0.015  # AttenNC's sigma of the drift, up to which some foot sticks
SLIDE_PER_SIGMA = 2.0  # beyond that. Its errors have heavy tails.
SLIDE_MEMORY_S = 30.0
STRIDE_PER_S = 0.01  # the fastest change of the stride's scale: too slow for a controller to feel
SIGNIFICANT_SIGMAS = 2.0  # a correction counts from here, and in full from one sigma more
ANY_YAW_RAD = math.pi / math.sqrt(3)  # the sigma of a heading that may be anything


class SlowErrors(Record):
    own: Belief
    aided: Belief
    has_source: bool
    is_taught: bool
    history: history.History
    setting_rad_s: float  # gyro_yaw_bias
    bias_rad_s: float  # as the feet last measured it
    corrections: Vec3  # to the stride's scale, the gyro's scale and that bias, from an outside pose
    unseen_s: float  # the spell of unseen motion so far
    unseen_m: float
    unseen_rad: float
    unseen_height_m2: float  # over all spells
    slid_m: float  # the sigma of the recent slide
    raw_drift_m2: float  # by which /odom_raw's horizontal variance exceeds /odom's
    covariance: Annotated[Floats, 3, 3]  # of /odom's x, y and yaw, at the filter's instant


def begin(errors: SlowErrors, yaw_bias_rad_s: float) -> None:
    kalman.begin(errors.own, yaw_bias_rad_s)
    errors.setting_rad_s = errors.bias_rad_s = errors.history.now[APPLIED + 2] = yaw_bias_rad_s


@kernel
def add_unseen(errors: SlowErrors, distance_m: float, yaw_rad: float) -> None:
    """Allow for motion that the pose does not show. Within one spell it keeps its direction."""
    yaw_rad = min(yaw_rad, ANY_YAW_RAD - errors.unseen_rad)
    variance_m2 = distance_m * (distance_m + 2 * errors.unseen_m)
    errors.history.now[NOISE_M2] += variance_m2
    errors.history.now[NOISE_RAD2] += yaw_rad * (yaw_rad + 2 * errors.unseen_rad)
    errors.unseen_height_m2 += variance_m2
    errors.unseen_m, errors.unseen_rad = errors.unseen_m + distance_m, errors.unseen_rad + yaw_rad


@kernel
def end_unseen(errors: SlowErrors) -> None:
    errors.unseen_s = errors.unseen_m = errors.unseen_rad = 0.0


@kernel
def add_slip(
    errors: SlowErrors, speed_m_s: float, innovation_m_s: float, learned_m_s: float, confidence: float, dt: float
) -> None:
    """Take one window's horizontal drift. `learned_m_s` is AttenNC's sigma of it."""
    raw_m_s = FILTER_DRIFT_SHARE * speed_m_s
    corrected_m_s, per_m2_s2 = raw_m_s + confidence * (learned_m_s - raw_m_s), 2 * SLIP_MEMORY_S * dt
    errors.history.now[NOISE_M2] += per_m2_s2 * (corrected_m_s**2 + (DRIFT_PER_INNOVATION * innovation_m_s) ** 2)
    slid_m = confidence * SLIDE_PER_SIGMA * max(learned_m_s - STUCK_M_S, 0.0) * dt
    errors.history.now[NOISE_M2] += slid_m * (slid_m + 2 * errors.slid_m)
    errors.slid_m = lie.low_pass(errors.slid_m + slid_m, 0.0, dt, SLIDE_MEMORY_S)
    errors.raw_drift_m2 += per_m2_s2 * max(raw_m_s**2 - corrected_m_s**2, 0.0)


@kernel
def significance(correction: float, variance: float) -> float:
    """The share of a correction to apply. One within its own noise would spoil a robot that needs none."""
    return lie.clamp(abs(correction) / math.sqrt(variance) - SIGNIFICANT_SIGMAS, 0.0, 1.0)


@kernel
def calibrate(errors: SlowErrors, params: Params, ekf: inekf.Filter, dt: float) -> None:
    """Write the constants into the running estimator."""
    now, wanted = errors.history.now, errors.corrections
    stride = now[APPLIED] + lie.clamp(wanted[0] - now[APPLIED], -STRIDE_PER_S * dt, STRIDE_PER_S * dt)
    params.stride_scale *= (1 + stride) / (1 + now[APPLIED])
    lie.put(params.gyro_scale, lie.scale(lie.vec(params.gyro_scale), (1 + wanted[1]) / (1 + now[APPLIED + 1])))
    ekf.x[inekf.YAW_BIAS] = errors.bias_rad_s + wanted[2]
    lie.put_at(now, APPLIED, (stride, wanted[1], ekf.x[inekf.YAW_BIAS]))


@kernel
def published(errors: SlowErrors) -> Belief:
    return errors.aided if errors.is_taught else errors.own


@kernel
def advance(errors: SlowErrors) -> None:
    """Bring the filter up to now. /odom cannot jump, so its covariance includes the square of its error's mean."""
    past = errors.history
    kalman.predict(errors.own, past.filtered, past.now)
    if errors.has_source:
        kalman.predict(errors.aided, past.filtered, past.now)
    history.keep(past)
    x, P, out = published(errors).x, published(errors).P, errors.covariance
    for i in range(3):
        for j in range(3):
            out[i, j] = P[i, j] + x[i] * x[j]
    # To second order, an error of yaw also shortens the way: by half its square, whose RMS is this.
    shortened_m2 = 0.75 * (out[0, YAW] ** 2 + out[1, YAW] ** 2) / max(out[YAW, YAW], 1.0)
    out[0, 0] += shortened_m2
    out[1, 1] += shortened_m2


def set_pose(errors: SlowErrors, turn_rad: float) -> None:
    """/odom has been set, with this turn, and is right by definition. The robot has not moved in the map."""
    for belief in (errors.own, errors.aided):
        for index in (kalman.X, kalman.Y, YAW):
            kalman.forget(belief, index, 0.0, 0.0)
        belief.x[kalman.MAP_YAW] -= turn_rad
    errors.covariance[:] = errors.unseen_height_m2 = errors.raw_drift_m2 = errors.slid_m = errors.history.count = 0
    end_unseen(errors)
