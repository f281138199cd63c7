import subprocess
import sys

import numpy as np
import pytest
from helpers import GRAVITY, STAND_HEIGHT_M, STAND_Q, planted, real_error, run
from scipy.integrate import cumulative_trapezoid
from scipy.spatial.transform import Rotation

from attennkf_ros import AttennkfError, Config, Estimator, Status
from attennkf_ros.core import output, sample
from attennkf_ros.core.compensator.features import FIRST_LEGACY
from attennkf_ros.offline.replay.trace import trace
from attennkf_ros.offline.scoring.metrics import position_error, share_within_95, velocity_errors
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.research.baselines import BaselineConfig, run_filter
from attennkf_ros.robots.legs import DIMENSIONS
from attennkf_ros.sim.episode import Episode
from attennkf_ros.sim.logs import simulate


def test_step_returns_none_and_then_estimates_that_never_change(rows):
    estimator, groups = Estimator(), list(sample.SLICES.values())[1:-1]
    estimates = [estimator.step(row[0], *(row[group] for group in groups)) for row in rows[:2000]]
    assert estimates[0] is None
    returned = [e for e in estimates if e]
    np.testing.assert_array_equal([e.row for e in returned], run(rows[:2000])[2])
    last = returned[-1]
    assert last.status == Status.OK and last.t == rows[1999, 0] and last.contact.shape == last.slip.shape == (4,)
    np.testing.assert_allclose(Rotation.from_quat(last.orientation).apply(last.velocity_body), last.velocity_world)
    for covariance in (
        last.pose_covariance,
        last.twist_covariance,
        last.raw.pose_covariance,
        last.raw.twist_covariance,
    ):
        np.testing.assert_allclose(covariance, covariance.T, atol=1e-12)
        assert np.linalg.eigvalsh(covariance).min() > 0


def test_wrong_lengths_are_named():
    with pytest.raises(AttennkfError, match="q must have 12 values, not 1"):
        Estimator().step(0.0, [0, 0, 0], GRAVITY, [0.5])


def test_a_noise_free_standing_robot_is_at_the_origin_with_its_feet_on_the_floor():
    estimator = Estimator()
    last = [estimator.step(k / 500, [0, 0, 0], GRAVITY, STAND_Q) for k in range(1000)][-1]
    np.testing.assert_allclose(last.position, [0, 0, STAND_HEIGHT_M], atol=1e-4)
    assert last.status == Status.OK and last.contact.all()


def test_the_estimator_needs_neither_ros_nor_the_extras():
    code = "import sys, attennkf_ros; attennkf_ros.Estimator()\n"
    code += "print(*{'rclpy', 'torch', 'mujoco', 'rosbags'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


def test_raw_output_is_identical_with_the_compensator_on_and_off(rows):
    on, off = run(rows)[2], run(rows, compensate=False)[2]
    pose_covariance = output.RAW + output.POSE_COVARIANCE + np.arange(36)  # it follows /odom's path and correction
    shared = np.setdiff1d(np.arange(output.RAW, output.WIDTH), pose_covariance)
    np.testing.assert_array_equal(on[:, shared], off[:, shared])
    wider = np.sqrt(on[-1, pose_covariance[[0, 7, 35]]] / off[-1, pose_covariance[[0, 7, 35]]])
    assert (wider > 0.95).all() and (wider < 1.25).all()  # by the slip that AttenNC has found
    np.testing.assert_allclose(
        off[:, output.CORRECTED : output.RAW], off[:, output.RAW :][:, : output.BLOCK], atol=1e-12
    )


def test_training_sees_the_same_filter_and_features(rows):
    estimator, traced = Estimator(), trace(rows, Config())
    np.testing.assert_array_equal(
        traced.raw.position, Trajectory.from_estimates(estimator.run(rows), output.RAW).position
    )
    np.testing.assert_array_equal(traced.frames[-1, :FIRST_LEGACY], estimator.state.window.values[:FIRST_LEGACY])


@pytest.mark.parametrize(("position", "yaw"), [((0, 0, 0), 2.0), ((1e4, -1e4, 50), -0.7)])
def test_estimates_do_not_depend_on_starting_yaw_or_place(rows, position, yaw):
    def walked(position, yaw):
        estimator = Estimator()
        estimator.run(rows[:1500])
        estimator.set_pose(position, yaw)
        return estimator.run(rows[1500:])

    home, away = walked((0, 0, 0), 0), walked(position, yaw)
    for block in (output.CORRECTED, output.RAW):
        a, b = Trajectory.from_estimates(home, block), Trajectory.from_estimates(away, block)
        np.testing.assert_allclose(
            Rotation.from_rotvec([0, 0, yaw]).apply(a.position) + position, b.position, atol=1e-5
        )
        np.testing.assert_allclose(a.velocity_body, b.velocity_body, atol=1e-5)
        np.testing.assert_allclose(home[:, block + 2 * 7 + 7], away[:, block + 2 * 7 + 7], rtol=1e-4)  # variance of z


def test_the_estimate_shows_a_new_pose_at_once(rows):
    estimator = Estimator()
    estimator.run(rows[:1500])
    before = estimator.estimate
    estimator.set_pose((1, 2, 3), 0.5)
    for estimate in (estimator.estimate, estimator.estimate.raw):
        np.testing.assert_allclose(estimate.position, (1, 2, 3), atol=1e-9)
        assert Rotation.from_quat(estimate.orientation).as_euler("xyz")[2] == pytest.approx(0.5, abs=1e-3)
        assert estimate.height == pytest.approx(before.height, abs=1e-3)


def test_without_compensation_a_level_floor_changes_nothing(rows, caplog):
    odom, raw, _ = run(rows[:3000], compensate=False, level_floor=True)
    np.testing.assert_array_equal(odom.position, raw.position)
    assert "level_floor does nothing" in caplog.text


def test_the_twist_integrates_to_the_pose_without_jumps(rows):
    odom = run(rows)[0]
    integrated = cumulative_trapezoid(odom.rotation.apply(odom.velocity_body), odom.t, axis=0)
    steps = np.linalg.norm(np.diff(odom.position, axis=0), axis=1)
    assert np.linalg.norm(integrated[-1] - odom.position[-1] + odom.position[0]) < 0.015 * steps.sum()
    assert steps.max() < 0.01


def test_reset_makes_the_second_run_equal_the_first(rows):
    estimator = Estimator()
    first = estimator.run(rows)
    estimator.reset()
    np.testing.assert_array_equal(estimator.run(rows), first)


def test_the_correction_halves_the_error_on_soft_ground_and_its_covariance_is_honest(walk):
    rows, truth = walk
    odom, raw, out = run(rows)
    assert position_error(truth, odom, 2) < 0.5 * position_error(truth, raw, 2)
    covariance = out[:, output.CORRECTED + output.TWIST_COVARIANCE :][:, :36].reshape(-1, 6, 6)[:, :3, :3]
    assert share_within_95(velocity_errors(truth, odom), covariance) > 0.85


def test_stairs_keep_their_height_unless_the_floor_is_declared_level():
    rows, truth = simulate(
        Episode(2_000_002, "stairs", straight=True, endless_stairs=True, duration_s=14), 500, calibrated=True
    )
    assert truth["position"][-1, 2] > 1.5
    assert run(rows)[0].position[-1, 2] == pytest.approx(truth["position"][-1, 2], rel=0.08)
    assert run(rows, level_floor=True)[0].position[-1, 2] < 0.55


def test_tilt_does_not_creep_on_a_long_straight():
    rows, truth = simulate(Episode(700_007, "soft", straight=True, duration_s=120), 500, calibrated=True)
    reference, creep_deg = Trajectory.from_truth(truth), {}
    for baseline in ("raw", "lc"):  # the published filter shows that this walk provokes it
        raw = run_filter(baseline, rows, BaselineConfig()).between(0, reference.t[-1])
        up, true_up = (each.rotation.apply([0, 0, 1], inverse=True) for each in (raw, reference.at(raw.t)))
        creep_deg[baseline] = np.degrees(np.linalg.norm((up - true_up)[-2000:].mean(0) - (up - true_up)[:300].mean(0)))
    assert creep_deg["raw"] < 0.8 < 1.5 < creep_deg["lc"]


def test_an_offset_imu_does_not_make_a_twisting_base_move():
    def twist(t):
        return np.outer(0.3 * np.sin(3 * t) ** 3 * (t > np.pi / 3), [0, 0, 1])

    offset = (0.1, -0.07, 0.02)
    raw = run(planted(5, twist, 500, imu_position=offset), imu_position=offset, foot_radius=0)[1]
    assert np.abs(raw.velocity_world).max() < 0.02 and np.ptp(raw.position, axis=0).max() < 0.005


def test_a_declared_mounting_gives_the_same_result(rows):
    expected, rpy = run(rows)[0], (np.pi, 0.2, 1.0)
    for group in ("gyro", "accel"):
        rows[:, sample.SLICES[group]] = Rotation.from_euler("xyz", rpy).apply(
            rows[:, sample.SLICES[group]], inverse=True
        )
    np.testing.assert_allclose(run(rows, imu_rpy=rpy)[0].position, expected.position, atol=1e-4)


@pytest.mark.parametrize("robot", ["a1", "go2", "aliengo", "b2"])
def test_the_correction_depends_on_a_robots_geometry_and_not_on_its_name(rows, robot):
    go1 = {name: getattr(Config(), name) for name in (*DIMENSIONS, "foot_radius", "mass", "imu_position")}
    np.testing.assert_array_equal(run(rows, robot=robot, **go1)[0].position, run(rows)[0].position)


@pytest.mark.parametrize("robot", ["a1", "go2", "aliengo", "b2"])
def test_a_profile_sets_the_length_of_the_legs(rows, robot):
    ankle_m = [run(rows[:500], robot=name, foot_radius=0)[1].position[0, 2] for name in (robot, "go1")]
    assert ankle_m[0] / ankle_m[1] == pytest.approx(Config(robot=robot).thigh_length / 0.213, rel=0.06)


def test_a_heavy_robot_is_estimated_as_well_as_a_light_one(rows):
    heavy = rows.copy()
    heavy[:, sample.SLICES["tau"]] *= 4
    np.testing.assert_allclose(run(heavy, mass=4 * Config().mass)[0].position, run(rows)[0].position, atol=1e-6)


@pytest.mark.parametrize("absent", [(), ("force",)])
def test_a_log_is_accurate_and_not_harmed(square, absent):
    odom, raw, _ = run(sample.without(square[0], *absent))
    assert real_error(square[1], odom) <= min(0.080, 1.05 * real_error(square[1], raw) + 0.005)


def test_learned_contact_agrees_with_the_force(square):
    rows, reference = square
    out = run(sample.without(rows, "force"))[2]
    walking = (out[:, 0] > reference.t[0]) & (out[:, 0] < reference.t[-1])
    force = rows[-len(out) :, sample.SLICES["force"]]
    loaded = force > 40 + np.quantile(force, 0.1, axis=0)
    assert (loaded == out[:, output.CONTACTS])[walking].mean() >= 0.9
