"""Outside poses as real sources give them: wandering, planar, in a tilted map, late, slow, or on another clock."""

from functools import cache, partial

import numpy as np
import pytest
from helpers import run
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation
from test_fusion import degraded, errors, fuse, rms

from attennkf_ros import AttennkfError, Estimate
from attennkf_ros.core import output
from attennkf_ros.core.slow import kalman
from attennkf_ros.offline.scoring.consistency import judge
from attennkf_ros.offline.scoring.metrics import position_error
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.research.fault_matrix import tour
from attennkf_ros.sim.episode import Episode, build
from attennkf_ros.sim.faults import gyro_scaled, imu_mounted
from attennkf_ros.sim.logs import sensed, simulate


@cache
def walk():
    rows, true = tour("trot", 0.6, seed=602, duration_s=50)
    return rows[::2], true.at(true.t[::10])


@cache
def unaided():
    return run(walk()[0])[2]


@cache
def unaided_m(**settings):
    return position_error(walk()[1], run(walk()[0], **settings)[0], 2.0)


def assert_harmless(estimator, out):
    """Neither to this walk's /odom, nor to the next walk through what is saved."""
    limit_m = 1.1 * unaided_m() + 0.003
    assert position_error(walk()[1], Trajectory.from_estimates(out), 2.0) < limit_m
    learned = estimator.fusion.learned(estimator.config)
    assert not learned or position_error(walk()[1], run(walk()[0], **learned)[0], 2.0) < limit_m


def wandering(true, sigma_m, correlation_s, seed, period_s=0.1):
    seen, kept = true.at(np.arange(true.t[0], true.t[-1], period_s)), np.exp(-period_s / correlation_s)
    noise = np.random.default_rng(seed).normal(size=(len(seen.t), 3))
    noise[0] /= np.sqrt(1 - kept**2)
    error = lfilter([np.sqrt(1 - kept**2)], [1, -kept], noise, axis=0) * sigma_m
    return np.c_[seen.t, seen.position + error, seen.xyzw]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("sigma_m", "correlation_s", "period_s", "oriented"),
    [((1.5, 1.5, 3), 60, 0.2, False), ((0.3, 0.3, 0.6), 60, 0.2, False), ((0.08, 0.08, 0.02), 5, 0.5, True)],
    ids=["GPS", "RTK float", "particle filter"],
)
def test_an_error_that_wanders_is_inside_the_bound_and_teaches_no_harm(
    sigma_m, correlation_s, period_s, oriented, seed
):
    rows, true = walk()
    poses = wandering(true, sigma_m, correlation_s, seed, period_s)
    estimator, out = fuse(rows, poses, oriented, covariance=np.diag(np.square(sigma_m)))
    assert errors(out, true)[1].mean() < 0.05 and not estimator.fusion.fault
    assert_harmless(estimator, out)


def test_a_planar_source_leaves_height_to_the_legs():
    rows, truth = simulate(Episode(2_000_700, straight=True, slope_deg=-10, duration_s=20), 250)
    true = Trajectory.from_truth(truth)
    poses = degraded(true)
    poses[:, 3], poses[:, 4:] = 0, Rotation.from_rotvec(np.outer(true.at(poses[:, 0]).yaw, (0, 0, 1))).as_quat()
    estimator, out = fuse(rows, poses, covariance=np.diag([4e-4, 4e-4, 0, 0, 0, 1e-4]))
    distance, beyond = errors(out, true)
    assert true.position[-1, 2] < -1 and distance.max() < 0.3 and beyond.mean() < 0.05
    assert "no height" in str(estimator.fusion)


@pytest.mark.parametrize("rpy_deg", [(0, 13, 0), (0, 37, 100), (-25, 0, 0), (180, 0, 0)])
def test_a_tilted_map_is_fused_in_its_own_frame(rpy_deg):
    (rows, true), tilt = walk(), Rotation.from_euler("xyz", rpy_deg, degrees=True)
    in_map = Trajectory.from_poses(true.t, tilt.apply(true.position), (tilt * true.rotation).as_quat())
    estimator, out = fuse(rows, degraded(in_map))
    (distance, beyond), last = errors(out, in_map), Estimate(out[-1]).map
    assert rms(distance) < 0.035 and beyond.mean() < 0.05 and "tilted" in str(estimator.fusion)
    assert (Rotation.from_quat(last.orientation) * in_map.rotation[-1].inv()).magnitude() < 0.08
    np.testing.assert_allclose(last.ground_normal, tilt.apply([0, 0, 1]), atol=0.06)
    np.testing.assert_allclose(last.gravity_body, true.rotation[-1].apply([0, 0, -1], inverse=True), atol=0.04)
    assert_harmless(estimator, out)


def test_a_tilted_marker_is_not_taken_for_a_tilted_map():
    rows, true = walk()
    poses = degraded(true)
    poses[:, 4:] = (Rotation.from_quat(poses[:, 4:]) * Rotation.from_rotvec([0, 0.15, 0])).as_quat()
    estimator, out = fuse(rows, poses)
    assert rms(errors(out, true)[0]) < 0.04 and "tilted" not in str(estimator.fusion)


@pytest.mark.parametrize("oriented", [True, False])
@pytest.mark.parametrize("late_s", [0.2, 0.5, 1.0])
def test_poses_stamped_on_arrival_are_found_late_and_named(late_s, oriented):
    rows, true = walk()
    poses = degraded(true)
    poses[:, 0] += late_s
    estimator, out = fuse(rows, poses, oriented)
    distance, beyond = errors(out, true)
    if oriented or late_s > 0.3:  # at a steady speed, only the start shows a delay in the positions alone
        assert estimator.fusion.learned(estimator.config)["pose_time_offset"] == pytest.approx(-late_s, abs=0.05)
        assert rms(distance[len(out) // 2 :]) < 0.05 and "late" in str(estimator.fusion)
    assert beyond[len(out) // 2 :].mean() < 0.05 or not oriented
    assert_harmless(estimator, out)


@pytest.mark.parametrize("ahead_s", [30.0, -30.0, 1.7e9])
def test_another_clock_is_named_with_the_offset_that_cures_it(ahead_s):
    rows, true = walk()[0][:3000], walk()[1].between(0, 12.1)
    estimator, cured = (
        fuse(rows, degraded(true), stamped_ahead_s=ahead_s, **s) for s in ({}, {"pose_time_offset": -ahead_s})
    )
    assert float(estimator[0].fusion.fault.split()[-1]) == pytest.approx(-ahead_s, abs=0.3)
    assert rms(errors(cured[1], true)[0]) < 0.035 and not cured[0].fusion.fault


def test_poses_seconds_apart_teach_the_stride():
    rows, true = walk()
    estimator = fuse(rows, degraded(true, outliers=0)[::22], stride_scale=1.06)[0]
    learned = run(rows, **estimator.fusion.learned(estimator.config))[0]
    assert position_error(true, learned, 2.0) < 0.6 * unaided_m(stride_scale=1.06)


def test_trotting_on_the_spot_teaches_no_stride_and_is_no_frozen_source():
    episode, faults = Episode(2_000_701), set()
    simulation = build(episode, np.random.default_rng(1))
    simulation.command["stepping"] = True
    truth = simulation.advance(120_000)
    poses = degraded(Trajectory.from_truth(truth), noise_m=0.002, outliers=0)
    estimator = fuse(sensed(truth, episode, 100), poses, each=lambda estimator: faults.add(estimator.fusion.fault))[0]
    assert faults == {""} and "stride_scale" not in estimator.fusion.learned(estimator.config)


def test_a_pitched_imu_is_not_learnt_so_odom_does_not_climb():
    rows, true = walk()
    estimator, out = fuse(imu_mounted((0, 4, 0), rows), degraded(true))
    heights = [each[-1, output.CORRECTED + 2] for each in (out, run(imu_mounted((0, 4, 0), rows))[2])]
    assert "imu_rpy" not in estimator.fusion.learned(estimator.config) and abs(np.diff(heights)) < 0.02


def test_the_gyros_scale_is_learnt_on_a_tilted_mount():
    rows, true = walk()
    estimator = fuse(gyro_scaled(1.04, imu_mounted((0, 30, 0), rows)), degraded(true), imu_rpy=(0, np.pi / 6, 0))[0]
    own = fuse(rows, degraded(true))[0].fusion.learned(estimator.config).get("gyro_scale", [1] * 3)[2]
    assert estimator.fusion.learned(estimator.config)["gyro_scale"] == pytest.approx([own / 1.04] * 3, abs=0.008)
    assert not estimator.fusion.fault


@pytest.mark.parametrize("factor", [1.09, 1.15])
def test_a_source_that_reads_long_changes_neither_height_nor_the_status(factor):
    rows, true = walk()
    out, alone = fuse(rows, degraded(true) * (1, factor, factor, 1, 1, 1, 1, 1))[1], run(rows)[2]
    for column in (output.HEIGHT, output.FLAGS):
        np.testing.assert_allclose(out[:, column], alone[-len(out) :, column], atol=0.002)


def test_late_stamps_are_found_though_the_source_says_that_it_has_no_height():
    rows, true = walk()
    poses = degraded(true)
    poses[:, 0] += 0.5
    estimator = fuse(rows, poses, oriented=False, covariance=np.diag([4e-4, 4e-4, 1e6]))[0]
    assert estimator.fusion.learned(estimator.config)["pose_time_offset"] == pytest.approx(-0.5, abs=0.05)


def test_an_unseen_turn_widens_the_maps_yaw_too():
    rows, true = walk()
    estimator = fuse(rows[:3000], degraded(true.between(0, 5)))[0]
    estimator.widen(0, 0.5)
    assert 0.45 < Estimate(estimator.run(rows[3000:3010])[-1]).map.pose_covariance[5, 5] ** 0.5 < 0.6
    with pytest.raises(AttennkfError, match="not negative"):
        estimator.widen(np.nan, -1)


def drifting(poses, rate_rad_s, closes_s=np.inf):
    """As a SLAM's whose heading drifts, and which each loop closure puts right."""
    since_s = (poses[:, 0] - poses[0, 0]) % closes_s
    turn = Rotation.from_rotvec(np.outer(rate_rad_s * since_s, (0, 0, 1)))
    steps = np.diff(poses[:, 1:4], axis=0, prepend=poses[:1, 1:4])
    error, closed = (turn.apply(steps) - steps).cumsum(axis=0), np.r_[True, np.diff(since_s) < 0]
    error -= error[np.maximum.accumulate(closed * np.arange(len(poses)))]
    return np.c_[poses[:, 0], poses[:, 1:4] + error, (turn * Rotation.from_quat(poses[:, 4:])).as_quat()]


def scaled(poses, factor):
    return poses * (1, factor, factor, factor, 1, 1, 1, 1)


POOR_SOURCES = {
    "drifts": partial(drifting, rate_rad_s=0.003),
    "drifts slowly": partial(drifting, rate_rad_s=-0.001),
    "drifts fast": partial(drifting, rate_rad_s=0.01),
    "drifts between loop closures": partial(drifting, rate_rad_s=0.003, closes_s=20),
    "reads 8 % long": partial(scaled, factor=1.08),
    "reads 6 % short": partial(scaled, factor=0.94),
    "reads 1 % long": partial(scaled, factor=1.01),
    "jumps": lambda poses: poses + np.outer(poses[:, 0] // 7 % 2, (0, 0.3, -0.1, 0, 0, 0, 0, 0)),
}


@pytest.mark.parametrize("source", POOR_SOURCES)
def test_a_poor_source_leaves_odom_unharmed_and_honest(source):
    rows, true = walk()
    estimator, out = fuse(rows, POOR_SOURCES[source](degraded(true, outliers=0)))
    judged, alone = judge(out, true), judge(unaided(), true)
    assert (judged.error <= 1.1 * alone.error).all() and judged.wrong_share < 0.05
    assert_harmless(estimator, out)


def test_poses_that_say_nothing_leave_the_constants_as_uncertain_as_they_were():
    rows, true = walk()
    errors = fuse(rows, degraded(true), oriented=False, covariance=1e7 * np.eye(3))[0].state.errors
    constants = slice(kalman.STRIDE, kalman.CRAB)
    np.testing.assert_allclose(errors.aided.P.diagonal()[constants], errors.own.P.diagonal()[constants], rtol=0.02)


@pytest.mark.parametrize("oriented", [True, False])
def test_hindsight_halves_the_error_of_an_outage_with_no_jump(oriented):
    (rows, true), live, hindsight = walk(), [], []
    for start in (120, 300):
        poses = np.delete(degraded(true), slice(start, start + 100), 0)
        estimator, out = fuse(rows, poses, oriented, each=keep_history)
        path = estimator.fusion.smoothed(out)
        inside = (path[:, 0] > poses[start - 1, 0]) & (path[:, 0] < poses[start, 0] + 0.15)
        distance = np.linalg.norm(path[:, 1:4] - true.at(path[:, 0]).position, axis=1)
        live.append(rms(errors(out, true)[0][-len(path) :][inside]))
        hindsight.append(rms(distance[inside]))
        assert np.linalg.norm(np.diff(path[500:, 1:4], axis=0), axis=1).max() < 0.01 and rms(distance[~inside]) < 0.025
        turn = Rotation.from_quat(path[500:, 4:]) * true.at(path[500:, 0]).rotation.inv()
        assert rms(turn.magnitude()) < 0.04
    assert sum(hindsight) < 0.6 * sum(live)


def keep_history(estimator):
    if not estimator.fusion.counts:
        estimator.fusion.keep_history()


@pytest.mark.parametrize("period_s", [1, 2, 3])
def test_true_keyframes_are_not_found_late(square, period_s):
    rows, true = square
    seen = true.at(np.arange(true.t[0], true.t[-1], period_s))
    estimator = fuse(rows, np.c_[seen.t, seen.position, seen.xyzw])[0]
    assert "pose_time_offset" not in estimator.fusion.learned(estimator.config)
