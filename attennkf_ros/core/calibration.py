"""Online calibration: the one estimate of the stride's scale, the gyro's scale and the gyro's yaw bias.

These are not InEKF states, because foot slip would corrupt them. Each has a value and a variance, and three sources:

- Feet that stay planted measure the yaw bias. Only then is the InEKF given its variance, and it does the update.
- Walking legs err the same way for as long as they are watched, so they replace the bias only when they contradict it.
- An outside pose measures all three (outside/learning.py), and is eased in when it differs significantly.

`apply` writes the constants into the running estimator. `sigma` is the RMS error of what is applied, given every
source, and is what the published covariance reads.
"""

import math
from collections.abc import Sequence
from typing import Annotated

from attennkf_ros.core.arrays import Floats
from attennkf_ros.core.compiler.jit import kernel
from attennkf_ros.core.compiler.records import Record
from attennkf_ros.core.filter import inekf
from attennkf_ros.core.filter.inekf import YAW_BIAS as YAW_BIAS_STATE
from attennkf_ros.core.filter.inekf import Filter
from attennkf_ros.core.maths import lie
from attennkf_ros.core.params import Params

# The two scales are relative to their settings: 0.01 is 1 % more. The bias is about the base's z, in rad/s.
STRIDE, GYRO_SCALE, YAW_BIAS, CONSTANTS = range(4)
# Two recorded Go1s read 1.7 % short and 2.8 % long. The gyro's are a third of the least fault that legs detect.
PRIOR_SIGMA = (0.028, 0.018, 0.0055)
REPEATABILITY = (0.003, 0.001, 3e-4)  # sigma of the difference between one walk and the next, in simulation
# Most gyros calibrate themselves at power-on, and are then this close to `gyro_yaw_bias`. The rest may be far off.
CALIBRATED_RAD_S, CALIBRATED_SHARE = 4e-4, 0.8
WARMING_RAD_S2, WARM_RAD_S = 2.2e-5, 0.004  # three sigmas cover a bias that grows to 0.01 rad/s in three minutes
SWAYING_BIAS_WALK = 1e-4  # rad/s/sqrt(s), which follows that warming. At rest, `rest.admit_gyro_bias` does.
TURNTABLE_SHARE = 0.4  # three sigmas cover the whole of a bias that was really a slow turn of the ground

SIGNIFICANT_SIGMAS = (2.0, 3.0)  # an outside pose's correction counts from the first, and in full from the second
USEFUL_SIGMA = (0.016, 0.01, 0.003)  # about half of the prior: a less certain correction could do more harm than good
MAX_CORRECTION = (0.1, 0.05, 0.01)  # more is likelier a fault of the source
FASTEST_PER_S = (0.01, 0.005, 0.001)  # too slow for a controller to feel
UPRIGHT = 0.99  # cosine: an axis within 8 degrees of the vertical has 98 % of the yaw rate's scale


class Constant(Record):
    value: float  # from the settings; for the bias, also from planted feet, or from legs that contradicted it
    variance: float
    age_s: float  # of walking since that was measured
    outside_value: float
    outside_sigma: float  # zero if no outside pose has measured it
    outside_age_s: float
    correction: float  # the part of the way from `value` to `outside_value` that has been eased in
    sigma: float  # RMS error of `value` + `correction`


class Calibration(Record):
    constants: Annotated[Sequence[Constant], CONSTANTS]
    feet_planted: bool  # so the InEKF holds the bias's variance
    configured_bias_rad_s: float
    has_measured_bias: bool
    bias_is_from_rest: bool
    bias_updates: int  # by planted feet or by the legs, each of which supersedes the outside pose's measurement


def begin(calibration: Calibration, ekf: Filter, yaw_bias_rad_s: float) -> None:
    for constant, sigma in zip(calibration.constants, PRIOR_SIGMA, strict=True):
        constant.variance, constant.sigma = sigma**2, sigma
    calibration.constants[YAW_BIAS].value = ekf.x[YAW_BIAS_STATE] = yaw_bias_rad_s
    calibration.configured_bias_rad_s = yaw_bias_rad_s


@kernel
def applied(calibration: Calibration, which: int) -> float:
    return calibration.constants[which].value + calibration.constants[which].correction


@kernel
def _drift_variance(which: int, age_s: float) -> float:
    """How far a constant may have moved since it was measured."""
    warming_rad_s = min(WARMING_RAD_S2 * age_s, WARM_RAD_S) if which == YAW_BIAS else 0.0
    return REPEATABILITY[which] ** 2 + warming_rad_s**2


@kernel
def measure_at_start(calibration: Calibration, ekf: Filter, gyro_rad_s: float, variance: float) -> None:
    """Take the gyro's mean yaw rate over a rest before the InEKF began."""
    bias = calibration.constants[YAW_BIAS]
    gain = bias.variance / (bias.variance + variance)
    bias.value, bias.variance = bias.value + gain * (gyro_rad_s - bias.value), (1 - gain) * bias.variance
    ekf.x[YAW_BIAS_STATE], calibration.bias_is_from_rest = bias.value, True


@kernel
def _density(x: float, variance: float) -> float:
    return math.exp(-0.5 * x**2 / variance) / math.sqrt(variance)


@kernel
def _weigh_first_measurement(calibration: Calibration) -> None:
    """Take the posterior under the prior's two Gaussians, or a short rest's noise would spoil a calibrated gyro."""
    bias = calibration.constants[YAW_BIAS]
    measured_rad_s, both = bias.value - calibration.configured_bias_rad_s, CALIBRATED_RAD_S**2 + bias.variance
    far_variance = PRIOR_SIGMA[YAW_BIAS] ** 2 / (1 - CALIBRATED_SHARE)
    near = CALIBRATED_SHARE * _density(measured_rad_s, both)
    chance = near / (near + (1 - CALIBRATED_SHARE) * _density(measured_rad_s, far_variance + bias.variance) + 1e-300)
    pull = bias.variance / both  # towards the setting, if the gyro is calibrated
    bias.value -= chance * pull * measured_rad_s
    bias.variance = bias.variance * (1 - chance * pull) + chance * (1 - chance) * (pull * measured_rad_s) ** 2
    calibration.has_measured_bias = True


@kernel
def measure_on_planted_feet(calibration: Calibration, ekf: Filter, planted: bool, walk_rad2_s2: float) -> None:
    """Call before each InEKF step. `walk_rad2_s2` is the variance that the bias gains in that step."""
    bias, was_planted, calibration.feet_planted = calibration.constants[YAW_BIAS], calibration.feet_planted, planted
    if was_planted:
        bias.value, bias.variance = ekf.x[YAW_BIAS_STATE], ekf.P[YAW_BIAS_STATE, YAW_BIAS_STATE]
        bias.age_s = bias.correction = bias.outside_sigma = 0.0
        calibration.bias_is_from_rest = True
        calibration.bias_updates += 1
    if was_planted and not (planted or calibration.has_measured_bias):
        _weigh_first_measurement(calibration)
    if planted != was_planted:
        inekf.set_variance(
            ekf, YAW_BIAS_STATE, bias.variance + _drift_variance(YAW_BIAS, bias.age_s) if planted else 0.0
        )
    if planted:
        ekf.P[YAW_BIAS_STATE, YAW_BIAS_STATE] += walk_rad2_s2


@kernel
def measure_by_legs(calibration: Calibration, bias_rad_s: float, sigma_rad_s: float) -> None:
    """Replace a yaw bias that the walking legs have contradicted."""
    bias = calibration.constants[YAW_BIAS]
    bias.value, bias.variance, bias.correction, bias.outside_sigma = bias_rad_s, sigma_rad_s**2, 0.0, 0.0
    bias.age_s, calibration.bias_is_from_rest = 0.0, False
    calibration.has_measured_bias = True
    calibration.bias_updates += 1


def measure_from_outside(calibration: Calibration, values: Floats, sigmas: Floats) -> None:
    """Take what all outside poses so far show. It replaces the last such measurement, which it includes."""
    for constant, value, sigma in zip(calibration.constants, values, sigmas, strict=True):
        if (value, sigma) != (constant.outside_value, constant.outside_sigma):
            constant.outside_value, constant.outside_sigma, constant.outside_age_s = value, sigma, 0.0


@kernel
def significant_correction(calibration: Calibration, which: int, measured: float, sigma: float) -> float:
    """What to add to a constant's value, for this measurement by an outside pose."""
    difference, whole_sigma = measured - calibration.constants[which].value, math.hypot(sigma, REPEATABILITY[which])
    if sigma == 0 or whole_sigma > USEFUL_SIGMA[which]:
        return 0.0
    least, full = SIGNIFICANT_SIGMAS
    share = lie.clamp((abs(difference) / whole_sigma - least) / (full - least), 0.0, 1.0)
    return lie.clamp(share * difference, -MAX_CORRECTION[which], MAX_CORRECTION[which])


@kernel
def update_sigma(calibration: Calibration, which: int, suspected: float, dt: float) -> None:
    """Take `dt` more of walking. `suspected` is the RMS of a fault that the legs suggest, but have not proved."""
    constant = calibration.constants[which]
    constant.age_s, constant.outside_age_s = constant.age_s + dt, constant.outside_age_s + dt
    mean, variance = constant.value, constant.variance + _drift_variance(which, constant.age_s)
    if which == YAW_BIAS and calibration.bias_is_from_rest:
        variance += (TURNTABLE_SHARE * constant.value) ** 2
    if constant.outside_sigma:
        gain = variance / (variance + constant.outside_sigma**2 + _drift_variance(which, constant.outside_age_s))
        mean, variance = mean + gain * (constant.outside_value - mean), (1 - gain) * variance
    constant.sigma = math.sqrt(variance + (mean - applied(calibration, which)) ** 2 + suspected**2)


@kernel
def shows_yaw_scale(upward: Sequence[float], axis: int) -> bool:
    """Whether turning shows this gyro axis's scale. If none is upright it cannot tell them apart, and all share one."""
    return abs(upward[axis]) > UPRIGHT or max(abs(upward[0]), abs(upward[1]), abs(upward[2])) <= UPRIGHT


@kernel
def _ease(calibration: Calibration, which: int, dt: float) -> float:
    """Move a correction towards what the outside pose shows. Returns the factor by which that changes a scale."""
    constant, limit = calibration.constants[which], FASTEST_PER_S[which] * dt
    wanted = significant_correction(calibration, which, constant.outside_value, constant.outside_sigma)
    change = lie.clamp(wanted - constant.correction, -limit, limit)
    constant.correction += change
    return 1 + change / (1 + constant.correction - change)


@kernel
def apply(calibration: Calibration, params: Params, ekf: Filter, dt: float) -> None:
    """Write the constants into the running estimator. While the feet stay planted, nothing may move."""
    if calibration.feet_planted:
        return
    params.stride_scale *= _ease(calibration, STRIDE, dt)
    factor = _ease(calibration, GYRO_SCALE, dt)
    for axis in range(3):
        if factor != 1 and shows_yaw_scale(lie.vec_at(params.imu_rotation, 6), axis):
            params.gyro_scale[axis] *= factor
    _ease(calibration, YAW_BIAS, dt)
    ekf.x[YAW_BIAS_STATE] = applied(calibration, YAW_BIAS)
