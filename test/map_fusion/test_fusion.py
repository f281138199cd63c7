"""An outside pose, as slow, late, noisy and wrong as they come."""

from functools import cache

import numpy as np
import pytest
from helpers import cli, planted, run
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from attennkf_ros import AttennkfError, Estimate, Estimator
from attennkf_ros.core import output, sample
from attennkf_ros.offline.logs.csv_log import write_csv
from attennkf_ros.offline.logs.tum import tum_text
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.research.fault_matrix import tour
from attennkf_ros.settings.file import read_settings

TURN, SHIFT = Rotation.from_rotvec([0, 0, 2.5]), np.array([4e5, -30, 2])


@cache
def walk_in_a_map():
    rows, true = tour("trot", 0.6, seed=600, duration_s=24)
    return rows, Trajectory.from_poses(true.t, TURN.apply(true.position) + SHIFT, (TURN * true.rotation).as_quat())


@cache
def unaided():
    return run(walk_in_a_map()[0])


def degraded(true, noise_m=0.02, outliers=0.05):
    rng, seen = np.random.default_rng(0), true.at(np.arange(true.t[0], true.t[-1], 0.1))
    noise, away = rng.normal(size=(2, len(seen.t), 3))
    away *= (rng.random((len(away), 1)) < outliers) / np.linalg.norm(away, axis=1, keepdims=True)
    rotation = seen.rotation * Rotation.from_rotvec(rng.normal(0, np.radians(0.5), noise.shape))
    return np.c_[seen.t, seen.position + noise_m * noise + away, rotation.as_quat()]


def fuse(rows, poses, oriented=True, each=lambda estimator: None, covariance=None, stamped_ahead_s=0.0, **settings):
    """The estimator, and its estimates from the first pose on. Each pose is 150 ms late."""
    estimator, out = Estimator(**settings), []
    pieces = np.split(rows, np.searchsorted(np.maximum.accumulate(rows[:, sample.T]), poses[:, 0] + 0.15))
    for piece, pose in zip(pieces, poses, strict=False):
        out.append(estimator.run(piece))
        each(estimator)
        estimator.add_pose(pose[0] + stamped_ahead_s, pose[1:4], pose[4:] if oriented else None, covariance)
    out = np.concatenate([*out, estimator.run(pieces[-1])])
    return estimator, out[[Estimate(row).map is not None for row in out]]


def errors(out, true):
    """Each estimate's distance from the truth, and whether an axis is beyond three sigmas."""
    error = out[:, output.MAP :][:, :3] - true.at(out[:, output.T].clip(max=true.t[-1])).position
    variance = out[:, output.MAP + output.POSE_COVARIANCE + np.array([0, 7, 14])]
    return np.linalg.norm(error, axis=1), (error**2 > 9 * variance).any(axis=1)


def rms(values):
    return np.sqrt(np.mean(values**2))


@pytest.mark.parametrize("oriented", [True, False])
def test_the_fused_pose_is_better_than_its_source_and_odom_can_be_left_untouched(oriented):
    rows, true = walk_in_a_map()
    out = fuse(rows, degraded(true), oriented, apply_learned=False)[1]
    distance, beyond = errors(out, true)
    assert rms(distance) < 0.03 and beyond.mean() < 0.02
    np.testing.assert_array_equal(out[:, : output.MAP], unaided()[2][-len(out) :, : output.MAP])
    last, end = Estimate(out[-1]).map, true.at(out[-1:, output.T])
    assert (Rotation.from_quat(last.orientation) * end.rotation.inv()).magnitude() < 0.05
    assert np.sqrt(last.pose_covariance[5, 5]) < 0.05 and np.linalg.eigvalsh(last.pose_covariance).min() > 0


@pytest.mark.parametrize("name", ["go1_square", "go2_trot_a", "go2_trot_a_500hz", "go2_trot_b_500hz", "go2_wifi"])
def test_recorded_logs(recorded, name):
    rows, reference = recorded(name)
    rows = rows[rows[:, sample.T] < reference.t[-1]]
    distance, beyond = errors(fuse(rows, degraded(reference), robot=name[:3])[1], reference)
    assert rms(distance) < 0.035 and beyond.mean() < 0.02


def test_a_relocalisation_is_followed_and_doubted_meanwhile():
    rows, true = walk_in_a_map()
    poses = degraded(true)
    poses[poses[:, 0] < true.t[0] + 12, 1] -= 5
    estimator, out = fuse(rows, poses)
    since_s, (distance, beyond) = out[:, output.T] - true.t[0] - 12, errors(out, true)
    assert distance[since_s > 2].max() < 0.1 and not beyond[since_s > 0.5].any()
    assert estimator.fusion.counts["relocalised"] == 1


def test_a_wrong_first_pose_is_soon_forgotten():
    rows, true = walk_in_a_map()
    poses = degraded(true, outliers=0)[10:]
    poses[0, 1] += 3
    out = fuse(rows, poses)[1]
    assert errors(out, true)[0][out[:, output.T] > poses[5, 0]].max() < 0.1


@pytest.mark.parametrize("frozen", [False, True])
def test_the_covariance_covers_an_outage_or_a_frozen_source(frozen):
    rows, true = walk_in_a_map()
    poses = degraded(true, outliers=0)
    poses[60:210, 1:] = poses[59, 1:]
    distance, beyond = errors(fuse(rows, poses if frozen else np.delete(poses, slice(60, 210), 0))[1], true)
    assert beyond.mean() < 0.02 and distance.max() < 0.5 and distance[-1] < 0.05


@pytest.mark.parametrize("oriented", [True, False])
def test_a_source_that_freezes_but_trembles_is_not_followed(oriented):
    rows, true = walk_in_a_map()
    poses = degraded(true, outliers=0)
    poses[100:, 1:] = poses[99, 1:]
    poses[100:, 1:4] += np.random.default_rng(1).normal(0, 0.001, poses[100:, 1:4].shape)
    estimator, out = fuse(rows, poses, oriented)
    distance, beyond = errors(out, true)
    assert distance.max() < 0.5 and beyond.mean() < 0.02 and "still while the legs walk" in str(estimator.fusion)


@pytest.mark.parametrize("xyzw", [(0, 0, 0, 1), (0, 0, 0, 0)])
def test_a_quaternion_that_was_never_filled_in_is_no_orientation(xyzw):
    rows, true = walk_in_a_map()
    poses = degraded(true)
    poses[:, 4:] = xyzw
    assert rms(errors(fuse(rows, poses)[1], true)[0]) < 0.03


def test_a_small_loop_closure_is_followed_at_rest():
    rows, t = planted(40), np.arange(1, 39.5, 0.1)
    position = np.random.default_rng(0).normal(0, 0.003, (len(t), 3)) + np.outer(t > 30, (0.12, 0, 0))
    out = fuse(rows, np.c_[t, position, np.tile((0, 0, 0.6, 0.8), (len(t), 1))])[1]
    assert Estimate(out[-1]).map.position[0] == pytest.approx(0.12, abs=0.005)


def test_a_noisy_source_that_states_no_covariance_is_weighed_by_its_scatter():
    rows, true = walk_in_a_map()
    distance, beyond = errors(fuse(rows, degraded(true, noise_m=1.0), oriented=False)[1], true)
    assert rms(distance[len(distance) // 2 :]) < 0.6 and beyond.mean() < 0.1


@pytest.mark.parametrize(
    ("factors", "words"),
    [
        ((1, 1000, 1000, 1000, 1, 1, 1, 1), "in metres"),
        ((1, 3.28, 3.28, 3.28, 1, 1, 1, 1), "in metres"),
        ((1, 1, -1, 1, -1, 1, -1, 1), "mirrored"),
        ((1, -1, 1, 1, 0, 0, 0, 0), "mirrored"),
    ],
)
def test_a_source_in_the_wrong_unit_or_mirrored_is_named_and_leaves_the_map_unknown(factors, words):
    rows, true = walk_in_a_map()
    estimator, out = fuse(rows, (degraded(true) - [0, *SHIFT, 0, 0, 0, 0]) * factors)
    assert words in str(estimator.fusion) and not estimator.fusion.learned(estimator.config)
    assert out[-len(out) // 3 :, output.MAP + output.POSE_COVARIANCE].min() > 100**2
    np.testing.assert_array_equal(out[:, : output.MAP], unaided()[2][-len(out) :, : output.MAP])


def test_a_source_that_freezes_under_its_noise_is_named():
    rows, true = walk_in_a_map()
    poses = degraded(true, outliers=0)
    poses[100:, 1:4] += true.at(poses[100:101, 0]).position - true.at(poses[100:, 0]).position
    estimator, out = fuse(rows, poses, oriented=False)
    assert "far less than the legs" in str(estimator.fusion) and not errors(out, true)[1][-len(out) // 4 :].any()


def test_an_echo_is_named_and_leaves_the_doubt_of_an_outage():
    rows, odom = walk_in_a_map()[0], unaided()[0]
    seen = odom.at(np.arange(odom.t[0], odom.t[-1], 0.1))
    estimator, out = fuse(rows, np.c_[seen.t, TURN.apply(seen.position), (TURN * seen.rotation).as_quat()])
    last = Estimate(out[-1])
    assert "echoes /odom" in str(estimator.fusion) and not estimator.fusion.learned(estimator.config)
    assert last.map.pose_covariance[0, 0] > 0.1**2
    np.testing.assert_allclose(last.map.position, TURN.apply(last.position), atol=0.01)


@pytest.mark.parametrize(("noise_m", "outliers"), [(0, 0), (0.1, 0.15), (2, 0.05)])
def test_a_healthy_source_is_never_called_faulty(noise_m, outliers):
    rows, true, faults = *walk_in_a_map(), set()
    fuse(rows, degraded(true, noise_m, outliers), noise_m < 1, lambda estimator: faults.add(estimator.fusion.fault))
    assert faults == {""}


def test_set_pose_moves_odom_and_not_the_pose_in_the_map():
    def move(estimator):
        if 10 < estimator.stamp_s - rows[0, sample.T] < 10.1:
            estimator.set_pose((50, 60, 7), 1.0)

    rows, true = walk_in_a_map()
    estimator, out = fuse(rows, degraded(true), each=move)
    assert out[-1, output.CORRECTED] > 40 and errors(out, true)[0].max() < 0.1
    estimator.reset()
    assert Estimate(estimator.run(rows[:500])[-1]).map is None and not estimator.fusion.counts


def test_bad_poses_are_counted_by_cause(rows):
    estimator, level = Estimator(), (0, 0, 0, 1)
    assert not estimator.add_pose(0.0, (1, 2, 3), level)
    estimator.run(rows[:4000])
    t = estimator.stamp_s
    for pose in [
        (t - 6, (1, 2, 3), level),
        (t + 1, (1, 2, 3), level),
        (t, (1, np.nan, 3), level),
        (t, (1, 2, 3), [1] * 4),
    ]:
        assert not estimator.add_pose(*pose)
    assert estimator.estimate.map is None and sorted(estimator.fusion.counts.values()) == [1, 1, 3]
    assert estimator.add_pose(t, (1, 2, 3), level, 0.25 * np.eye(6))
    assert not estimator.add_pose(t - 1, (1, 2, 4), level) and estimator.fusion.counts["out of order"] == 1
    np.testing.assert_allclose(estimator.estimate.map.position, (1, 2, 3))
    assert estimator.estimate.map.pose_covariance[0, 0] == pytest.approx(0.25, 1e-3)
    estimator.run(rows[4000:4050])
    assert estimator.add_pose(estimator.stamp_s, (1.1, 2, 90), None, np.diag([1, 1, np.inf]))
    with pytest.raises(AttennkfError, match="3 coordinates"):
        estimator.add_pose(t, (1, 2), level)


@cache
def any_estimator():
    return Estimator()


@given(st.lists(st.lists(st.floats() | st.floats(-1, 1), min_size=6, max_size=6), max_size=12))
def test_any_poses_leave_the_estimate_finite(poses):
    estimator, rows = any_estimator(), walk_in_a_map()[0]
    estimator.reset()
    estimator.run(rows[1000:1400])
    for k, (*position, age_s, variance, yaw) in enumerate(poses):
        xyzw = (0, 0, np.sin(yaw), np.cos(yaw)) if abs(yaw) < 1 else None
        estimator.add_pose(estimator.stamp_s - age_s / 50, position, xyzw, np.diag([variance] * 6))
        assert np.isfinite(estimator.run(rows[1400 + 30 * k :][:30])).all()


def test_replay_fuses_a_file_of_poses_as_the_estimator_does(tmp_path, capsys):
    rows, true = walk_in_a_map()
    rows, poses = rows[:4000], degraded(true)[:70]
    write_csv(tmp_path / "log.csv", rows)
    (tmp_path / "poses.tum").write_text(tum_text(poses))
    (tmp_path / "late.tum").write_text(tum_text(poses[:12] + [1000, 0, 0, 0, 0, 0, 0, 0]))
    replay = ("replay", tmp_path / "log.csv", "--pose-delay", 0.15, "--poses")
    assert (
        cli(*replay, tmp_path / "poses.tum", "--out", tmp_path / "out") is None and " used" in capsys.readouterr().out
    )
    last = np.loadtxt(tmp_path / "out/odom_map.tum")[-1, 1:4]
    np.testing.assert_allclose(last, Estimate(fuse(rows, poses)[1][-1]).map.position, atol=2e-3, rtol=0)
    assert read_settings(tmp_path / "out/learned.yaml")["robot"] == "go1"
    assert "one clock" in cli(*replay, tmp_path / "late.tum", "--out", tmp_path / "no")
    assert not list(tmp_path.glob("no/*"))
