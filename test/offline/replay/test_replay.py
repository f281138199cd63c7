"""Replay's table and settings, and the outside poses that it takes."""

import csv

import numpy as np
import pytest
from helpers import cli, run
from references import all_wrong, changed

from attennkf_ros import Config, Estimate, Estimator
from attennkf_ros.core import output
from attennkf_ros.errors import LogError
from attennkf_ros.offline.logs.csv_log import write_csv
from attennkf_ros.offline.logs.number_text import number_lines
from attennkf_ros.offline.logs.tum import tum_text
from attennkf_ros.offline.reference.check import check_poses
from attennkf_ros.offline.replay import recording
from attennkf_ros.offline.replay.run import Replay


@pytest.fixture(scope="module")
def estimates(simulated_square):
    return recording.estimates_of(simulated_square[0], Config())


def test_the_table_holds_each_estimate_and_the_settings_repeat_it(rows, tmp_path):
    rows = np.delete(rows[:3000], slice(1500, 2200), axis=0)
    write_csv(tmp_path / "log.csv", rows)
    first, again = tmp_path / "first", tmp_path / "again"
    assert cli("replay", tmp_path / "log.csv", "--set", "foot_radius=0.03", "--out", first) is None
    assert cli("replay", tmp_path / "log.csv", "--config", first / "replay_settings.yaml", "--out", again) is None
    text = (first / "estimates.csv").read_text()
    assert text == (again / "estimates.csv").read_text()
    table, expected = list(csv.DictReader(text.splitlines())), list(map(Estimate, run(rows, foot_radius=0.03)[2]))
    assert [(row["status"], row["reasons"]) for row in table] == [
        (each.status.name, "; ".join(each.reasons)) for each in expected
    ]
    assert {"OK", "DEGRADED"} <= {row["status"] for row in table}
    for name, value in {
        "t": lambda e: e.t,
        "y_m": lambda e: e.position[1],
        "qw": lambda e: e.orientation[3],
        "velocity_body_x_m_s": lambda e: e.velocity_body[0],
        "angular_velocity_z_rad_s": lambda e: e.angular_velocity[2],
        "sigma_z_m": lambda e: e.pose_covariance[2, 2] ** 0.5,
        "sigma_yaw_rad": lambda e: e.pose_covariance[5, 5] ** 0.5,
        "sigma_velocity_body_y_m_s": lambda e: e.twist_covariance[1, 1] ** 0.5,
        "contact_RL": lambda e: e.contact[3],
        "slip_FL": lambda e: e.slip[1],
        "height_m": lambda e: e.height,
        "gyro_bias_x_rad_s": lambda e: e.gyro_bias[0],
        "accel_bias_z_m_s2": lambda e: e.accel_bias[2],
        "confidence": lambda e: e.confidence,
    }.items():
        np.testing.assert_allclose([float(row[name]) for row in table], list(map(value, expected)), 0, 2e-4, name)


def test_numbers_are_written_exactly():
    values = np.array([[1.7e9 + 1e-6, -1e-7, np.nan], [0, 12, -0.5]])
    np.testing.assert_array_equal(np.loadtxt(number_lines(values, " ").decode().splitlines()), values)


def test_poses_in_other_conventions_are_fused_alike(simulated_square, tmp_path):
    rows, truth = simulated_square
    write_csv(tmp_path / "log.csv", rows)
    sparse = truth.at(truth.t[::10])
    for name, poses in {"right": sparse, "wrong": all_wrong(sparse)}.items():
        (tmp_path / "poses.tum").write_text(tum_text(np.c_[poses.t, poses.position, poses.xyzw]))
        assert cli("replay", tmp_path / "log.csv", "--poses", tmp_path / "poses.tum", "--out", tmp_path / name) is None
        fused = np.loadtxt(tmp_path / name / "odom_map.tum")
        fused = fused[fused[:, 0] < truth.t[-1]]
        assert np.linalg.norm(fused[:, 1:4] - truth.at(fused[:, 0]).position, axis=1).mean() < 0.03


@pytest.mark.parametrize(("period_s", "offset_s"), [(1, 0), (2, 0), (3, 0), (1, 50)])
def test_true_keyframes_are_fused_as_add_pose_fuses_them(square, tmp_path, period_s, offset_s):
    rows, truth = square
    poses, estimator, expected = truth.at(np.arange(truth.t[0], truth.t[-1], period_s)), Estimator(), []
    for k, chunk in enumerate(np.split(rows, np.searchsorted(rows[:, 0], poses.t) + 1)):
        expected.append(estimator.run(chunk))
        if k < len(poses.t):
            estimator.add_pose(poses.t[k], poses.position[k], poses.xyzw[k])
    write_csv(tmp_path / "log.csv", rows)
    (tmp_path / "poses.tum").write_text(tum_text(np.c_[poses.t - offset_s, poses.position, poses.xyzw]))
    stated = ["--set", f"pose_time_offset={offset_s}"] * bool(offset_s)
    assert cli("replay", tmp_path / "log.csv", "--poses", tmp_path / "poses.tum", *stated, "--out", tmp_path) is None
    fused = np.loadtxt(tmp_path / "odom_map.tum")[-5000:, 1:4]
    np.testing.assert_allclose(fused, np.concatenate(expected)[-5000:, output.MAP :][:, :3], atol=0.01)

    def error_m(name):
        path = np.loadtxt(tmp_path / name)
        path = path[path[:, 0] < poses.t[-1]]
        return np.linalg.norm(path[:, 1:4] - truth.at(path[:, 0]).position, axis=1).mean()

    assert error_m("odom_map_smoothed.tum") < error_m("odom_map.tum")


@pytest.mark.parametrize(("noise_m", "is_oriented"), [(0.02, True), (0.02, False), (3.0, False)])
def test_checking_poses_neither_drops_nor_improves_any(simulated_square, estimates, noise_m, is_oriented):
    seen = simulated_square[1].at(np.arange(3, 22, 0.1))
    position = seen.position + np.random.default_rng(0).normal(0, noise_m, seen.position.shape)
    position[50], position[100:120] = 50, position[100]
    written = changed(seen, position=position, xyzw=seen.xyzw if is_oriented else np.tile([0.0, 0, 0, 1], (190, 1)))
    read = check_poses(written, estimates, "slam")
    np.testing.assert_allclose(np.c_[read.t, read.position, read.xyzw], np.c_[seen.t, position, written.xyzw], 0, 1e-12)


def test_mirrored_poses_are_refused(simulated_square, estimates):
    with pytest.raises(LogError, match="slam.*mirrored"):
        check_poses(changed(simulated_square[1], position=simulated_square[1].position * [1, -1, 1]), estimates, "slam")


def test_a_long_recording_is_thinned_evenly_but_keeps_every_stamp(rows, monkeypatch):
    monkeypatch.setattr(recording, "MAX_ROWS", 1000)
    replay = Replay(Config(), "walk")
    kept = recording.record(replay, [rows])
    assert len(kept.rows) <= 1000 and len(kept.stamps_s) == replay.estimates
    np.testing.assert_allclose(np.diff(kept.rows[:, output.T]), 0.025, atol=0.02)
