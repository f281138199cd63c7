"""Small troubles of everyday use: a gyro that warms up, a long stand, a glitch, a fall, a joint's zero."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import GRAVITY, planted, run, statuses
from scipy.spatial.transform import Rotation

from attennkf_ros import Estimate, Estimator, Status
from attennkf_ros.core import output, sample
from attennkf_ros.core.maths.kinematics import LEGS
from attennkf_ros.offline.scoring.consistency import judge
from attennkf_ros.offline.trajectory import Trajectory
from attennkf_ros.research.fault_matrix import tour
from attennkf_ros.sim import faults
from attennkf_ros.sim.episode import Episode, build
from attennkf_ros.sim.logs import sensed

GYRO, ACCEL = sample.SLICES["gyro"], sample.SLICES["accel"]


@pytest.fixture(scope="module")
def long_tour():
    rows, true = tour("trot", 0.6, seed=510, duration_s=180)
    return rows[::4], true


@pytest.mark.parametrize(("bias_rad_s", "over_s"), [(0.005, 120), (-0.003, 180)])
def test_a_gyro_that_warms_up_stays_inside_the_bound(long_tour, bias_rad_s, over_s):
    judged = judge(run(faults.gyro_warming(bias_rad_s, over_s, long_tour[0]))[2], long_tour[1])
    assert judged.error[1] > 0.05 and judged.wrong_share < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_a_bias_that_the_first_rest_reveals_stays_inside_the_bound(seed):
    simulation = build(episode := Episode(2_000_800 + seed), np.random.default_rng(seed))
    simulation.command["stepping"], simulation.command["velocity"] = True, (0.5, 0, 0)
    parts = [simulation.advance(15_000)]
    simulation.command["velocity"] = 0
    parts.append(simulation.advance(1000))
    simulation.command["stepping"] = False
    truth = np.concatenate([*parts, simulation.advance(12_000)])
    out = run(faults.gyro_biased(0.015, sensed(truth, episode, 250))[500:])[2]
    assert judge(out, Trajectory.from_truth(truth)).wrong_share < 0.1


@pytest.mark.parametrize("leg", range(4))
@pytest.mark.parametrize(("joint", "angle_rad"), [(0, 0.99), (0, -0.99), (1, 0.99), (1, -0.99), (2, 0.66), (2, -0.66)])
def test_a_joint_that_is_off_by_a_motors_turn_names_its_leg(long_tour, leg, joint, angle_rad):
    estimator = Estimator()
    out = estimator.run(faults.joint_offset(3 * leg + joint, angle_rad, long_tour[0][:1200]))
    assert (statuses(out)[-600:] != Status.OK).all()
    assert f"the {LEGS[leg]} leg" in estimator.problem or "no leg can reach" in estimator.problem


@pytest.mark.parametrize("seed", [106, 107])
def test_a_slow_walk_that_splays_its_legs_in_corners_is_healthy(seed):
    assert (statuses(run(tour("walk", 0.3, seed, duration_s=20)[0])[2]) == Status.OK).mean() > 0.9


@pytest.mark.parametrize("rests_first", [True, False])
def test_yaw_and_place_hold_while_the_trunk_sways_on_the_same_feet(rests_first):
    def sway(t):
        return 0.02 * np.sin(np.outer(np.maximum(t - 2 * rests_first, 0), [3.1, 2.3, 1.7]))

    rows = faults.gyro_warming(0.002, 100, planted(300, sway, 100, gyro_bias=(0, 0, 0.001)))
    odom = run(rows, foot_radius=0)[0]
    assert np.degrees(np.ptp(odom.yaw - sway(odom.t)[:, 2])) < 0.5
    assert np.linalg.norm(odom.position[-1] - odom.position[0]) < 0.02


@pytest.mark.parametrize("samples", [1, 4])
@pytest.mark.parametrize("glitch", [(0, 0, 20), (20, 0, 0), (0, -98, 0), (0, 0, 98)])
def test_a_glitch_of_the_accelerometer_at_rest_moves_nothing(glitch, samples):
    rows = planted(10)
    rows[600 : 600 + samples, ACCEL] += glitch
    odom, _, out = run(rows)
    assert np.ptp(odom.position, axis=0).max() < 0.005 and (statuses(out)[-1000:] == Status.OK).all()
    assert Estimate(out[-1]).pose_covariance[0, 0] < 0.02**2


@pytest.mark.parametrize("axis", [0, 2], ids=["slid", "lifted"])
@pytest.mark.parametrize(("accel_m_s2", "limit_s"), [(0.15, 1.0), (0.5, 0.5), (2.0, 0.5)])
def test_a_robot_that_is_moved_with_stiff_legs_is_not_wrong_for_long(axis, accel_m_s2, limit_s):
    rows = planted(9)
    t, push = rows[:, sample.T], np.zeros((len(rows), 3))
    push[:, axis] = accel_m_s2 * np.sin(np.pi * np.clip(t - 3, 0, 2))
    rows[:, ACCEL] += push
    velocity = push.cumsum(axis=0) / 200
    true = Trajectory(t, velocity.cumsum(axis=0) / 200, np.tile([0.0, 0, 0, 1], (len(t), 1)), velocity)
    assert judge(run(rows)[2], true).wrong_share * 9 < limit_s


@pytest.mark.parametrize("rate_hz", [200, 500])
@pytest.mark.parametrize("direction", [(0, 0, 1), (1, 0, 0), (0, 1, 0)])
@pytest.mark.parametrize("speed_m_s", [0.2, 0.4])
def test_a_trunk_that_its_legs_jerk_from_rest_is_not_on_moving_ground(speed_m_s, direction, rate_hz):
    """As when a policy takes over from a standing pose."""

    def jerked(t):
        since_s = np.maximum(t - 3, 0)
        slow, fast = (time_s * (1 - np.exp(-since_s / time_s)) for time_s in (0.1, 0.01))
        return np.outer(speed_m_s * (slow - fast), direction)

    out = run(planted(8, rate_hz=rate_hz, position=jerked), foot_radius=0)[2]
    assert (statuses(out) == Status.OK).mean() > 0.95


def test_a_lift_is_noticed_while_the_robot_shifts_its_weight():
    def shifting(t):
        return 0.06 * np.sin(np.outer(np.maximum(t - 1.5, 0), [2.1, 1.3, 1.7]))

    rows = planted(20, shifting)
    t = rows[:, sample.T]
    lift = np.outer(0.6 * ((t > 4) & (t < 5.5)) - 0.6 * ((t > 14) & (t < 15.5)), (0, 0, 1))
    rows[:, ACCEL] += Rotation.from_euler("xyz", shifting(t)).apply(lift, inverse=True)
    odom, _, out = run(rows, foot_radius=0)
    assert (statuses(out)[(odom.t > 5.5) & (odom.t < 14)] != Status.OK).all() and statuses(out)[-1] == Status.OK
    assert 3 * Estimate(out[-1]).pose_covariance[2, 2] ** 0.5 > 9


@pytest.mark.parametrize("from_the_start", [True, False])
@pytest.mark.parametrize("rpy", [(np.pi, 0, 0), (1.6, 0.2, 0), (0, -1.5, 0)])
def test_gravity_and_zero_velocity_come_back_at_rest_in_any_posture(rpy, from_the_start):
    rows, lying = planted(7), Rotation.from_euler("xyz", rpy)
    fallen = rows[:, sample.T] > (-1 if from_the_start else 3)
    rows[fallen, ACCEL] += lying.apply(GRAVITY, inverse=True) - GRAVITY
    if not from_the_start:  # a tumble whose turning the gyro got wrong
        rows[500:600, GYRO] += np.outer(np.hanning(100), (9, -4, 2))
    last = Estimate(run(rows)[2][-1])
    np.testing.assert_allclose(last.gravity_body, -lying.apply([0, 0, 1], inverse=True), atol=0.02)
    assert np.linalg.norm(last.velocity_body) < 0.03 and last.status == Status.INVALID


def test_a_slight_change_of_mounting_keeps_the_pose_and_its_covariance(rows):
    estimator = Estimator()
    before = estimator.run(rows[:6000])[-1]
    estimator.remount(replace(estimator.config, imu_position=(0.001, 0, 0), imu_rpy=(0, 0.002, 0)))
    after, undisturbed = estimator.run(rows[6000:]), run(rows)[2][-1]
    np.testing.assert_allclose(Estimate(after[0]).position, Estimate(before).position, atol=0.004)
    np.testing.assert_allclose(Estimate(after[-1]).position, Estimate(undisturbed).position, atol=0.03)
    assert Estimate(after[-1]).pose_covariance[0, 0] == pytest.approx(
        Estimate(undisturbed).pose_covariance[0, 0], rel=0.2
    )
    assert not after[:, output.FLAGS].any()


def test_true_stamps_are_used_as_they_come_though_a_third_are_lost_while_the_legs_are_still():
    rows, estimator = planted(10, rate_hz=500), Estimator()
    estimator.run(rows[np.random.default_rng(0).random(len(rows)) > 0.3])
    assert estimator.state.guard.clock.retimed < 0.05 * estimator.state.guard.clock.samples
