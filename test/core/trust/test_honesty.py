"""Whenever the status is OK the error is inside the published bound, and a healthy robot is OK."""

from functools import cache

import numpy as np
import pytest
from helpers import planted, run, statuses

from attennkf_ros import Estimator, Status, estimate
from attennkf_ros.core import output, sample
from attennkf_ros.offline.scoring import consistency as honesty
from attennkf_ros.offline.scoring.metrics import fit_marker
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.research import fault_matrix
from attennkf_ros.sim import faults
from attennkf_ros.sim.episode import Episode, build
from attennkf_ros.sim.logs import sensed, simulate

CELLS = [("trot", 0.3), ("trot", 0.6), ("trot", 1.0), ("walk", 0.3), ("pace", 0.6), ("bound", 0.6)]
# A pace or a bound stands on feet of one side or one end, which show turning poorly.
DIAGONAL_CELLS = 4
NEED_A_DIAGONAL_GAIT = ("gyro at half scale", "gyro at four fifths", "gyro 15 % high", "left and right legs swapped")
WRONG_SHARE = {"IMU yawed by 180 degrees": 0.07}  # a bounding robot shows that only after four seconds


@cache
def tour(cell):
    return fault_matrix.tour(*CELLS[cell], seed=500 + cell, duration_s=22)


def sigmas(row):
    return np.sqrt(np.diag(estimate.Estimate(row).pose_covariance))


@pytest.mark.parametrize("fault", faults.FAULTS)
def test_the_error_is_inside_the_bound_while_ok(fault):
    walks = [tour(cell) for cell in range(DIAGONAL_CELLS if fault in NEED_A_DIAGONAL_GAIT else len(CELLS))]
    judged = [honesty.judge(run(faults.FAULTS[fault](rows))[2], truth) for rows, truth in walks]
    assert np.mean([each.wrong_share for each in judged]) <= WRONG_SHARE.get(fault, 0.05)


@pytest.mark.parametrize("block", [output.CORRECTED, output.RAW])
def test_healthy_walks_are_ok_with_a_useful_bound(block):
    judged = [honesty.judge(run(tour(cell)[0])[2], tour(cell)[1], block) for cell in range(len(CELLS))]
    assert min(each.ok_share for each in judged) >= 0.95 and np.mean([each.wrong_share for each in judged]) <= 0.05
    errors = np.sqrt(np.mean([each.error**2 for each in judged], axis=0))
    assert (np.median([each.sigma for each in judged], axis=0) < 4 * errors).all()


@pytest.mark.parametrize("name", ["go1_square", "go2_trot_a", "go2_trot_b_500hz", "go2_wifi"])
def test_healthy_recorded_logs_are_ok_with_a_useful_bound(recorded, name):
    rows, reference = recorded(name)
    odom, _, out = run(rows, robot=name[:3])
    judged = honesty.judge(out, fit_marker(reference, odom, 2.0).smoothed(0.08))
    assert judged.ok_share >= 0.95 and judged.wrong_share <= 0.06 and (judged.sigma < (8, 8, 4) * judged.error).all()


def test_a_fast_trot_at_50_hz_is_ok_once_settled(recorded):
    assert (statuses(run(recorded("go2_treadmill")[0], robot="go2")[2])[225:] == Status.OK).all()


@pytest.mark.parametrize("cell", [0, 1, 3])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [("thighs flipped", "signs"), ("three legs frozen", "joint is stuck"), ("IMU yawed by 180 degrees", "imu_rpy")],
)
def test_a_gross_fault_is_invalid_within_three_seconds_and_stays_so(cell, fault, cause):
    rows = faults.FAULTS[fault](tour(cell)[0])
    standing = faults.FAULTS[fault](tour(cell)[0][:900])
    standing[:, sample.T] += rows[-1, sample.T]
    odom, _, out = run(np.r_[rows, standing])
    walking = odom.t > fault_matrix.STAND_S + 3
    assert (statuses(out)[walking] == Status.INVALID).all()
    assert any(cause in reason for reason in estimate.Estimate(out[-1000]).reasons)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("gyro at half scale", "gyro's scale"),
        ("gyro at four fifths", "gyro_scale"),
        ("IMU pitched by 15 degrees", "IMU is tilted"),
        ("hips flipped", "hip signs"),
    ],
)
def test_a_turn_names_the_cause_without_flapping(fault, cause):
    estimator = Estimator()
    out = estimator.run(faults.FAULTS[fault](tour(1)[0]))
    assert cause in estimator.problem
    assert np.count_nonzero(np.diff(statuses(out) == Status.OK)) == 1


@pytest.mark.parametrize(
    "spoil",
    [
        faults.FAULTS["gyro biased by 0.07 rad/s"],
        faults.FAULTS["turned on a cart at the start"],
        lambda rows: faults.gyro_biased(0.07, rows)[1500:],
    ],
    ids=["at rest", "cart", "never at rest"],
)
def test_a_wrong_bias_is_corrected(spoil):
    rows, truth = tour(0)
    odom = run(spoil(rows))[0].between(20, 22)
    assert abs(np.diff((odom.yaw - truth.at(odom.t).yaw)[[0, -1]])[0]) / 2 < 0.02


def test_feet_that_twist_with_every_step_do_not_overrule_a_sound_gyro():
    out = run(fault_matrix.tour("pace", 0.5, 703, 80)[0])[2]
    assert abs(estimate.Estimate(out[-1]).gyro_bias[2]) < 0.005


def test_a_start_in_mid_trot_allows_for_the_bias():
    rows, truth = tour(1)
    assert honesty.judge(run(faults.gyro_biased(0.01, rows)[1500:])[2], truth).wrong_share < 0.05


def test_turning_on_the_spot_allows_for_the_gyros_scale():
    episode = Episode(2_000_011)
    simulation = build(episode, np.random.default_rng(11))
    standing = simulation.advance(1500)
    simulation.command["stepping"], simulation.command["velocity"] = True, (0, 0, 1.0)
    truth = np.concatenate([standing, simulation.advance(40_000)])
    judged = honesty.judge(run(faults.gyro_scaled(1.01, sensed(truth, episode)))[2], Trajectory.from_truth(truth))
    assert judged.error[1] > 0.05 and judged.wrong_share < 0.05 and judged.ok_share > 0.95


@pytest.mark.parametrize("axis", [0, 2], ids=["cart", "lift"])
@pytest.mark.parametrize("accel_m_s2", [0.25, 0.8])
def test_a_smooth_ride_widens_the_bound(axis, accel_m_s2):
    rows = planted(22)
    t, ramp_s = rows[:, sample.T], 0.5 / accel_m_s2
    rows[:, sample.ACCEL + axis] += accel_m_s2 * (1.0 * ((t > 3) & (t < 3 + ramp_s)) - ((t > 13) & (t < 13 + ramp_s)))
    odom, _, out = run(rows)
    assert 5 < 3 * sigmas(out[-1])[axis] < 30
    assert (statuses(out)[(odom.t > 6) & (odom.t < 13)] != Status.OK).all() and statuses(out)[-1] == Status.OK


def test_standing_does_not_widen_the_bound():
    out = run(planted(60, noise=2.0))[2]
    assert (statuses(out) == Status.OK).all() and sigmas(out[-1]).max() < 0.02


@pytest.mark.parametrize(("seed", "terrain"), [(3_100_010, "mixed"), (3_100_028, "mixed"), (3_100_037, "teflon")])
def test_a_skid_does_not_make_a_healthy_robot_invalid(seed, terrain):
    rows = simulate(Episode(seed, terrain, duration_s=40), 500)[0]
    assert Status.INVALID not in statuses(run(rows)[2])


@pytest.mark.parametrize("bias_rad_s", [0.04, -0.07])
def test_a_large_bias_that_no_rest_has_shown_is_covered_on_slipping_feet(bias_rad_s):
    episode = Episode(2_000_900, "gravel", duration_s=22, severity=1.5)
    rows, truth = simulate(episode, 250)
    out = run(faults.gyro_biased(bias_rad_s, rows)[rows[:, sample.T] > 3])[2]
    assert honesty.judge(out, Trajectory.from_truth(truth)).wrong_share < 0.05


@pytest.mark.parametrize("name", ["go2_trot_a", "go2_trot_b_500hz"])
def test_a_large_bias_on_a_recorded_trot_that_starts_in_mid_walk_is_covered(recorded, name):
    rows, reference = recorded(name)
    reference = fit_marker(reference, run(rows, robot="go2")[0], 2.0).smoothed(0.08)
    assert honesty.judge(run(faults.gyro_biased(0.07, rows), robot="go2")[2], reference).wrong_share < 0.05


def test_legs_that_twist_as_the_robot_sets_off_do_not_overrule_a_bias_measured_at_rest():
    rows, _ = tour(0)
    first_s = fault_matrix.STAND_S
    twisted = faults.gyro_biased(0.08, rows, from_s=first_s, until_s=first_s + 2.5)  # the same mismatch, as briefly
    assert np.abs(run(twisted)[2][:, output.GYRO_BIAS + 2]).max() < 0.003
