"""One record holds each slow constant: what is applied and what the covariance allows for both come from it."""

import numpy as np
import pytest
from helpers import planted
from hypothesis import given
from hypothesis import strategies as st

from attennkf_ros import Estimate, Estimator
from attennkf_ros.core import calibration, output
from attennkf_ros.core.calibration import PRIOR_SIGMA, STRIDE, YAW_BIAS, Calibration
from attennkf_ros.core.compiler.records import blank
from attennkf_ros.core.filter import inekf


def after_outside(which, value, sigma):
    constants, chosen = blank(Calibration), np.eye(3)[which]
    calibration.begin(constants, blank(inekf.Filter), 0.0)
    calibration.measure_from_outside(constants, value * chosen, sigma * chosen)
    calibration.update_sigma(constants, which, 0.0, 0.0)
    return constants


@given(st.integers(0, 2), st.floats(-3, 3), st.floats(0.05, 3))
def test_sigma_is_the_rms_error_of_the_applied_value_under_the_posterior(which, value, sigma):
    prior, floor = PRIOR_SIGMA[which], calibration.REPEATABILITY[which]
    truth = np.linspace(-10, 10, 4001) * prior
    misfit = truth**2 / (prior**2 + floor**2) + (truth - value * prior) ** 2 / ((sigma * prior) ** 2 + floor**2)
    expected = np.sqrt(np.average(truth**2, weights=np.exp(-misfit / 2)))
    assert after_outside(which, value * prior, sigma * prior).constants[which].sigma == pytest.approx(expected, 1e-3)


@given(st.integers(0, 2), st.floats(-0.2, 0.2), st.floats(1e-4, 0.1))
def test_a_correction_goes_towards_a_significant_measurement_and_never_past_it(which, value, sigma):
    correction = calibration.significant_correction(after_outside(which, value, sigma), which, value, sigma)
    assert 0 <= correction * np.sign(value) <= abs(value)
    assert not correction or abs(value) > 2 * sigma


def test_the_filter_cannot_move_the_yaw_bias_while_the_robot_walks(rows):
    estimator = Estimator()
    estimator.run(rows[:2000])
    biases = [Estimate(row).gyro_bias for row in estimator.run(rows[2000:4000])]
    assert np.ptp(biases, axis=0)[2] == 0 < np.ptp(biases, axis=0)[:2].min()


def test_rest_measures_the_bias_and_shrinks_its_variance():
    estimator = Estimator()
    estimator.run(planted(10, gyro_bias=(0, 0, 0.003)))
    bias = estimator.state.calibration.constants[YAW_BIAS]
    assert abs(bias.value - 0.003) < 3 * bias.variance**0.5 < 0.2 * PRIOR_SIGMA[YAW_BIAS]


@pytest.mark.parametrize(("measured_rad_s", "expected_rad_s"), [(0.001, 0.0003), (-0.006, -0.006)])
def test_a_short_rest_keeps_a_calibrated_gyros_bias_but_finds_a_large_one(measured_rad_s, expected_rad_s):
    constants, ekf = blank(Calibration), blank(inekf.Filter)
    calibration.begin(constants, ekf, 0.002)
    calibration.measure_at_start(constants, ekf, 0.002 + measured_rad_s, 7e-4**2)
    for planted_now in (True, False):
        calibration.measure_on_planted_feet(constants, ekf, planted_now, 0.0)
    assert calibration.applied(constants, YAW_BIAS) - 0.002 == pytest.approx(expected_rad_s, abs=2e-4)


def test_a_measured_stride_narrows_the_published_covariance_along_the_way(rows):
    variances = []
    for sigma in (0.0, 0.003):
        estimator = Estimator()
        calibration.measure_from_outside(estimator.state.calibration, np.zeros(3), sigma * np.eye(3)[STRIDE])
        last = Estimate(estimator.run(rows)[-1])
        variances.append(np.trace(last.pose_covariance[:2, :2]))
    assert variances[0] - variances[1] == pytest.approx((PRIOR_SIGMA[STRIDE] * np.hypot(*last.position[:2])) ** 2, 0.1)


def test_the_yaw_rates_sigma_covers_the_gyros_scale():
    out = Estimator(foot_radius=0).run(planted(4, lambda t: np.outer(np.sin(6 * np.maximum(t - 1, 0)), (0, 0, 0.3))))
    fastest = Estimate(out[np.abs(out[:, output.RAW + output.ANGULAR + 2]).argmax()])
    assert fastest.twist_covariance[5, 5] > (PRIOR_SIGMA[1] * fastest.angular_velocity[2]) ** 2
