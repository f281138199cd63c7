"""Whatever happens to the robot, the status is not OK or the covariance covers the error; and afterwards it is OK."""

import numpy as np
import pytest
import scenes
from helpers import planted, run, statuses

from attennkf_ros import Estimate, Status
from attennkf_ros.core import flags, output, sample
from attennkf_ros.offline.scoring.consistency import judge
from attennkf_ros.sim import faults, sensors
from attennkf_ros.sim.episode import Episode, run_episode


def judged(scene):
    rows, true, settings = scenes.SCENES[scene]()
    out = run(rows, **settings)[2]
    return judge(out, true), out


def last_sigmas(out):
    return Estimate(out[-1]).pose_covariance.diagonal() ** 0.5


@pytest.mark.parametrize("scene", scenes.SCENES)
def test_a_scene_is_seldom_wrong_and_ends_ok(scene):
    honesty, out = judged(scene)
    assert honesty.wrong_share <= 0.05 and statuses(out)[-1] == Status.OK


@pytest.mark.parametrize("scene", ["a cart turns slowly in mid-rest", "a cart turns quickly in mid-rest"])
def test_the_heading_follows_a_cart(scene):
    honesty, out = judged(scene)
    assert max(honesty.error[1], last_sigmas(out)[5]) < np.radians(5)


@pytest.mark.parametrize("scene", ["a light push", "a hard push"])
def test_a_push_leaves_a_small_sigma(scene):
    honesty, out = judged(scene)
    assert honesty.ok_share > 0.9 and last_sigmas(out)[:3].max() < 0.15


@pytest.mark.parametrize("scene", ["walking upright", "a handstand", "waving a paw"])
def test_tricks_are_tracked(scene):
    honesty = judged(scene)[0]
    assert honesty.ok_share > 0.9 and honesty.error[0] < 0.4


@pytest.mark.parametrize(("bias_rad_s", "from_s"), [(0.01, 22.5), (0.02, 16)])
def test_a_correct_setting_of_the_bias_is_as_good_as_no_bias(bias_rad_s, from_s):
    biased, unbiased = (
        judge(run(rows, **settings)[2], true)
        for rows, true, settings in (scenes.with_a_known_bias(each, from_s) for each in (bias_rad_s, 0.0))
    )
    np.testing.assert_allclose([biased.error, biased.sigma], [unbiased.error, unbiased.sigma], rtol=0.1, atol=1e-3)


def test_a_driver_that_restarts_its_stamps_is_covered():
    rows, true, _ = scenes.with_a_gap(17.5, 22.5)
    rows[rows[:, sample.T] > 20, sample.T] -= 22
    out = run(rows)[2]
    out[np.argmin(np.diff(out[:, output.T])) + 1 :, output.T] += 22
    assert judge(out, true).wrong_share < 0.05


def test_a_large_bias_is_believed_once_it_has_been_steady_for_longer_than_a_cart_turns():
    out = run(planted(60, rate_hz=100, gyro_bias=(0.02, -0.015, 0.04)))[2]
    assert Estimate(out[-1]).gyro_bias == pytest.approx((0.02, -0.015, 0.04), abs=0.001)
    assert (statuses(out)[200:] == Status.OK).all() and last_sigmas(out)[5] < 0.1


def test_a_jolt_with_which_the_robot_sets_off_is_kept():
    rows, true = scenes.scripted((2, scenes.STAND), (0.03, 900), (1, scenes.STAND), gait="stiff_trot", seed=1)
    odom = run(rows, compensate=False)[0].between(2.04, 2.1)
    assert np.linalg.norm(odom.velocity_world - true.at(odom.t).velocity_world, axis=1).max() < 0.35


@pytest.mark.parametrize("gain", [1.15, 0.6])
def test_a_gyro_that_is_far_off_is_named_within_a_turn(gain):
    rows, true = scenes.scripted((2, scenes.STAND), (3, scenes.FORWARD), (9, scenes.CORNER), (8, scenes.FORWARD))
    out = run(faults.gyro_scaled(gain, rows))[2]
    assert judge(out, true).wrong_share < 0.05 and any("gyro" in reason for reason in Estimate(out[-1]).reasons)


def test_a_walkway_whose_stop_is_hidden_by_the_steps_is_never_wrong():
    rows, true, _ = scenes.on_moving_ground((0.7, 0, 0), 12, 27)
    assert judge(run(rows)[2], true).wrong_share < 0.05


@pytest.mark.parametrize("seed", [0, 6])
def test_the_wobble_of_a_straight_crawl_does_not_accuse_the_gyro(seed):
    episode = Episode(2_000_800 + seed, gait="stiff_crawl", duration_s=15, straight=True)
    rng = np.random.default_rng(seed)
    rows = sensors.measure(sensors.draw_sensors(rng, 250, rough=True), run_episode(episode), rng)
    found = run(rows)[2][:, output.FLAGS].astype(int)
    assert not (found & (flags.GYRO_SCALE | flags.TURNS_CONTRADICT)).any()


def test_a_trunk_that_still_settles_at_start_up_is_not_taken_for_a_bias():
    rows, true = scenes.scripted((0.7, scenes.STAND), (15, scenes.FORWARD))
    rows, settling = rows.copy(), rows[:, sample.T] < 0.5
    rows[settling, sample.GYRO + 2] += 0.005
    rows[:, sample.Q : sample.Q + 12 : 3] += 0.005 * np.minimum(rows[:, [sample.T]], 0.5)
    assert judge(run(rows)[2], true).wrong_share < 0.05
