"""What an outside pose teaches of the robot, and how that reaches /odom."""

from functools import cache

import numpy as np
import pytest
from helpers import planted, run
from test_fusion import degraded, fuse

from attennkf_ros import Estimate, Estimator
from attennkf_ros.core import output, sample
from attennkf_ros.core.slow import history
from attennkf_ros.offline.scoring.metrics import position_error
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.research.fault_matrix import tour
from attennkf_ros.sim.episode import Episode, build
from attennkf_ros.sim.faults import gyro_biased, gyro_scaled, imu_mounted
from attennkf_ros.sim.logs import sensed, simulate

STRIDE, GYRO_SCALE = 0, 1
LONG_STRIDE = {"stride_scale": 1.05}


@cache
def two_minutes():
    rows, true = tour("trot", 0.6, seed=601, duration_s=120)
    return rows[::2], true.at(true.t[::10])


def until(end_s):
    rows, true = two_minutes()
    return rows[rows[:, sample.T] < end_s], true.at(true.t[true.t < end_s])


def error_from(start_s, true, out, segment_m=10.0, block=output.CORRECTED):
    return position_error(true.at(true.t[true.t > start_s]), Trajectory.from_estimates(out, block), segment_m)


def applied(estimator):
    errors = estimator.state.errors
    return errors.history.now[history.APPLIED :] - (0, 0, errors.bias_rad_s)


def learned(estimator):
    return estimator.fusion.learned(estimator.config)


@pytest.mark.parametrize("oriented", [True, False])
def test_a_minute_with_the_source_cuts_the_drift_of_a_minute_without(oriented):
    rows, true = two_minutes()
    rows = gyro_scaled(1.02, rows)
    calibrated, uncalibrated = (
        fuse(rows, degraded(until(60)[1]), oriented, **LONG_STRIDE)[1],
        run(rows, **LONG_STRIDE)[2],
    )
    assert error_from(60, true, calibrated) < error_from(60, true, uncalibrated) / 3
    steps = [np.diff(out[-len(calibrated) :, output.CORRECTED :][:, :3], axis=0) for out in (calibrated, uncalibrated)]
    assert np.abs(np.subtract(*(np.linalg.norm(each, axis=1) for each in steps))).max() < 0.002
    in_map = Estimate(calibrated[-1]).map.position[:2]
    assert np.linalg.norm(in_map - true.position[-1, :2]) < 0.3


def test_the_same_is_learnt_whether_or_not_it_is_applied_and_it_helps_on_another_day():
    rows, true = until(40)
    rows = gyro_scaled(1.02, rows)
    on, off = (fuse(rows, degraded(true), apply_learned=flag, **LONG_STRIDE)[0] for flag in (True, False))
    assert applied(on)[[STRIDE, GYRO_SCALE]].all() and not applied(off).any()
    for name, tolerance in (("stride_scale", 0.007), ("gyro_scale", 0.003)):
        assert learned(on)[name] == pytest.approx(learned(off)[name], abs=tolerance)
    rows, true = tour("trot", 0.5, seed=601, duration_s=14)
    rows = gyro_scaled(1.02, rows)
    before, after = (run(rows, **settings)[1] for settings in (LONG_STRIDE, learned(on)))
    assert position_error(true, after, 2.0) < 0.4 * position_error(true, before, 2.0)


def test_a_bias_that_no_rest_has_shown_is_learnt():
    rows, true = until(70)
    rows, true = gyro_biased(0.006, rows[750:]), true.between(3, 70)
    estimator, out = fuse(rows, degraded(true.between(3, 45)))
    assert learned(estimator)["gyro_yaw_bias"] == pytest.approx(0.006, abs=0.002)
    assert error_from(45, true, out) < error_from(45, true, run(rows)[2]) / 2


def test_rest_overrules_a_saved_or_taught_bias():
    rows, estimator = planted(8, gyro_bias=(0, 0, 0.002)), Estimator(gyro_yaw_bias=0.01)
    estimator.state.errors.corrections[2] = 0.01
    assert Estimate(estimator.run(rows)[-1]).gyro_bias[2] == pytest.approx(0.002, abs=0.001)
    assert not applied(estimator).any()


def test_a_straight_walk_shows_no_gyro_scale():
    rows, truth = simulate(Episode(2_000_200, "slope", slope_deg=2, duration_s=14), 250)
    estimator = fuse(imu_mounted((0, 2, 0), gyro_scaled(1.03, rows)), degraded(Trajectory.from_truth(truth)))[0]
    assert estimator.fusion.counts["used"] > 100 and not learned(estimator).keys() & {"gyro_scale"}


def test_the_gyro_is_left_alone_until_a_corner_rules_out_a_mirror():
    simulation = build(episode := Episode(2_000_200), np.random.default_rng(0))
    simulation.command["stepping"], simulation.command["velocity"] = True, (0.6, 0, 0)
    truth = simulation.advance(15_000)
    estimator = fuse(gyro_biased(0.008, sensed(truth, episode)), degraded(Trajectory.from_truth(truth)))[0]
    assert estimator.fusion.counts["used"] > 100 and "gyro_yaw_bias" not in learned(estimator)


def test_a_tilted_map_and_a_marker_off_the_centre_are_not_the_robots_fault():
    rows, true = until(40)
    poses = degraded(true)
    poses[:, 1:4] += true.at(poses[:, 0]).rotation.apply([0.03, 0.08, 0])
    poses[:, 3] += 0.03 * poses[:, 1]
    sound, odd = (learned(fuse(rows, each, **LONG_STRIDE)[0]) for each in (degraded(true), poses))
    assert odd["stride_scale"] == pytest.approx(sound["stride_scale"], abs=0.007)


def test_slippery_ground_teaches_no_stride():
    rows, truth = simulate(Episode(2_100_002, "teflon", duration_s=25), 250)
    estimator = fuse(rows, degraded(Trajectory.from_truth(truth)))[0]
    assert learned(estimator).get("stride_scale", 1) == pytest.approx(1, abs=0.01)


def test_what_a_source_taught_just_before_it_failed_is_taken_back():
    rows, true = until(45)
    poses = degraded(true, outliers=0)
    poses[300:, 1:3] += (poses[300:, 1:3] - poses[300, 1:3]) * np.linspace(0, -1, len(poses) - 300)[:, None]
    sound, failed = (learned(fuse(rows, each, **LONG_STRIDE)[0]) for each in (poses[:300], poses))
    assert failed["stride_scale"] == pytest.approx(sound["stride_scale"], abs=0.01)


def test_a_noisy_echo_of_the_running_odom_teaches_nothing():
    estimator, rng = Estimator(**LONG_STRIDE), np.random.default_rng(0)
    for piece in np.array_split(until(60)[0], 600):
        if len(out := estimator.run(piece)):
            echo = Estimate(out[-1])
            estimator.add_pose(echo.t, rng.normal(echo.position, 0.02), echo.orientation)
    assert estimator.fusion.counts["used"] > 500
    assert (np.abs(applied(estimator)) < (0.003, 0.002, 0.001)).all()


def test_a_wrong_stride_is_corrected_slowly_after_a_probation_and_until_a_reset():
    rows, true = until(50)
    poses, seen = degraded(true, outliers=0), []
    estimator = fuse(rows, poses, each=lambda estimator: seen.append(applied(estimator)[STRIDE]), stride_scale=0.93)[0]
    assert not any(seen[:100]) and np.abs(np.diff(seen)).max() < 0.0013 and 0.05 < max(seen) <= 0.1
    estimator.reset()
    np.testing.assert_array_equal(estimator.run(rows[:2000]), run(rows[:2000], stride_scale=0.93)[2])


@pytest.mark.parametrize("stride_scale", [0.95, 1.07])  # this robot reads 1 to 2 % short
def test_one_recorded_trot_teaches_what_another_needs(recorded, stride_scale):
    (rows, reference), (other_rows, other) = recorded("go2_trot_a_500hz"), recorded("go2_trot_b_500hz")
    wrong = {"robot": "go2", "stride_scale": stride_scale}
    calibrated = learned(fuse(rows, degraded(reference), **wrong)[0])
    before, after = (position_error(other, run(other_rows, **each)[0], 2.0) for each in (wrong, wrong | calibrated))
    assert after < 0.6 * before
